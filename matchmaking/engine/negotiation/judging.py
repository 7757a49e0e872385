"""What a job and the slots think of one another: the questions, and their answers as columns."""

from collections.abc import Iterator, Sequence
from enum import IntEnum

import numpy as np

from matchmaking.classad import Attribute, Expr, parse
from matchmaking.classad.columns import (
    Codes,
    Column,
    Floats,
    Mask,
    Probe,
    Rows,
    Side,
    Variant,
    filled,
)
from matchmaking.engine.negotiation.slots import Slots
from matchmaking.engine.settings.negotiator import Policy

REQUIREMENTS = Attribute("Requirements", "MY")
# Unscoped, since HTCondor gives an ad with no Rank the value of the other's.
RANK = Attribute("Rank")
WITHIN_LIMITS = Attribute("WithinResourceLimits", "MY")
# A reserved slot's Requirements, less the clause that keeps other jobs off it.
UNRESERVED = parse("MY.ReservedFor =?= undefined ? MY.Requirements : MY.UnreservedRequirements")
EMULATED = Attribute("PlatformIsEmulated", "MY")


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
    yield EMULATED, Side.PROBE
    asked = [WITHIN_LIMITS, policy.pre_job_rank, policy.post_job_rank]
    if slots.preemptable:
        asked += [policy.preemption_requirements, policy.preemption_rank]
    yield from ((expr, Side.ROW) for expr in asked)
    yield from ((policy.strict_priority, side) for side in Side if policy.strict_priority)


class Judgement:
    """One shape against every slot, or against the rows of a variant. May raise BudgetExceeded.

    `consent` is what a slot must say yes to.
    """

    def __init__(
        self,
        policy: Policy,
        slots: Slots,
        probe: Probe,
        variant: Variant | None = None,
        consent: Expr = REQUIREMENTS,
    ) -> None:
        self._consent = consent
        self._policy, self._slots, self.probe, self._variant = policy, slots, probe, variant
        self._size = len(variant.rows if variant else slots)
        self._agreed: Mask | None = None

    def ask(self, expr: Expr, side: Side) -> Column:
        return self._slots.table.evaluate(expr, side, self.probe, self._variant)

    def agreed(self) -> Mask:
        """Where both Requirements hold."""
        if self._agreed is None:
            wanted = self.ask(REQUIREMENTS, Side.PROBE).holds
            if np.count_nonzero(wanted):
                wanted = wanted & self.ask(self._consent, Side.ROW).holds
            self._agreed = filled(wanted, self._size)
        return self._agreed

    def agreed_among(self, lanes: Mask) -> Mask:
        return lanes & self.agreed() if np.count_nonzero(lanes) else lanes

    def slot_ranks(self, otherwise: float = 0) -> Floats:
        return self.ask(RANK, Side.ROW).numbers(otherwise)

    def preferences(self) -> list[Floats]:
        """The three ranks in order of weight, after the preference for running natively."""
        return [
            *self._nativeness(),
            self.ask(self._policy.pre_job_rank, Side.ROW).numbers(-np.inf),
            self.ask(RANK, Side.PROBE).numbers(0),
            self.ask(self._policy.post_job_rank, Side.ROW).numbers(-np.inf),
        ]

    def _nativeness(self) -> list[Floats]:
        """Only for a job that some slot would emulate. It is no reason to evict another job."""
        if not isinstance(self.probe.ad.lookup(EMULATED.key), Expr):
            return []
        slots = self._slots
        emulated = filled(slots.table.evaluate(EMULATED, Side.PROBE, self.probe).holds, len(slots))
        if not np.count_nonzero(emulated):
            return []
        key = -emulated.astype(np.float64) - slots.claimed
        return [key[self._variant.rows] if self._variant else key]

    def victim_ranks(self) -> Floats:
        ranks = self.ask(self._policy.preemption_rank, Side.ROW).numbers(-np.inf)
        return np.where(self._slots.claimed, ranks, 0)

    def claims(self, submitter: int) -> Codes:
        slots = self._slots
        rank, current = self.slot_ranks(np.nan), slots.current_ranks
        allowed = self.ask(self._policy.preemption_requirements, Side.ROW).is_boolean_true
        by_priority = (rank >= current) & (slots.holder_numbers != submitter) & allowed
        claims = np.full(self._size, Claim.IMPOSSIBLE, np.int8)
        claims[by_priority] = Claim.BY_PRIORITY
        claims[rank > current] = Claim.BY_RANK
        claims[~slots.claimed] = Claim.UNCLAIMED
        return claims


def best_of(keys: Sequence[Floats], lanes: Rows, count: int) -> Rows:
    """At least `count` of the lanes, if there are so many: highest keys first, then earliest."""
    keys = [key for key in keys if key.ndim]
    ahead = []
    for key in keys:
        if len(lanes) <= count + 64:
            break
        values = key.take(lanes)
        tied = values == values.max()
        if np.count_nonzero(tied) < count:
            cut = np.partition(values, -count)[-count]
            ahead.append(lanes[values > cut])
            count -= len(ahead[-1])
            tied = values == cut
        lanes = lanes[tied]
    else:
        lanes = lanes[:count]
    lanes = np.concatenate([*ahead, lanes])
    return lanes[np.lexsort([lanes, *(-key.take(lanes) for key in reversed(keys))])]
