"""The one ad that a table's rows are evaluated against, and what-ifs on the rows."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from matchmaking.classad.ad import ClassAd, Stored
from matchmaking.classad.columns.column import Column, Rows
from matchmaking.classad.columns.sheet import fingerprint
from matchmaking.classad.nodes import SCOPES, Expr
from matchmaking.classad.values import Value

# Among the names that something reads, this stands for all of them, as with eval().
EVERY_NAME = "*"


class Side(Enum):
    """Whose expression it is, and so what MY means in it."""

    ROW = "row"
    PROBE = "probe"

    __hash__ = object.__hash__


@dataclass(frozen=True, slots=True)
class Variant:
    """Some rows, which may repeat, with other values for the table's variable names.

    An undefined value leaves a row with what it had.
    """

    rows: Rows
    values: Mapping[str, Column]

    def subset(self, lanes: Rows, rows: Rows) -> "Variant":
        return Variant(rows, {name: column.take(lanes) for name, column in self.values.items()})


class Reader(Protocol):
    reads: frozenset[str]  # names of the probe
    varies: bool  # whether it reads a variable name of the rows


class Probe(dict[str, Hashable]):
    """Gives each name of the ad a token. Equal tokens mean equal values, whatever the row.

    Made by `Table.probe`. The ad must not change afterwards.
    """

    def __init__(self, ad: ClassAd, reader: Callable[[Expr], Reader], seen: dict[Hashable, object]):
        self.ad = ad
        self.steps = 0
        self.renames_scopes = _renames_scopes(ad)
        self.varying: set[str] = set()  # names with a token, that lead to a variable of the rows
        self._reader = reader
        self._seen = seen
        self._constants: dict[str, Column] = {}

    def __missing__(self, name: str) -> Hashable:
        stored = self.ad.lookup(name)
        if isinstance(stored, Expr) or name == EVERY_NAME:
            held, varies = follow(self.ad, [name], self._reader)
            key = tuple(held), tuple(map(fingerprint, held.values()))
            token: Hashable = self._seen.setdefault(key, object())
            if varies:
                self.varying.add(name)
        else:
            token = fingerprint(stored)
        self[name] = token
        return token

    def constant(self, name: str, value: Value) -> Column:
        if name not in self._constants:
            self._constants[name] = Column.constant(value)
        return self._constants[name]


def _renames_scopes(ad: ClassAd) -> bool:
    if not ad.own.keys().isdisjoint(SCOPES):
        return True
    return ad.parent is not None and _renames_scopes(ad.parent)


def follow(
    ad: ClassAd, names: Iterable[str], reader: Callable[[Expr], Reader]
) -> tuple[dict[str, Stored | None], bool]:
    """All that these names of the ad lead to, and whether that includes a variable of the rows."""
    held: dict[str, Stored | None] = {}
    varies = False
    pending = list(names)
    for name in pending:
        if name not in held:
            stored = held[name] = ad if name == EVERY_NAME else ad.lookup(name)
            if isinstance(stored, Expr):
                found = reader(stored)
                pending += found.reads
                varies |= found.varies
    return held, varies
