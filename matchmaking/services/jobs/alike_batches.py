"""Submissions, gathered by the database into those that agree in some attributes."""

import json
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from django.db.models import Aggregate, Func, Q, QuerySet, TextField

from matchmaking.models import Submission, User
from matchmaking.services.bulk import BATCH
from matchmaking.services.jobs.keys import truth

MOST_SKIPPED = 200  # names


class Alike(NamedTuple):
    stored: dict[str, object]  # at least the attributes that were asked for
    is_imported: bool
    is_own: bool  # to the reader
    keys: list[int]


class _Part(Func):
    """An ad as text, with at least these ASCII names in whatever case. Without any, all of it."""

    template = "CAST(%(expressions)s AS text)"
    output_field = TextField()

    def __init__(self, names: Collection[str] | None, usual: list[str]) -> None:
        super().__init__("ad")
        self.names, self.usual = None if names is None else sorted(names), usual

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        """Going through an ad's names is slow, so it is the last resort and skips the usual."""
        if self.names is None:
            return self.as_sql(compiler, connection)
        if not self.names:
            return "'{}'::text", []
        ad, _ = compiler.compile(self.source_expressions[0])
        pairs = [f"%s || ({ad} -> %s::text)::text" for _ in self.names]
        sql = f"""coalesce('{{' || {" || ',' || ".join(pairs)} || '}}', (
            SELECT json_object_agg(name, {ad} -> name)::text
            FROM jsonb_object_keys({ad} - %s::text[]) AS name
            WHERE lower(name COLLATE "C") = ANY(%s::text[])
        ), '{{}}')"""
        spelt = [each for name in self.names for each in (f'"{name}":', name)]
        keys = [name.lower() for name in self.names]
        return sql, [*spelt, [name for name in self.usual if name.lower() not in keys], keys]


class _Keys(Aggregate):
    template = "json_group_array(%(expressions)s)"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        template = "to_json(array_agg(%(expressions)s))::text"
        return self.as_sql(compiler, connection, template=template)


def batches_alike(
    submissions: QuerySet[Submission], names: Collection[str] | None, reader: User
) -> Iterator[Alike]:
    """In the attributes `names`, or else in all."""
    sample = submissions.values_list("ad", flat=True).first() or {}
    described = submissions.order_by().values_list(
        _Part(names, list(sample)[:MOST_SKIPPED]),
        truth(Q(user=None) | ~Q(schedd="")),
        truth(Q(user=reader.pk)),
    )
    for text, is_imported, is_own, keys in described.annotate(keys=_Keys("pk")).iterator(BATCH):
        yield Alike(json.loads(text), bool(is_imported), bool(is_own), json.loads(keys))
