"""What a list of ads holds under each name, before anything is evaluated."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import TypeAlias, TypeVar

import numpy as np

from matchmaking.classad.ad import ClassAd, Stored, as_expr
from matchmaking.classad.columns.column import Column, Mask, Rows
from matchmaking.classad.nodes import Expr
from matchmaking.classad.values import UNDEFINED, Special

_Item = TypeVar("_Item")
Added: TypeAlias = dict[str, Stored]  # by lower-case name
_TELLING = (Expr, Special)
_AMBIGUOUS = (bool, float)
_OWN_FINGERPRINTS = frozenset([int, str, type(None)])
FEW = 128  # items, for which plain Python is quicker than NumPy


@dataclass(frozen=True)
class Cells:
    """`which` is each row's place in `stored`, where None means that the ad lacks the name."""

    stored: Sequence[Stored | None]
    which: Rows

    @cached_property
    def constants(self) -> Column:
        """Undefined where a row holds an expression or nothing."""
        values = [UNDEFINED if it is None or isinstance(it, Expr) else it for it in self.stored]
        return Column.coded(values, self.which)

    @cached_property
    def present(self) -> Mask:
        return np.array([it is not None for it in self.stored], np.bool_)[self.which]

    @cached_property
    def computed(self) -> Mask:
        return np.array([isinstance(it, Expr) for it in self.stored], np.bool_)[self.which]

    @cached_property
    def absent(self) -> bool:
        return all(it is None for it in self.stored)


class Sheet:
    def __init__(self, ads: Sequence[ClassAd]) -> None:
        self._ads = ads
        self._added: Sequence[Added] = ()
        self._added_names: set[str] = set()
        self._owns = [ad.own for ad in ads]
        self._cells: dict[str, Cells] = {}  # shared with the wider sheets
        self._added_cells: dict[str, Cells] = {}
        # Once a name has been sought in vain, it pays to list the names that there are.
        self._missed = False
        self._nothing = Cells([None], np.zeros(len(ads), np.intp))
        self._parents: Sheet | None = None
        parents, which = by_identity([ad.parent for ad in ads])
        if any(parent is not None for parent in parents):
            self._parents = Sheet([ClassAd() if it is None else it for it in parents])
            self._parent_rows, self._parent_of = which, which.tolist()

    def __len__(self) -> int:
        return len(self._ads)

    def adding(self, added: Sequence[Added]) -> "Sheet":
        """With further attributes for each ad, which win over its own."""
        wider = copy(self)
        wider._added = added
        wider._added_names = set().union(*by_identity(added)[0])
        wider._added_cells = {}
        return wider

    def ad(self, row: int) -> ClassAd:
        added = self._added[row] if self._added else None
        return ClassAd(added, self._ads[row]) if added else self._ads[row]

    def cells(self, name: str) -> Cells:
        if name in self._added_names:
            if name not in self._added_cells:
                held = list(map(dict.get, self._added, repeat(name), self._held(name)))
                self._added_cells[name] = _encoded(held)
            return self._added_cells[name]
        if name not in self._cells:
            self._cells[name] = self._gathered(name)
        return self._cells[name]

    def _gathered(self, name: str) -> Cells:
        if self._missed and name not in self._names:
            return self._nothing
        if self._parents and name not in self._own_names:
            inherited = self._parents.cells(name)
            return Cells(inherited.stored, inherited.which[self._parent_rows])
        cells = _encoded(self._held(name))
        self._missed |= cells.absent
        return cells

    def _held(self, name: str) -> list[Stored | None]:
        if self._parents is None or name not in self._parents._names:
            return list(map(dict.get, self._owns, repeat(name)))
        inherited = map(self._parents._held(name).__getitem__, self._parent_of)
        return list(map(dict.get, self._owns, repeat(name), inherited))

    @cached_property
    def _names(self) -> set[str]:
        return self._own_names | (self._parents._names if self._parents else set())

    @cached_property
    def _own_names(self) -> set[str]:
        return set().union(*self._owns)


def fingerprint(stored: Stored | None) -> Hashable:
    """Equal only for what no expression can tell apart: 1 is neither 1.0 nor true."""
    if stored is None or type(stored) is int or type(stored) is str:
        return stored
    if isinstance(stored, _AMBIGUOUS):
        return (repr(stored),)
    return stored if isinstance(stored, _TELLING) else as_expr(stored)


def by_identity(items: Sequence[_Item]) -> tuple[list[_Item], Rows]:
    """The different objects, and each item's place among them."""
    if len(items) <= FEW:
        places_of: dict[int, int] = {}
        listed = [places_of.setdefault(id(item), len(places_of)) for item in items]
        return list(dict(zip(listed, items, strict=True)).values()), np.array(listed, np.intp)
    # An array of objects is an array of their addresses, and is quicker to make than by id().
    ids = np.frombuffer(np.fromiter(items, object, len(items)).tobytes(), np.intp)
    if len(ids) and (ids == ids[0]).all():
        return [items[0]], np.zeros(len(ids), np.intp)
    starts = np.flatnonzero(np.diff(ids, prepend=0))  # neighbours are mostly alike
    _, firsts, which = np.unique(ids[starts], return_index=True, return_inverse=True)
    order = np.argsort(firsts)  # by first appearance, so that addresses decide nothing
    places = np.argsort(order)[which].repeat(np.diff(starts, append=len(ids)))
    return [items[first] for first in starts[firsts[order]].tolist()], places


def _encoded(held: Sequence[Stored | None]) -> Cells:
    if _OWN_FINGERPRINTS.issuperset(map(type, held)):
        numbered = dict(zip(dict.fromkeys(held), count(), strict=False))
        return Cells(list(numbered), np.fromiter(map(numbered.get, held), np.intp, len(held)))
    objects, which = by_identity(held)
    places: dict[Hashable, int] = {}
    merged = [places.setdefault(fingerprint(it), len(places)) for it in objects]
    stored = list(dict(zip(merged, objects, strict=True)).values())
    return Cells(stored, np.array(merged, np.intp)[which])
