"""Reading and writing many rows at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from django.db import connection, models
from django.db.models.expressions import RawSQL
from django.db.models.fields.related_lookups import RelatedIn
from django.db.models.lookups import In

from matchmaking.models.prepared import Given

BATCH = 2000
MOST_SPELLED_OUT = 10_000  # More are slow to plan.

Item = TypeVar("Item")
# By column, in JSON's terms. All the rows of one call have the same columns.
PlainRow = Mapping[str, object]


def batches(items: Iterable[Item], size: int = BATCH) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


class _Keys(RawSQL):
    """On PostgreSQL, with an array as its one parameter."""


class _InKeys(In):
    """PostgreSQL would join a subquery, and with stale statistics read it anew for each row."""

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        if not isinstance(self.rhs, _Keys):
            return self.as_sql(compiler, connection)
        column, parameters = self.process_lhs(compiler, connection)
        return f"{column} = ANY(%s::bigint[])", [*parameters, *self.rhs.params]


class _RelatedInKeys(_InKeys, RelatedIn):
    pass


models.BigIntegerField.register_lookup(_InKeys)
models.ForeignObject.register_lookup(_RelatedInKeys)


def among(keys: Iterable[int] | Given) -> RawSQL:
    """For `__in`: any number of keys as one parameter, where Django would prepare each."""
    parameter = keys if isinstance(keys, Given) else listed(keys)
    if connection.vendor == "postgresql":
        return _Keys("SELECT unnest(%s::bigint[])", [parameter])
    return RawSQL("SELECT value FROM json_each(%s)", [parameter])


def among_given(name: str) -> RawSQL:
    """In a prepared query, which is then given the keys `listed`."""
    return among(Given(name, models.TextField))


def listed(keys: Iterable[int]) -> str:
    text = ",".join(map(str, keys))
    return f"{{{text}}}" if connection.vendor == "postgresql" else f"[{text}]"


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
        source = _source(type(pattern), batch[0])
        target = f"{_quoted(meta.db_table)} ({', '.join(values)})"
        sql = f"INSERT INTO {target} SELECT {', '.join(values.values())} FROM {source}"
        _execute(sql, parameters, batch)


def rows_update(model: type[models.Model], rows: Iterable[PlainRow], **shared: object) -> None:
    """Each row names its record by `id`. `shared` is set on all of them."""
    table = _quoted(model._meta.db_table)
    for batch in batches(rows):
        values, parameters = _values(model, [name for name in batch[0] if name != "id"], shared)
        settings = ", ".join(map(" = ".join, values.items()))
        source = _source(model, batch[0])
        sql = f"UPDATE {table} SET {settings} FROM {source} WHERE {table}.id = given.id"
        _execute(sql, parameters, batch)


def _values(
    model: type[models.Model], own: Iterable[str], shared: Mapping[str, object]
) -> tuple[dict[str, str], list[Any]]:
    """Each column's SQL, and the parameters in it."""
    values = {_quoted(name): f"given.{_quoted(name)}" for name in own}
    rest = [name for name in shared if _quoted(name) not in values]
    parameters = [_field(model, name).get_db_prep_save(shared[name], connection) for name in rest]
    return values | dict.fromkeys(map(_quoted, rest), "%s"), parameters


def _source(model: type[models.Model], names: Iterable[str]) -> str:
    """A table named `given`, made of one JSON parameter."""
    if connection.vendor == "postgresql":
        types = (f"{_quoted(it)} {_field(model, it).cast_db_type(connection)}" for it in names)
        return f"jsonb_to_recordset(%s::jsonb) AS given ({', '.join(types)})"
    columns = (f"json_extract(value, '$.{name}') AS {_quoted(name)}" for name in names)
    return f"(SELECT {', '.join(columns)} FROM json_each(%s)) AS given"


def _execute(sql: str, parameters: list[Any], rows: list[PlainRow]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(sql, [*parameters, json.dumps(rows, allow_nan=False)])


def _field(model: type[models.Model], column: str) -> "models.Field[Any, Any]":
    return next(field for field in model._meta.concrete_fields if field.attname == column)


def _quoted(name: str) -> str:
    return connection.ops.quote_name(name)


def spelled_out(keys: Iterable[int]) -> RawSQL:
    """As `among`, but PostgreSQL can use an index for it within an OR, and knows its rows."""
    listed = list(keys)
    if len(listed) > MOST_SPELLED_OUT:
        return among(listed)
    # SQL has no empty list, and no key is negative.
    return RawSQL(",".join(f"{key:d}" for key in listed or [-1]), [])
