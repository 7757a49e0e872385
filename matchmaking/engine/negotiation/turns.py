"""One submitter's turn: its jobs in order, each taking the best slot that it is allowed."""

import math
from collections.abc import Iterator

from matchmaking.classad import BudgetExceeded
from matchmaking.engine.negotiation.accounts import Submitter
from matchmaking.engine.negotiation.judging import Claim
from matchmaking.engine.negotiation.limits import TOLERANCE
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.offers import Allowance, Offer
from matchmaking.engine.negotiation.shapes import Batch, Shape

NOTHING = -math.inf  # not even a slot that weighs nothing


class Turn:
    """`cap` bounds the usage of the submitter's group; None lifts every quota."""

    def __init__(self, market: Market, submitter: Submitter, cap: float | None) -> None:
        self._market, self._submitter, self._cap = market, submitter, cap
        self._allowance = Allowance(submitter)
        self._offers: dict[Shape, Iterator[Offer]] = {}
        self._carvings = market.partitions.carvings
        self.spent = 0.0

    def serve(self, slice_: float, *, preempts_beyond: bool) -> bool:
        """Matches jobs up to the slice. Says whether a larger one might have given more."""
        submitter, unclaimed = self._submitter, 0.0
        for batch in self._market.waiting(submitter):
            while batch.jobs:
                reached = self.spent >= slice_ - TOLERANCE
                if submitter.headroom <= TOLERANCE:
                    return False
                if reached and not preempts_beyond:
                    return True
                if reached:
                    self._allow(NOTHING, math.inf, NOTHING)
                else:
                    self._allow(_rest(slice_, unclaimed), math.inf, _rest(slice_, self.spent))
                offer = self._match(batch)
                if offer is None:
                    break
                unclaimed += offer.weight if offer.claim == Claim.UNCLAIMED else 0
        stopped = self._allowance.refused or self.spent >= slice_ - TOLERANCE
        return stopped and submitter.headroom > TOLERANCE and self._market.has_jobs(submitter)

    def leftovers(self) -> Iterator[Offer]:
        """Matches one job to an unclaimed slot at each step, whatever the submitter's share."""
        for batch in self._market.waiting(self._submitter):
            while batch.jobs and self._submitter.headroom > TOLERANCE:
                self._allow(math.inf, NOTHING, NOTHING)
                offer = self._match(batch)
                if offer is None:
                    break
                yield offer

    def _allow(self, unclaimed: float, by_rank: float, by_priority: float) -> None:
        """Narrows what the slice allows by the ceiling and the quota."""
        group, headroom = self._submitter.group, self._submitter.headroom
        quota = math.inf if self._cap is None else min(self._cap - group.usage, group.room())
        self._allowance.quota = quota
        self._allowance.by_claim = (
            min(unclaimed, headroom, quota),
            min(by_rank, headroom),
            min(by_priority, headroom),
        )

    def _match(self, batch: Batch) -> Offer | None:
        market, shape = self._market, batch.shape
        if market.set_aside.reason(shape.ad) or market.accounts.limits.blocking(shape.needs):
            return None
        if self._carvings != market.partitions.carvings:
            self._offers.clear()
        offers = self._offers.get(shape)
        if offers is None:
            offers = self._offers[shape] = market.offers(shape, self._allowance)
        try:
            offer = next(offers, None)
        except BudgetExceeded as failure:
            market.set_aside.add(shape.ad, failure)
            return None
        if offer:
            market.grant(batch, offer)
            self.spent += offer.weight
            if offer.takes is not None:
                self._offers = {shape: offers}  # the others judged the slot as it was
        self._carvings = market.partitions.carvings
        return offer


def _rest(slice_: float, spent: float) -> float:
    """A turn's first match needs only a slice above nothing."""
    return slice_ - spent if spent > 0 else math.inf
