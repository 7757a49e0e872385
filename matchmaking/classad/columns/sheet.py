"""What a list of ads holds under each name, before anything is evaluated."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import TypeAlias, TypeVar

import numpy as np

from matchmaking.classad.ad import ClassAd, Stored, as_expr
from matchmaking.classad.columns.column import Column, Mask, Rows
from matchmaking.classad.nodes import Expr
from matchmaking.classad.values import UNDEFINED, Special

_Item = TypeVar("_Item")
Added: TypeAlias = Mapping[str, Sequence[Stored | None]]
_TELLING = (int, str, type(None), Expr, Special)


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
        self._added: Added = {}
        self._owns = [ad.own for ad in ads]
        self._cells: dict[str, Cells] = {}
        # Once a name has been sought in vain, it pays to list the names that there are.
        self._missed = False
        self._nothing = Cells([None], np.zeros(len(ads), np.intp))
        self._parents: Sheet | None = None
        parents, which = by_identity([ad.parent for ad in ads])
        if any(parent is not None for parent in parents):
            self._parents = Sheet([ClassAd() if it is None else it for it in parents])
            self._parent_of = which.tolist()

    def __len__(self) -> int:
        return len(self._ads)

    def adding(self, added: Added) -> "Sheet":
        """With further attributes, by lower-case name, that have a value or None for each ad."""
        wider = copy(self)
        wider._added = {**self._added, **added}
        wider._cells = self._cells | {name: _encoded(values) for name, values in added.items()}
        return wider

    def ad(self, row: int) -> ClassAd:
        added = {name: it[row] for name, it in self._added.items()}
        given = {name: value for name, value in added.items() if value is not None}
        return ClassAd(given, self._ads[row]) if given else self._ads[row]

    def cells(self, name: str) -> Cells:
        if name not in self._cells:
            if self._missed and name not in self._names:
                return self._nothing
            self._cells[name] = _encoded(self._held(name))
            self._missed |= self._cells[name].absent
        return self._cells[name]

    def _held(self, name: str) -> list[Stored | None]:
        if self._parents is None:
            return [own.get(name) for own in self._owns]
        inherited = map(self._parents._held(name).__getitem__, self._parent_of)
        return list(map(dict.get, self._owns, repeat(name), inherited))

    @cached_property
    def _names(self) -> set[str]:
        inherited = self._parents._names if self._parents else set()
        return inherited.union(*self._owns)


def fingerprint(stored: Stored | None) -> Hashable:
    """Equal only for what no expression can tell apart: 1 is neither 1.0 nor true."""
    if isinstance(stored, _TELLING):
        return (repr(stored),) if stored is True or stored is False else stored
    return (repr(stored),) if isinstance(stored, float) else as_expr(stored)


def by_identity(items: Sequence[_Item]) -> tuple[list[_Item], Rows]:
    """The different objects, and each item's place among them."""
    ids = np.fromiter(map(id, items), np.intp, len(items))
    if len(ids) and (ids == ids[0]).all():
        return [items[0]], np.zeros(len(ids), np.intp)
    _, firsts, which = np.unique(ids, return_index=True, return_inverse=True)
    order = np.argsort(firsts)  # by first appearance, so that addresses decide nothing
    return [items[first] for first in firsts[order].tolist()], np.argsort(order)[which]


def _encoded(held: Sequence[Stored | None]) -> Cells:
    objects, which = by_identity(held)
    places: dict[Hashable, int] = {}
    merged = [places.setdefault(fingerprint(it), len(places)) for it in objects]
    stored = list(dict(zip(merged, objects, strict=True)).values())
    return Cells(stored, np.array(merged, np.intp)[which])
