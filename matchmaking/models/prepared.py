"""Queries that Django builds only once. Building a small one costs five times running it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models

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


class Prepared(Generic[Record]):
    """`build` may use neither `select_related` nor the clock."""

    def __init__(self, build: Callable[[], "models.QuerySet[Record, Any]"]) -> None:
        self._build = build

    def rows(self, **given: object) -> list[Any]:
        """For a `values_list`."""
        sql, parameters, compiler, converters = self._compiled
        connection = connections[DEFAULT_DB_ALIAS]
        values = [
            it.output_field.get_db_prep_value(given[it.name], connection)
            if isinstance(it, Given)
            else it
            for it in parameters
        ]
        with connection.cursor() as cursor, connection.wrap_database_errors:
            cursor.execute(sql, values)
            return list(compiler.apply_converters(cursor.fetchall(), converters))

    def records(self, **given: object) -> list[Record]:
        compiler = self._compiled.compiler
        names = [column.target.attname for column, _, _ in compiler.select]
        make = compiler.query.model.from_db
        return [make(DEFAULT_DB_ALIAS, names, row) for row in self.rows(**given)]

    def first(self, **given: object) -> Record | None:
        return next(iter(self.records(**given)), None)

    @cached_property
    def _compiled(self) -> _Compiled:
        compiler: Any = self._build().query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        converters = compiler.get_converters([column for column, _, _ in compiler.select])
        return _Compiled(sql, parameters, compiler, converters)
