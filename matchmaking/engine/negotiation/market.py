"""The state of a cycle: who waits, what is on offer, and the matches made so far."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from matchmaking.classad import ClassAd
from matchmaking.classad.columns import Rows
from matchmaking.engine.negotiation.accounts import Submitter
from matchmaking.engine.negotiation.carving import Carving
from matchmaking.engine.negotiation.judging import Claim, Judgement, questions
from matchmaking.engine.negotiation.offers import Allowance, Offer, WholeSlots, best_first
from matchmaking.engine.negotiation.partitions import Partitions
from matchmaking.engine.negotiation.plan import Match, Preemption
from matchmaking.engine.negotiation.set_aside import SetAside
from matchmaking.engine.negotiation.shapes import Batch, Shape, Shapes
from matchmaking.engine.negotiation.slots import Slots
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy

_PREEMPTIONS: dict[int, Preemption] = {
    Claim.BY_RANK: Preemption.RANK,
    Claim.BY_PRIORITY: Preemption.PRIORITY,
}


class Market:
    def __init__(
        self, snapshot: Snapshot, policy: Policy, now: float, guessed: frozenset[str]
    ) -> None:
        self.policy = policy
        self.slots = Slots(snapshot, policy, now)
        self.accounts = self.slots.accounts
        self.partitions = Partitions(self.slots, policy)
        asked = [*questions(policy, self.slots), *self.partitions.questions()]
        self.set_aside = SetAside()
        self.queues = Shapes(self.slots, asked, guessed, self.set_aside, now).queues(snapshot.jobs)
        self.matches: list[Match] = []
        self.granted: list[Offer] = []
        self.open_at_first = self.slots.open.copy()
        self.smallest_weight = self._smallest_weight()
        self._standings = {
            it: ClassAd(self.accounts.attributes(it, "submitter")) for it in self.queues
        }
        self._judgements: dict[Shape, Judgement] = {}
        self._whole_slots: dict[Shape, WholeSlots] = {}

    def _smallest_weight(self) -> float:
        """A partitionable slot with no consumption policy can be had one core at a time."""
        weights = self.slots.weights.copy()
        weights[self.partitions.rows[~self.partitions.has_policy]] = 1
        return float(weights.min(initial=math.inf))

    @cached_property
    def reserved_parts(self) -> Rows:
        """The partitionable slots that are being kept for a big job."""
        rows = self.partitions.rows
        return np.flatnonzero(self.slots.table.has("ReservedFor")[rows]) if len(rows) else rows

    def waiting(self, submitter: Submitter) -> Iterator[Batch]:
        return (batch for batch in self.queues.get(submitter, ()) if batch.jobs)

    def has_jobs(self, submitter: Submitter) -> bool:
        return any(self.waiting(submitter))

    def judgement(self, shape: Shape) -> Judgement:
        if shape not in self._judgements:
            probe = self.slots.table.probe(self._standings[shape.submitter].over(shape.ad))
            self._judgements[shape] = Judgement(self.policy, self.slots, probe)
        return self._judgements[shape]

    def offers(self, shape: Shape, allowance: Allowance) -> Iterator[Offer]:
        """The shape's candidates, best first, each still admissible when it is yielded."""
        if shape not in self._whole_slots:
            self._whole_slots[shape] = WholeSlots(
                self.slots, self.judgement(shape), shape.submitter
            )
        offers = self._whole_slots[shape].offers(allowance)
        if len(self.partitions.rows):
            carved = Carving(self.partitions, self.judgement(shape).probe, allowance).offers()
            offers = best_first(offers, carved)
        is_open, groups = self.slots.open.item, self.slots.holder_groups.item
        for offer in offers:
            if is_open(offer.slot) and allowance.admits(
                offer.claim, offer.weight, groups(offer.slot)
            ):
                yield offer

    def grant(self, batch: Batch, offer: Offer) -> None:
        """Gives the slot to the batch's first job."""
        submitter = batch.shape.submitter
        if offer.takes is None:
            self.slots.open[offer.slot] = False
        else:
            self.partitions.carve(offer.slot, offer.takes)
        preempts = _PREEMPTIONS.get(offer.claim)
        if preempts:
            self.slots.holders[offer.slot].charge(-offer.weight)
        submitter.charge(offer.weight)
        self.accounts.limits.take(batch.shape.needs)
        job = batch.jobs.popleft()
        self.granted.append(offer)
        self.matches.append(
            Match(
                job,
                offer.slot,
                submitter.name,
                offer.weight,
                offer.slot_rank,
                offer.takes,
                preempts,
            )
        )
