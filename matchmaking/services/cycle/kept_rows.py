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

from matchmaking.models.prepared import Prepared
from matchmaking.services.bulk import BATCH, batches
from matchmaking.services.key_lists import among_given, listed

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


class Lines(Aggregate):
    """A column's values as the lines of a text. JSON has no line break of its own."""

    template = "group_concat(%(expressions)s, char(10))"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        template = "string_agg(%(expressions)s::text, chr(10))"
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
    `columns` come as one, with the `Lines` of each of those others before the mark.
    Threads share what is kept, so none may change it.
    """

    def __init__(
        self,
        rows: Callable[[], QuerySet[Any]],
        columns: Sequence[str | Combinable],
        make: Callable[[list[Row], Made | None], Made],
        *,
        gathered: Sequence[str] = (),
        block: Expression | F | None = None,
        blocks_at_a_time: int = BATCH,
        indexed_by: tuple[str, Callable[[int], int]] | None = None,
    ) -> None:
        """`rows` is prepared. `indexed_by` is a column that finds a block, and its value there."""
        self._rows, self._indexed_by = rows, indexed_by
        self._digests, self._fetched = Prepared(self._digest_query), Prepared(self._fetch_query)
        self._columns, self._make, self._block = columns, make, block or F("pk")
        self._gathered, self._blocks_at_a_time = gathered, blocks_at_a_time
        self._kept: dict[int, _Kept[Made]] = {}

    def read(self, **given: object) -> dict[int, Made]:
        """By block, ascending."""
        known = self._kept
        kept: dict[int, _Kept[Made] | None] = {
            block: old if (old := known.get(block)) and old.digest == digest else None
            for block, digest in self._digests.rows(**given)
        }
        changed = [block for block, each in kept.items() if each is None]
        for some in batches(changed, self._blocks_at_a_time):
            indexed = listed(set(map(self._indexed_by[1], some))) if self._indexed_by else None
            fetched = self._fetched.rows(**given, blocks=listed(some), indexed=indexed)
            for block, alike in groupby(fetched, itemgetter(-1)):
                own, old = list(alike), known.get(block)
                digest = sum(map(itemgetter(-2), own))
                kept[block] = _Kept(digest, self._make(own, old.made if old else None))
        self._kept = present = {block: each for block, each in kept.items() if each}
        return {block: each.made for block, each in present.items()}

    def _digest_query(self) -> Any:
        blocks = self._rows().annotate(block=self._block).values_list("block")
        mark = RowMark(*self._columns, *self._gathered)
        return blocks.annotate(digest=Sum(mark)).order_by("block")

    def _fetch_query(self) -> Any:
        mark = RowMark(*self._columns, *self._gathered)
        found = self._rows().annotate(block=self._block).filter(block__in=among_given("blocks"))
        if self._indexed_by:
            found = found.filter(**{f"{self._indexed_by[0]}__in": among_given("indexed")})
        if not self._gathered:
            return found.values_list(*self._columns, mark, "block")
        groups = found.values_list(*self._columns, "block").order_by("block")
        lines = {f"{name}_lines": Lines(name) for name in self._gathered}
        groups = groups.annotate(**lines, mark=Sum(mark))
        return groups.values_list(*self._columns, *lines, "mark", "block")


def columns_of(model: type[Model], without: Iterable[str] = ()) -> list[str]:
    names = (field.attname for field in model._meta.concrete_fields)
    return [name for name in names if name not in without]
