"""The one ad that a table's rows are evaluated against, and what-ifs on the rows."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Protocol

from matchmaking.classad.ad import ClassAd
from matchmaking.classad.columns.column import Column, Rows
from matchmaking.classad.columns.sheet import fingerprint
from matchmaking.classad.nodes import SCOPES, Expr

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


class Reach(NamedTuple):
    """All that some names of the probe lead to. Equal keys give equal results."""

    names: frozenset[str]
    key: Hashable
    varies: bool


class Probe:
    """Made by `Table.probe`. The ad must not change afterwards."""

    def __init__(self, ad: ClassAd, reader: Callable[[Expr], Reader], keys: dict[Hashable, int]):
        self.ad = ad
        self.steps = 0
        self.renames_scopes = any(ad.lookup(name) is not None for name in SCOPES)
        self._reader = reader
        self._keys = keys
        self._reaches: dict[frozenset[str], Reach] = {}

    def reach(self, names: frozenset[str]) -> Reach:
        found = self._reaches.get(names)
        if found is None:
            found = self._reaches[names] = self._followed(names)
        return found

    def _followed(self, names: Iterable[str]) -> Reach:
        held: dict[str, Hashable] = {}
        varies = False
        pending = list(names)
        while pending:
            name = pending.pop()
            if name in held:
                continue
            stored = self.ad if name == EVERY_NAME else self.ad.lookup(name)
            held[name] = fingerprint(stored)
            if isinstance(stored, Expr):
                reader = self._reader(stored)
                pending += reader.reads
                varies |= reader.varies
        key = self._keys.setdefault(frozenset(held.items()), len(self._keys))
        return Reach(frozenset(held), key, varies)
