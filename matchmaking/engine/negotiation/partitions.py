"""Partitionable slots, which give each job a part and stay in the cycle with the rest."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matchmaking.classad import Attribute, ClassAd, Expr
from matchmaking.classad.columns import (
    Column,
    Floats,
    Mask,
    Probe,
    Rows,
    Side,
    Variant,
    by_identity,
)
from matchmaking.engine.negotiation.judging import REQUIREMENTS, Judgement
from matchmaking.engine.negotiation.limits import TOLERANCE
from matchmaking.engine.negotiation.slots import Slots
from matchmaking.engine.settings.negotiator import Policy


class Verdicts(NamedTuple):
    """A shape against some states of slots."""

    takes: Floats
    weights: Floats
    fits: Mask
    usable: Mask  # it fits, and both Requirements hold
    judgement: Judgement


class Partitions:
    """What is left of each partitionable slot. A *part* is a slot's place among them.

    Amounts are indexed by resource and then by slot, with NaN where a slot lists no such resource.
    """

    def __init__(self, slots: Slots, policy: Policy) -> None:
        self._slots, self._policy = slots, policy
        self.rows = np.flatnonzero(slots.partitionable)
        self._parts = {row: part for part, row in enumerate(self.rows.tolist())}
        lists, list_of = by_identity(list(slots.resources.values()))
        self._keys = keys = list(dict.fromkeys(name.lower() for names in lists for name in names))
        self._places = {names: [keys.index(name.lower()) for name in names] for names in lists}
        self._requests = [Attribute(f"Request{key}", "MY") for key in keys]
        self._consumptions = [Attribute(f"Consumption{key}", "MY") for key in keys]
        self._listed = np.zeros((len(keys), len(self.rows)), np.bool_)
        self.has_policy = np.ones(len(self.rows), np.bool_)
        for place, listed in enumerate(self._listed):
            listed[:] = np.array([place in self._places[names] for names in lists])[list_of]
            self.has_policy &= slots.table.has(self._consumptions[place].name)[self.rows] | ~listed
        self._all_listed = bool(self._listed.all())
        self._least = np.array([[float(key == "cpus")] for key in keys]).reshape(-1, 1)
        self.left_at_first = self._amounts("{}", 0)
        self.left = self.left_at_first.copy()
        self.carvings = 0
        # With no consumption policy, a slot is full once its last core has gone.
        self.has_room: Mask = self.has_policy | ~(self.left < self._least).any(axis=0)
        self._named: dict[tuple[tuple[str, ...], tuple[float, ...]], Mapping[str, float]] = {}

    def _amounts(self, pattern: str, otherwise: float) -> Floats:
        amounts = np.empty(self._listed.shape)
        for key, each in zip(self._keys, amounts, strict=True):
            each[:] = self._slots.numbers(pattern.format(key), otherwise)[self.rows]
        return np.where(self._listed, amounts, np.nan)

    def questions(self) -> Iterator[tuple[Expr, Side]]:
        yield from ((request, Side.PROBE) for request in self._requests)
        yield from ((consumption, Side.ROW) for consumption in self._consumptions)

    def open_parts(self) -> Rows:
        return np.flatnonzero(self._slots.open.take(self.rows) & self.has_room)

    def named(self, row: int, takes: tuple[float, ...]) -> Mapping[str, float]:
        """The amounts under the names that the slot lists; whole ones as integers."""
        names = self._slots.resources[row]
        named = self._named.get((names, takes))
        if named is None:
            named = self._named[names, takes] = {
                name: int(takes[place]) if takes[place].is_integer() else takes[place]
                for name, place in zip(names, self._places[names], strict=True)
            }
        return named

    def carve(self, row: int, takes: Mapping[str, float]) -> None:
        self.carvings += 1
        part, places = self._parts[row], self._places[self._slots.resources[row]]
        for place, amount in zip(places, takes.values(), strict=True):
            if amount:
                left = self.left[place, part] = self.left.item(place, part) - amount
                if left < self._least.item(place) and not self.has_policy.item(part):
                    self.has_room[part] = False

    @cached_property
    def empty(self) -> Floats:
        """Each slot with nothing running on it, as far as its ad says."""
        whole = self._amounts("TotalSlot{}", np.nan)
        whole = np.where(np.isnan(whole), self._amounts("Total{}", np.nan), whole)
        return np.fmax(whole, self.left_at_first)

    def judge(
        self, probe: Probe, parts: Rows, left: Floats, consent: Expr = REQUIREMENTS
    ) -> Verdicts:
        variant = self._variant(parts, left)
        judgement = Judgement(self._policy, self._slots, probe, variant, consent)
        takes = self._takes(probe, parts, variant)
        # A job that takes nothing would fit for ever.
        fits = usable = (takes.sum(axis=0) > 0) & ~(takes - TOLERANCE > left).any(axis=0)
        weights = np.zeros(len(parts))
        if np.count_nonzero(fits) and np.count_nonzero(usable := fits & judgement.agreed()):
            after = self._slots.weigh(self._variant(parts, left - takes))
            weights += np.maximum(self._slots.weigh(variant) - after, 0)
        return Verdicts(np.broadcast_to(takes, left.shape), weights, fits, usable, judgement)

    def _variant(self, parts: Rows, left: Floats) -> Variant:
        return Variant(
            self.rows[parts], dict(zip(self._keys, Column.of_amounts(left), strict=True))
        )

    def _takes(self, probe: Probe, parts: Rows, variant: Variant) -> Floats:
        """NaN where an amount is negative or no number. One lane may stand for all."""
        has_policy = self.has_policy.take(parts)
        policies = np.count_nonzero(has_policy)
        takes = np.zeros((len(self._keys), 1))
        if policies < len(parts):
            asked = self._evaluated(self._requests, Side.PROBE, probe, variant)
            takes = np.maximum(np.ceil(asked), self._least)
        if policies:
            unasked = {it.name: 0 for it in self._requests if probe.ad.lookup(it.key) is None}
            probe = self._slots.table.probe(ClassAd(unasked, probe.ad)) if unasked else probe
            consumed = self._evaluated(self._consumptions, Side.ROW, probe, variant)
            takes = np.where(has_policy, consumed, takes)
        return takes if self._all_listed else np.where(self._listed.take(parts, axis=1), takes, 0)

    def _evaluated(
        self, exprs: list[Attribute], side: Side, probe: Probe, variant: Variant
    ) -> Floats:
        columns = [self._slots.table.evaluate(expr, side, probe, variant) for expr in exprs]
        lanes = 1 if all(column.is_constant for column in columns) else len(variant.rows)
        amounts = np.empty((len(exprs), lanes))
        for column, each in zip(columns, amounts, strict=True):
            each[:] = np.where(column.is_undefined, 0, column.numbers(np.nan))
        amounts[amounts < 0] = np.nan
        return amounts
