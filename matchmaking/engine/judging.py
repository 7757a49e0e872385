"""What a job and the slots think of one another: the questions, and their answers as columns."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np

from matchmaking.classad import Attribute, ClassAd, Expr
from matchmaking.classad.columns import Column, Floats, Mask, Probe, Rows, Side, Variant, filled
from matchmaking.engine.policy import Policy
from matchmaking.engine.shapes import Shape
from matchmaking.engine.slots import Slots

REQUIREMENTS = Attribute("Requirements", "MY")
# Unscoped, since HTCondor gives an ad with no Rank the value of the other's.
RANK = Attribute("Rank")
WITHIN_LIMITS = Attribute("WithinResourceLimits", "MY")


class Claim(IntEnum):
    """How a job would get a slot, best first."""

    UNCLAIMED = 0
    BY_RANK = 1
    BY_PRIORITY = 2
    IMPOSSIBLE = 3


def questions(policy: Policy, slots: Slots) -> Iterator[tuple[Expr, Side]]:
    """Every expression that a Judgement may evaluate."""
    for side in Side:
        yield from ((REQUIREMENTS, side), (RANK, side))
    asked = [WITHIN_LIMITS, policy.pre_job_rank, policy.post_job_rank]
    if slots.preemptable:
        asked += [policy.preemption_requirements, policy.preemption_rank]
    yield from ((expr, Side.ROW) for expr in asked)


def probe_for(shape: Shape, slots: Slots) -> Probe:
    return slots.table.probe(ClassAd({"SubmitterUserPrio": shape.submitter.priority}, shape.ad))


class Judgement:
    """One shape against every slot, or against the rows of a variant. May raise BudgetExceeded."""

    def __init__(
        self, policy: Policy, slots: Slots, probe: Probe, variant: Variant | None = None
    ) -> None:
        self._policy, self._slots, self._probe, self._variant = policy, slots, probe, variant
        self._size = len(variant.rows if variant else slots)

    def ask(self, expr: Expr, side: Side) -> Column:
        return self._slots.table.evaluate(expr, side, self._probe, self._variant)

    def agreed(self) -> Mask:
        """Where both Requirements hold."""
        wanted = self.ask(REQUIREMENTS, Side.PROBE).holds
        if np.count_nonzero(wanted):
            wanted = wanted & self.ask(REQUIREMENTS, Side.ROW).holds
        return filled(wanted, self._size)

    def slot_ranks(self, lanes: Rows, otherwise: float = 0) -> Floats:
        return self._numbers(RANK, Side.ROW, lanes, otherwise)

    def preferences(self, lanes: Rows) -> list[Floats]:
        """The three ranks in order of weight, negated so that the best sorts first."""
        return [
            -self._numbers(self._policy.pre_job_rank, Side.ROW, lanes, -np.inf),
            -self._numbers(RANK, Side.PROBE, lanes, 0),
            -self._numbers(self._policy.post_job_rank, Side.ROW, lanes, -np.inf),
        ]

    def victim_order(self, rows: Rows) -> Floats:
        ranks = self._numbers(self._policy.preemption_rank, Side.ROW, rows, -np.inf)
        return np.where(self._slots.claimed[rows], -ranks, 0)

    def claims(self, rows: Rows, submitter: int) -> Rows:
        slots = self._slots
        rank, current = self.slot_ranks(rows, np.nan), slots.current_ranks[rows]
        allowed = (
            self.ask(self._policy.preemption_requirements, Side.ROW).take(rows).is_boolean_true
        )
        by_priority = allowed & (rank >= current) & (slots.holder_numbers[rows] != submitter)
        return np.select(
            [~slots.claimed[rows], rank > current, by_priority],
            [Claim.UNCLAIMED, Claim.BY_RANK, Claim.BY_PRIORITY],
            Claim.IMPOSSIBLE,
        )

    def _numbers(self, expr: Expr, side: Side, lanes: Rows, otherwise: float) -> Floats:
        return filled(self.ask(expr, side).numbers(otherwise), self._size).take(lanes)


def best_of(keys: Sequence[Floats], lanes: Rows, count: int) -> Rows:
    """The first few of the lanes, at least `count`, in the order of the keys and then their own."""
    ahead = []
    for key in keys:
        if len(lanes) <= count + 64:
            break
        values = key[lanes]
        cut = np.partition(values, count - 1)[count - 1]
        ahead.append(lanes[values < cut])
        count -= len(ahead[-1])
        lanes = lanes[values == cut]
    else:
        lanes = lanes[:count]
    lanes = np.concatenate([*ahead, lanes])
    return lanes[np.lexsort([lanes, *(key[lanes] for key in reversed(keys))])]
