"""The pool map: alike machines folded together, and a colour for each slot."""

import hashlib
import json
import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from string import ascii_letters
from typing import Any

from matchmaking.models import Pool
from matchmaking.services.machines.search import (
    SLOT_STATES,
    MachineLoad,
    Search,
    Tally,
    Total,
    narrowed,
    shown_slots,
)

USER_COLOURS = 8
MOST_FOLDS = 24
MOST_ROWS = 40  # of machines, in an open fold. A map with no more is open throughout.
MOST_TILES = 64  # slots that are drawn large, with their names
SQUARE_SIDES = ((600, 22), (3000, 12), (math.inf, 7))  # up to so many slots, so many pixels
OTHERS, NOBODY, UNWANTED = "others", "nobody", "unwanted"


@dataclass(frozen=True)
class Key:
    """An entry of the legend."""

    letter: str  # stands for one slot in a picture
    colour: str  # a class of static/machines.css
    label: str
    slots: int
    value: str  # of the filter that it sets


class Legend:
    def __init__(self, loads: list[MachineLoad], search: Search, *, by_user: bool) -> None:
        self._search, self._by_user = search, by_user
        self._cells: dict[Tally, str] = {}
        slots: Counter[str] = Counter()
        for load in loads:
            for tally in filter(self.draws, load.tallies):
                slots[tally.user if by_user else tally.state] += tally.slots
        if by_user:
            entries = _user_entries(slots, search.user)
        else:
            entries = [(it.lower(), it, slots[it], it) for it in SLOT_STATES if slots[it]]
        self.keys = [Key(ascii_letters[at], *entry) for at, entry in enumerate(entries)]
        self._by_value = {key.value or key.colour: key for key in self.keys}
        self._unwanted = Key("-", UNWANTED, "Not in the filter", 0, "")

    @property
    def palette(self) -> str:
        """For static/slot_map.js."""
        return json.dumps({it.letter: [it.colour, it.label] for it in (*self.keys, self._unwanted)})

    def draws(self, tally: Tally) -> bool:
        """A full slot has no core of its own, and would make a busy pool look half empty."""
        return tally.state != "Full" or self._search.state == "Full"

    def key_of(self, tally: Tally) -> Key:
        if not self._search.admits(tally):
            return self._unwanted
        value = (tally.user or NOBODY) if self._by_user else tally.state
        return self._by_value.get(value) or self._by_value.get(OTHERS, self._unwanted)

    def cells(self, load: MachineLoad) -> str:
        for tally in load.tallies:
            if tally not in self._cells:
                self._cells[tally] = self.key_of(tally).letter * tally.slots * self.draws(tally)
        return "".join([self._cells[tally] for tally in load.tallies])


def _user_entries(slots: Counter[str], wanted: str) -> list[tuple[str, str, int, str]]:
    """The colours go by name, so that they stay put while the counts move."""
    free = slots.pop("", 0)
    most = sorted(slots, key=lambda user: (user != wanted, -slots[user], user))[:USER_COLOURS]
    entries = [(f"user-{at}", user, slots[user], user) for at, user in enumerate(sorted(most))]
    if rest := len(slots) - len(most):
        others = slots.total() - sum(slots[user] for user in most)
        entries.append((OTHERS, f"{rest:,} other user{'s' * (rest > 1)}", others, ""))
    return [*entries, (NOBODY, "No user", free, "")] if free else entries


class Fold(Total):
    """Machines of one size and system, or those that are left when there are too many kinds."""

    def __init__(self, key: str, loads: list[MachineLoad]) -> None:
        super().__init__(loads)
        self.key, self.is_mixed = key, key == OTHERS
        self.is_open = False
        self.cells = self.names = ""
        self.rows: list[dict[str, Any]] = []

    @property
    def unlisted(self) -> int:
        return len(self.members) - len(self.rows)


def folded(loads: list[MachineLoad]) -> list[Fold]:
    """The most cores first. Memory is rounded, since twins report slightly different amounts."""
    alike: defaultdict[tuple[object, ...], list[MachineLoad]] = defaultdict(list)
    for each in loads:
        alike[each.cores, round(each.memory_mb / 1024), each.gpus, each.system].append(each)
    folds = [
        Fold(hashlib.sha256(ascii(kind).encode()).hexdigest()[:8], members)
        for kind, members in alike.items()
    ]
    folds.sort(key=lambda fold: (-fold.cores, fold.key))
    if len(folds) <= MOST_FOLDS:
        return folds
    rest = [load for fold in folds[MOST_FOLDS - 1 :] for load in fold.members]
    return [*folds[: MOST_FOLDS - 1], Fold(OTHERS, sorted(rest, key=lambda load: load.name))]


def pool_map(
    pool: Pool, found: list[MachineLoad], search: Search, *, by_user: bool, opened: str
) -> dict[str, object]:
    """The legend counts what `found` has, so that its other entries stay within reach."""
    legend, loads = Legend(found, search, by_user=by_user), narrowed(found, search)
    folds, is_small = folded(loads), len(loads) <= MOST_ROWS
    tiles = _tiles(pool, loads if is_small else [], legend)
    for fold in folds:
        fold.is_open = is_small or fold.key == opened
        if not is_small:
            fold.cells = " ".join(map(legend.cells, fold.members))
            fold.names = "\n".join(each.name for each in fold.members)
        if fold.is_open:
            fold.rows = [
                {"load": each, "cells": legend.cells(each), "tiles": tiles.get(each.pk)}
                for each in fold.members[:MOST_ROWS]
            ]
    total = Total(loads)
    side = next(side for most, side in SQUARE_SIDES if total.slots <= most)
    return {"legend": legend, "folds": folds, "is_small": is_small, "total": total, "side": side}


def _tiles(pool: Pool, loads: list[MachineLoad], legend: Legend) -> dict[int, list[dict[str, Any]]]:
    tiles = defaultdict(list)
    if sum(each.slots for each in loads) <= MOST_TILES:
        for slot in shown_slots(pool, [each.pk for each in loads]).defer("ad", "cores"):
            user = str(slot.claim.get("RemoteUser") or "")
            tally = Tally(slot.shown_state, user, 1, 0, 0)
            if not legend.draws(tally):
                continue
            tiles[slot.machine_id].append(
                {
                    "slot": slot,
                    "name": slot.name.partition("@")[0],
                    "user": user.partition("@")[0],
                    "colour": legend.key_of(tally).colour,
                }
            )
    return tiles
