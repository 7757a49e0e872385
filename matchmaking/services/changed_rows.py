"""Saving a few fields of a few records, at a fraction of the cost of `save`."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models


def fields_save(records: Sequence[models.Model], names: Sequence[str]) -> None:
    """The records exist, and are of one model."""
    if not records:
        return
    connection, meta = connections[DEFAULT_DB_ALIAS], records[0]._meta
    quoted, fields = connection.ops.quote_name, [_fields(type(records[0]))[it] for it in names]
    settings = ", ".join(f"{quoted(field.attname)} = %s" for field in fields)
    rows = [
        [*(it.get_db_prep_save(getattr(each, it.attname), connection) for it in fields), each.pk]
        for each in records
    ]
    with connection.cursor() as cursor:
        statement = f"UPDATE {quoted(meta.db_table)} SET {settings} WHERE id = %s"
        # For a few rows, one message is much the cheaper. SQLite takes one statement in it.
        if connection.vendor == "postgresql" or len(rows) == 1:
            cursor.execute(";".join([statement] * len(rows)), [it for row in rows for it in row])
        else:
            cursor.executemany(statement, rows)


class Changes:
    """Remembers records as they are stored, so as to write only what has changed."""

    def __init__(self, records: Iterable[models.Model]) -> None:
        self._stored = [(each, _state(each)) for each in records]

    def save(self) -> None:
        """Of a JSON field, it sees a change in place only at the top level of a dict."""
        changed, names = [], set[str]()
        for record, stored in self._stored:
            own = vars(record)
            if differing := [name for name, value in stored.items() if own[name] != value]:
                changed.append(record)
                names.update(differing)
                stored.update(_state(record))
        fields_save(changed, sorted(names))


def _state(record: models.Model) -> dict[str, object]:
    fields = _fields(type(record))
    return {
        name: value.copy() if type(value) is dict else value
        for name, value in vars(record).items()
        if name in fields
    }


@cache
def _fields(model: type[models.Model]) -> "dict[str, models.Field[Any, Any]]":
    return {field.attname: field for field in model._meta.concrete_fields}
