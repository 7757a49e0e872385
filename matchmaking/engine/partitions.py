"""Partitionable slots, which give each job a part and stay in the cycle with the rest."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matchmaking.classad import Attribute, ClassAd, Expr
from matchmaking.classad.columns import Column, Floats, Mask, Probe, Rows, Side, Variant
from matchmaking.engine.judging import Judgement
from matchmaking.engine.limits import TOLERANCE
from matchmaking.engine.policy import Policy
from matchmaking.engine.slots import Slots


class Verdicts(NamedTuple):
    """A shape against some states of slots."""

    takes: Floats
    weights: Floats
    fits: Mask
    usable: Mask  # it fits, and both Requirements hold
    judgement: Judgement


class Partitions:
    """What is left of each partitionable slot. A *part* is a slot's place among them.

    Amounts have a column for each resource, with NaN where a slot does not list it.
    """

    def __init__(self, slots: Slots, policy: Policy) -> None:
        self._slots, self._policy = slots, policy
        self.rows = np.flatnonzero(slots.partitionable)
        lists = dict.fromkeys(slots.resources.values())
        names = {name.lower(): name for listed in lists for name in listed}
        self._keys = list(names)
        listed = {each: [key in map(str.lower, each) for key in names] for each in lists}
        self._listed = np.array([listed[each] for each in slots.resources.values()], np.bool_)
        self._places = {each: [self._keys.index(it.lower()) for it in each] for each in lists}
        self._parts = {row: part for part, row in enumerate(self.rows.tolist())}
        self.left_at_first = self._amounts("{}", 0)
        self.left = self.left_at_first.copy()
        self.carvings = 0
        self._requests = [Attribute(f"Request{key}", "MY") for key in self._keys]
        self._consumptions = [Attribute(f"Consumption{key}", "MY") for key in self._keys]
        self.has_policy = np.ones(len(self.rows), np.bool_)
        for place, key in enumerate(self._keys):
            given = slots.table.has(f"Consumption{key}")[self.rows]
            self.has_policy &= given | ~self._listed[:, place]

    def _amounts(self, pattern: str, otherwise: float) -> Floats:
        amounts = np.empty((len(self.rows), len(self._keys)))
        for place, key in enumerate(self._keys):
            amounts[:, place] = self._slots.numbers(pattern.format(key), otherwise)[self.rows]
        return np.where(self._listed, amounts, np.nan) if len(self.rows) else amounts

    def questions(self) -> Iterator[tuple[Expr, Side]]:
        yield from ((request, Side.PROBE) for request in self._requests)
        yield from ((consumption, Side.ROW) for consumption in self._consumptions)

    def open_parts(self) -> Rows:
        return np.flatnonzero(self._slots.open[self.rows])

    def named(self, row: int, takes: Floats) -> dict[str, float]:
        """The amounts under the names that the slot lists; whole ones as integers."""
        names, amounts = self._slots.resources[row], takes.tolist()
        return {
            name: int(amounts[place]) if amounts[place].is_integer() else amounts[place]
            for name, place in zip(names, self._places[names], strict=True)
        }

    def carve(self, row: int, takes: Mapping[str, float]) -> None:
        self.carvings += 1
        left = self.left[self._parts[row]]
        for place, amount in zip(
            self._places[self._slots.resources[row]], takes.values(), strict=True
        ):
            left[place] -= amount

    @cached_property
    def _whole(self) -> Floats:
        """Each slot with nothing running on it, as far as its ad says."""
        whole = self._amounts("TotalSlot{}", np.nan)
        whole = np.where(np.isnan(whole), self._amounts("Total{}", np.nan), whole)
        return np.fmax(whole, self.left_at_first)

    def when_empty(self, probe: Probe) -> Verdicts:
        return self.judge(probe, np.arange(len(self.rows)), self._whole)

    def judge(self, probe: Probe, parts: Rows, left: Floats) -> Verdicts:
        variant = self._variant(parts, left)
        judgement = Judgement(self._policy, self._slots, probe, variant)
        takes = self._takes(probe, parts, variant)
        fits = usable = _fits(takes, left)
        weights = np.zeros(len(parts))
        if np.count_nonzero(fits) and np.count_nonzero(usable := fits & judgement.agreed()):
            after = self._slots.weigh(self._variant(parts, left - takes))
            weights += np.maximum(self._slots.weigh(variant) - after, 0)
        return Verdicts(takes, weights, fits, usable, judgement)

    def _variant(self, parts: Rows, left: Floats) -> Variant:
        columns = map(Column.of_amounts, np.ascontiguousarray(left.T))
        return Variant(self.rows[parts], dict(zip(self._keys, columns, strict=True)))

    def _takes(self, probe: Probe, parts: Rows, variant: Variant) -> Floats:
        """NaN where the amount is no number, or negative."""
        table, has_policy = self._slots.table, self.has_policy[parts]
        takes = np.empty((len(parts), len(self._keys)))
        if not has_policy.all():
            for place, request in enumerate(self._requests):
                amount = np.ceil(_amount(table.evaluate(request, Side.PROBE, probe, variant)))
                takes[:, place] = np.maximum(amount, 1) if self._keys[place] == "cpus" else amount
        if has_policy.any():
            unasked = {it.name: 0 for it in self._requests if probe.ad.lookup(it.key) is None}
            probe = table.probe(ClassAd(unasked, probe.ad)) if unasked else probe
            for place, consumption in enumerate(self._consumptions):
                amount = _amount(table.evaluate(consumption, Side.ROW, probe, variant))
                np.copyto(takes[:, place], amount, where=has_policy)
        return np.where(self._listed[parts], takes, 0)


def _amount(column: Column) -> Floats:
    amounts = np.where(column.is_undefined, 0, column.numbers(np.nan))
    return np.where(amounts < 0, np.nan, amounts)


def _fits(takes: Floats, left: Floats) -> Mask:
    """A job that takes nothing would fit for ever."""
    total = takes.sum(axis=1)
    return np.asarray((total > 0) & ~(takes > left + TOLERANCE).any(axis=1))
