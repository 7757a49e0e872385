"""The job, the slots, and what each step of the funnel leaves of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from matchmaking.classad import ClassAd
from matchmaking.classad.columns import Mask, Sheet
from matchmaking.engine.explain.report import Step
from matchmaking.engine.machines.maintenance import overrun
from matchmaking.engine.negotiation.judging import Claim, Judgement
from matchmaking.engine.negotiation.limits import TOLERANCE
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.shapes import Shape
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.negotiation.suitability import Suitability


class Trial:
    """One version of the job against the slots. May raise BudgetExceeded."""

    def __init__(self, market: Market, shape: Shape, job: ClassAd) -> None:
        self._market, self._shape = market, shape
        standing = market.accounts.attributes(shape.submitter, "submitter")
        self.probe = market.slots.table.probe(ClassAd(standing, job))
        self._judgement = Judgement(market.policy, market.slots, self.probe)
        partitions = market.partitions
        self.now = self.at_best = Suitability(market, self._judgement, partitions.left)
        if not np.array_equal(partitions.left, partitions.empty, equal_nan=True):
            # A policy may take a job on a half-full machine that it would refuse on an empty one.
            as_it_is = (self.now.willing & market.slots.open)[partitions.rows]
            left = np.where(as_it_is, partitions.left, partitions.empty)
            self.at_best = Suitability(market, self._judgement, left)

    @cached_property
    def accepting(self) -> Mask:
        """Both sides would agree if no maintenance were due."""
        return self.at_best.willing | overrun(self._market, self.at_best)

    @cached_property
    def suiting(self) -> Mask:
        return self.at_best.willing & ~self._market.slots.closed

    @cached_property
    def within_reach(self) -> Mask:
        """Free, or held by a job that the policy would preempt for this one."""
        slots = self._market.slots
        reached = self.now.willing & slots.open
        if (reached & slots.claimed).any():
            reached &= self._judgement.claims(self._shape.submitter.number) != Claim.IMPOSSIBLE
        return reached

    @cached_property
    def unreserved(self) -> Mask:
        parts, partitions = self._market.reserved_parts, self._market.partitions
        left = self.within_reach.copy()
        if len(parts):
            verdicts = partitions.judge(self.probe, parts, partitions.left.take(parts, axis=1))
            left[partitions.rows[parts]] &= verdicts.usable
        return left

    @cached_property
    def allowed(self) -> Mask:
        """A quota is not held against a preemption, which may leave the group's usage as it is."""
        submitter, market = self._shape.submitter, self._market
        if submitter.headroom <= TOLERANCE or market.accounts.limits.blocking(self._shape.needs):
            return np.zeros(len(market.slots), np.bool_)
        weights = self.now.weights - TOLERANCE
        room = np.inf if submitter.group.rule.regroups else submitter.group.room()
        in_quota = (weights <= room) | market.slots.claimed
        return np.asarray(self.unreserved & (weights <= submitter.headroom) & in_quota)

    @property
    def free(self) -> Mask:
        return self.unreserved & ~self._market.slots.claimed


@dataclass(frozen=True)
class Case:
    snapshot: Snapshot
    market: Market
    shape: Shape
    now: float
    is_out_of_time: Callable[[], bool]

    @property
    def job(self) -> ClassAd:
        return self.shape.ad

    @property
    def sheet(self) -> Sheet:
        return self.market.slots.sheet

    @cached_property
    def trial(self) -> Trial:
        return Trial(self.market, self.shape, self.job)

    def funnel(self) -> list[Step]:
        trial, slots = self.trial, self.market.slots
        free = "are free, or may be preempted for it" if slots.preemptable else "are free now"
        steps: list[Step] = []
        for key, label, left, is_always_shown in (
            ("all", "slots in the pool", np.ones(len(slots), np.bool_), True),
            ("requirements", "meet its Requirements", trial.at_best.wanted, True),
            ("requests", "are big enough for its requests", trial.at_best.fitting, True),
            ("start", "accept it by their START", trial.accepting, True),
            (
                "maintenance",
                "have no maintenance before it would end",
                trial.at_best.willing,
                False,
            ),
            ("open", "are not draining, resting or absent", trial.suiting, False),
            ("free", free, trial.within_reach, True),
            ("unreserved", "are not reserved for a bigger job", trial.unreserved, False),
            ("allowed", "are within its quota, ceiling and limits", trial.allowed, False),
        ):
            remaining = count(left)
            lost = steps[-1].slots - remaining if steps else 0
            if lost or is_always_shown:
                steps.append(Step(key, label, remaining, lost))
        return steps


def count(slots: Mask) -> int:
    return int(np.count_nonzero(slots))
