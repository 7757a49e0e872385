"""Rows that a process keeps between reads, since making a model costs far more than finding one.

The database is asked for every row's version each time, so nothing kept is stale.
"""

from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.models import Func, Model, QuerySet, TextField

from matchmaking.services.bulk import BATCH

Row = TypeVar("Row", bound=Model)
Made = TypeVar("Made")


class Stamp(Func):
    """Some columns as one text, which differs whenever they do."""

    template = "ROW(%(expressions)s)::text"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        return self.as_sql(compiler, connection, template="json_array(%(expressions)s)")


class RowVersion(Stamp):
    """Differs whenever these columns do. PostgreSQL knows a row's version by writer and place."""

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        table = compiler.quote_name_unless_alias(compiler.query.base_table)
        return f"{table}.xmin::text || {table}.ctid::text", ()


class Kept(NamedTuple, Generic[Made]):
    stamp: str
    made: Made


class KeptRows(Generic[Row, Made]):
    """Keeps what `make` makes of each row, at most while these columns stay as they are.

    Threads share what is kept, so none may change it.
    """

    def __init__(self, columns: Iterable[str], make: Callable[[Row], Made]) -> None:
        self._stamp, self._make = RowVersion(*columns), make
        self._kept: dict[int, Kept[Made]] = {}

    def read(self, rows: QuerySet[Row]) -> dict[int, Made]:
        """By key, in the order of `rows`. Rows that are not among them are forgotten."""
        stamped: QuerySet[Any] = rows.annotate(stamp=self._stamp)
        known = self._kept
        stamps = dict(stamped.values_list("pk", "stamp")) if known else {}
        changed = [pk for pk, stamp in stamps.items() if pk not in known or known[pk][0] != stamp]
        if not known or len(changed) > BATCH:
            kept = {row.pk: self._keep(row, known) for row in stamped}
        else:
            fresh = {row.pk: self._keep(row, known) for row in stamped.filter(pk__in=changed)}
            gone = set(changed).difference(fresh)
            kept = {pk: fresh.get(pk) or known[pk] for pk in stamps if pk not in gone}
        self._kept = kept
        return {pk: each.made for pk, each in kept.items()}

    def _keep(self, row: Any, known: dict[int, Kept[Made]]) -> Kept[Made]:
        old = known.get(row.pk)
        return old if old and old.stamp == row.stamp else Kept(row.stamp, self._make(row))


def columns_of(model: type[Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]
