"""Tables as lines of JSON that mean the same to SQLite and to PostgreSQL."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, models, transaction
from django.db.models.functions import Cast

Table = type[models.Model]

PIECE_BYTES = 2**20
ROWS_AT_ONCE = 100


def tables_of(apps: Apps) -> dict[str, Table]:
    return {
        model._meta.db_table: model
        for model in apps.get_models(include_auto_created=True)
        if model._meta.managed and not model._meta.proxy
    }


def columns_of(table: Table) -> list[str]:
    return [str(field.column) for field in _fields(table)]


@contextmanager
def snapshot() -> Iterator[None]:
    """Every read inside sees the database as the first one did. No writer waits for it."""
    if connection.vendor == "postgresql":
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield
        return
    # `atomic` would take SQLite's write lock.
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def table_pieces(table: Table) -> Iterator[bytes]:
    # As text, JSON's null stays apart from SQL's.
    columns = [
        Cast(field.attname, models.TextField()) if _is_json(field) else field.attname
        for field in _fields(table)
    ]
    piece = bytearray()
    for row in table._base_manager.order_by("pk").values_list(*columns).iterator(ROWS_AT_ONCE):
        piece += json.dumps(row, default=str, separators=(",", ":")).encode() + b"\n"
        if len(piece) >= PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
    if piece:
        yield bytes(piece)


def piece_insert(table: Table, columns: list[str], piece: bytes) -> int:
    """Returns the number of rows."""
    by_column = {field.column: field for field in _fields(table)}
    fields = [by_column[column] for column in columns]
    rows = [
        [_stored(field, value) for field, value in zip(fields, json.loads(line), strict=True)]
        for line in piece.splitlines()
    ]
    quoted = connection.ops.quote_name
    target = f"{quoted(table._meta.db_table)} ({', '.join(map(quoted, columns))})"
    with connection.cursor() as cursor, connection.wrap_database_errors:
        if connection.vendor == "postgresql":
            with cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            marks = ", ".join(["%s"] * len(columns))
            cursor.executemany(f"INSERT INTO {target} VALUES ({marks})", rows)
    return len(rows)


def tables_empty(names: Iterable[str]) -> None:
    connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), list(names)))


def sequences_reset(tables: Iterable[Table]) -> None:
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables)):
            cursor.execute(statement)


def _fields(table: Table) -> list["models.Field[Any, Any]"]:
    return list(table._meta.local_concrete_fields)


def _is_json(field: "models.Field[Any, Any]") -> bool:
    return isinstance(field, models.JSONField)


def _stored(field: "models.Field[Any, Any]", value: Any) -> Any:
    if value is None or _is_json(field):
        return value
    return field.get_db_prep_save(field.to_python(value), connection)
