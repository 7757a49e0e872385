"""Writing many rows at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice, repeat
from operator import is_, itemgetter
from typing import Any, TypeVar

import orjson
from django.db import connection, models

BATCH = 2000

Item = TypeVar("Item")
# By column, in JSON's terms. All the rows of one call have the same columns.
PlainRow = Mapping[str, object]


def batches(items: Iterable[Item], size: int = BATCH) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


@contextmanager
def without_waiting() -> Iterator[None]:
    """PostgreSQL works on each statement while we prepare the next. None tells its row count."""
    if connection.vendor != "postgresql":
        yield
        return
    connection.ensure_connection()
    with connection.wrap_database_errors, connection.connection.pipeline():
        yield


def save_all(records: Sequence[models.Model], fields: list[str]) -> None:
    """Update rows that exist. An upsert is many times faster than bulk_update's CASE chains."""
    if records:
        type(records[0])._default_manager.bulk_create(
            records, BATCH, update_conflicts=True, unique_fields=["pk"], update_fields=fields
        )


def rows_insert(pattern: models.Model, rows: Iterable[PlainRow]) -> None:
    """Copies of the unsaved `pattern`, each with a row's columns. No model is made for a row."""
    meta = pattern._meta
    for batch in batches(rows):
        fields = (it for it in meta.concrete_fields if it is not meta.auto_field)
        shared = {it.attname: it.pre_save(pattern, True) for it in fields}
        values, parameters = _values(type(pattern), batch[0], shared)
        source, given = _source(type(pattern), batch)
        target = f"{_quoted(meta.db_table)} ({', '.join(values)})"
        sql = f"INSERT INTO {target} SELECT {', '.join(values.values())} FROM {source}"
        _execute(sql, [*parameters, *given])


def rows_update(model: type[models.Model], rows: Iterable[PlainRow], **shared: object) -> None:
    """Each row names its record by `id`. `shared` is set on all of them."""
    table = _quoted(model._meta.db_table)
    for batch in batches(rows):
        values, parameters = _values(model, [name for name in batch[0] if name != "id"], shared)
        settings = ", ".join(map(" = ".join, values.items()))
        source, given = _source(model, batch)
        sql = f"UPDATE {table} SET {settings} FROM {source} WHERE {table}.id = given.id"
        _execute(sql, [*parameters, *given])


def _values(
    model: type[models.Model], own: Iterable[str], shared: Mapping[str, object]
) -> tuple[dict[str, str], list[Any]]:
    """Each column's SQL, and the parameters in it."""
    values = {_quoted(name): f"given.{_quoted(name)}" for name in own}
    rest = [_field(model, name) for name in shared if _quoted(name) not in values]
    parameters = [field.get_db_prep_save(shared[field.attname], connection) for field in rest]
    return values | {_quoted(it.attname): f"%s{_cast(it)}" for it in rest}, parameters


def _source(model: type[models.Model], rows: list[PlainRow]) -> tuple[str, list[str]]:
    """A table named `given`, and its parameters. PostgreSQL reads columns faster than rows."""
    if connection.vendor != "postgresql":
        columns = [f"json_extract(value, '$.{name}') AS {_quoted(name)}" for name in rows[0]]
        return f"(SELECT {', '.join(columns)} FROM json_each(%s)) AS given", [_json(rows)]
    columns, parameters = [], []
    for name in rows[0]:
        values = list(map(itemgetter(name), rows))
        is_constant = bool(columns) and _are_all_one(values)  # The first column makes the rows.
        reading = "(%s::json ->> 0)" if is_constant else "json_array_elements_text(%s::json)"
        columns.append(f"{reading}{_cast(_field(model, name))} AS {_quoted(name)}")
        parameters.append(_json(values[:1] if is_constant else values))
    return f"(SELECT {', '.join(columns)}) AS given", parameters


def _are_all_one(values: list[object]) -> bool:
    """By identity, since 1 equals 1.0 and True."""
    return all(map(is_, values, repeat(values[0])))


def _cast(field: "models.Field[Any, Any]") -> str:
    """A cast to varchar would cut a text that is too long, where the column refuses it."""
    if connection.vendor != "postgresql":
        return ""
    is_text = isinstance(field, models.CharField)
    return "::text" if is_text else f"::{field.cast_db_type(connection)}"


def _json(values: object) -> str:
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def _execute(sql: str, parameters: list[Any]) -> None:
    """Django's cursor would quote megabytes into the statement, for PostgreSQL to unquote."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            from psycopg import Cursor

            cursor.cursor = Cursor(connection.connection)
        cursor.execute(sql, parameters)


def _field(model: type[models.Model], column: str) -> "models.Field[Any, Any]":
    return next(field for field in model._meta.concrete_fields if field.attname == column)


def _quoted(name: str) -> str:
    return connection.ops.quote_name(name)
