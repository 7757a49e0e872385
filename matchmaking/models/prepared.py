"""Queries that Django builds only once. Building a small one costs five times running it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import orjson
from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState
from django.db.models.expressions import Col

Record = TypeVar("Record", bound=models.Model)


class Given(models.Expression):
    """Stands in a prepared query for the keyword argument of this name."""

    def __init__(self, name: str, kind: "type[models.Field[Any, Any]]" = models.BigIntegerField):
        super().__init__(kind())
        self.name = name

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        return "%s", [self]

    def get_group_by_cols(self) -> list[Any]:
        return []


NOW = Given("now", models.DateTimeField)


class _Compiled(NamedTuple):
    sql: str
    parameters: tuple[Any, ...]
    compiler: Any
    converters: dict[int, Any]
    json_places: list[int]  # of the columns that we decode, ten times as fast


class Prepared(Generic[Record]):
    """`build` may use neither `select_related` nor the clock."""

    def __init__(self, build: Callable[[], "models.QuerySet[Record, Any]"]) -> None:
        self._build = build

    def rows(self, **given: object) -> list[Any]:
        """For a `values_list`."""
        sql, parameters, compiler, converters, json_places = self._compiled
        connection = connections[DEFAULT_DB_ALIAS]
        values = [
            it.output_field.get_db_prep_value(given[it.name], connection)
            if isinstance(it, Given)
            else it
            for it in parameters
        ]
        with connection.cursor() as cursor, connection.wrap_database_errors:
            if connection.vendor == "postgresql":
                _load_times_quickly(cursor)
            cursor.execute(sql, values)
            rows = cursor.fetchall()
        if rows and json_places:
            columns: list[Iterable[Any]] = list(zip(*rows, strict=True))
            for at in json_places:
                columns[at] = [text and orjson.loads(text) for text in columns[at]]
            rows = list(zip(*columns, strict=True))
        return list(compiler.apply_converters(rows, converters)) if converters else rows

    def records(self, **given: object) -> list[Record]:
        compiler = self._compiled.compiler
        names = [column.target.attname for column, _, _ in compiler.select]
        return [record_of(compiler.query.model, names, row) for row in self.rows(**given)]

    def first(self, **given: object) -> Record | None:
        return next(iter(self.records(**given)), None)

    @cached_property
    def _compiled(self) -> _Compiled:
        compiler: Any = self._build().query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        columns = [column for column, _, _ in compiler.select]
        json_places = [at for at, column in enumerate(columns) if _is_json(column)]
        converters = compiler.get_converters(columns)
        converters = {at: each for at, each in converters.items() if at not in json_places}
        return _Compiled(sql, parameters, compiler, converters, json_places)


def _load_times_quickly(cursor: Any) -> None:
    """Django's loader is written in Python. psycopg's gives UTC too, as the session has it."""
    from psycopg import adapters, postgres, pq

    oid = postgres.types["timestamptz"].oid
    cursor.adapters.register_loader(oid, adapters.get_loader(oid, pq.Format.TEXT))


def _is_json(column: object) -> bool:
    return isinstance(column, Col) and isinstance(column.target, models.JSONField)


def record_of(model: type[Record], names: Iterable[str], values: Iterable[object]) -> Record:
    """As `from_db`, in a fifth of the time: it checks nothing and sends no signal."""
    record, state = object.__new__(model), ModelState()
    state.db, state.adding = DEFAULT_DB_ALIAS, False
    vars(record).update(zip(names, values, strict=False), _state=state)
    return record
