"""Filtering by many keys at a time."""

from collections.abc import Iterable
from typing import Any

from django.db import connection, models
from django.db.models.expressions import RawSQL
from django.db.models.fields.related_lookups import RelatedIn
from django.db.models.lookups import In

from matchmaking.models.prepared import Given

MOST_SPELLED_OUT = 10_000  # More are slow to plan.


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


def spelled_out(keys: Iterable[int]) -> RawSQL:
    """As `among`, but PostgreSQL can use an index for it within an OR, and knows its rows."""
    listed = list(keys)
    if len(listed) > MOST_SPELLED_OUT:
        return among(listed)
    # SQL has no empty list, and no key is negative.
    return RawSQL(",".join(f"{key:d}" for key in listed or [-1]), [])
