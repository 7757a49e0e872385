"""Rows that a process keeps between reads, since fetching one costs far more than checking it.

Rows are kept in blocks. The database is asked for each block's digest every time, so nothing
kept is stale, and no writer has to announce a change.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Aggregate, BigIntegerField, F, Func, Model, QuerySet, Sum, TextField
from django.db.models.expressions import Combinable, Expression

from matchmaking.services.bulk import BATCH, among, batches

Made = TypeVar("Made")
Row = tuple[Any, ...]

SPARE_BITS = 20  # of a mark, so that a block's sum fits in 64


class RowMark(Func):
    """A number that differs whenever these columns do."""

    template = "text_mark(json_array(%(expressions)s))"
    output_field = BigIntegerField()

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        """There a row's writer and place tell its version. VACUUM FULL gives it another's place."""
        table = compiler.quote_name_unless_alias(compiler.query.base_table)
        writer_and_key = f"{table}.xmin::text::bigint # ({table}.id << 32)"
        return f"(hashtidextended({table}.ctid, {writer_and_key}) >> {SPARE_BITS})", ()


class Gathered(Aggregate):
    """A list of these columns for each row, in a JSON text."""

    template = "json_group_array(json_array(%(expressions)s))"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        template = "json_agg(json_build_array(%(expressions)s))::text"
        return self.as_sql(compiler, connection, template=template)


def marks_install(connection: BaseDatabaseWrapper, **_: object) -> None:
    if connection.vendor == "sqlite":
        connection.connection.create_function("text_mark", 1, lambda it: hash(it) >> SPARE_BITS)


class _Kept(NamedTuple, Generic[Made]):
    digest: int
    made: Made


class KeptRows(Generic[Made]):
    """Keeps what `make` makes of each block's rows, given what it made of them the last time.

    A row is its `columns`, then its mark and its block. With `gathered`, rows that agree in
    `columns` come as one, with those others of each as a JSON list before the mark.
    Threads share what is kept, so none may change it.
    """

    def __init__(
        self,
        columns: Sequence[str | Combinable],
        make: Callable[[list[Row], Made | None], Made],
        *,
        gathered: Sequence[str | Combinable] = (),
        block: Expression | F | None = None,
        blocks_at_a_time: int = BATCH,
    ) -> None:
        self._columns, self._make, self._block = columns, make, block or F("pk")
        self._gathered, self._blocks_at_a_time = gathered, blocks_at_a_time
        self._kept: dict[int, _Kept[Made]] = {}

    def read(
        self, rows: QuerySet[Any], narrowed: Callable[[list[int]], dict[str, Any]] = lambda _: {}
    ) -> dict[int, Made]:
        """By block, ascending. `narrowed` gives filters by which an index finds some blocks."""
        known, mark = self._kept, RowMark(*self._columns, *self._gathered)
        blocks = rows.annotate(block=self._block)
        digests = blocks.values_list("block").annotate(digest=Sum(mark)).order_by("block")
        kept: dict[int, _Kept[Made] | None] = {
            block: old if (old := known.get(block)) and old.digest == digest else None
            for block, digest in digests
        }
        changed = [block for block, each in kept.items() if each is None]
        for some in batches(changed, self._blocks_at_a_time):
            found = blocks.filter(block__in=among(some), **narrowed(some))
            if self._gathered:
                groups = found.values_list(*self._columns, "block").order_by("block")
                groups = groups.annotate(gathered=Gathered(*self._gathered), mark=Sum(mark))
                fetched = groups.values_list(*self._columns, "gathered", "mark", "block")
            else:
                fetched = found.values_list(*self._columns, mark, "block")
            for block, alike in groupby(fetched, itemgetter(-1)):
                own, old = list(alike), known.get(block)
                digest = sum(map(itemgetter(-2), own))
                kept[block] = _Kept(digest, self._make(own, old.made if old else None))
        self._kept = present = {block: each for block, each in kept.items() if each}
        return {block: each.made for block, each in present.items()}


def columns_of(model: type[Model], without: Iterable[str] = ()) -> list[str]:
    names = (field.attname for field in model._meta.concrete_fields)
    return [name for name in names if name not in without]
