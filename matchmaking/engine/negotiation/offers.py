"""What a slot offers a job, and what a submitter may still accept."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, repeat, tee
from operator import neg
from typing import NamedTuple, TypeAlias

import numpy as np

from matchmaking.classad.columns import Codes, Floats, Mask, Rows
from matchmaking.engine.negotiation.accounts import Submitter
from matchmaking.engine.negotiation.judging import Claim, Judgement, best_of
from matchmaking.engine.negotiation.limits import TOLERANCE
from matchmaking.engine.negotiation.slots import Slots

FIRST_SHORTLIST = 16
PREFERENCES, ORDER_LENGTH = 4, 6

Order: TypeAlias = tuple[float, ...]
Place: TypeAlias = tuple[Order, int]  # how an offer sorts, and its slot


class Offer(NamedTuple):
    """The best sorts first. `order` is the four preferences, the claim and the preemption rank.

    The ranks are negated. `suited` and `rivals` decide nothing: they explain the match.
    """

    order: Order
    slot: int
    claim: int
    weight: float
    slot_rank: float
    takes: Mapping[str, float] | None
    suited: int  # the slots on offer to the shape when they were ranked
    rivals: tuple[Place, ...]  # the best other slot among the whole ones, the carved ones, or each


def orders(
    preferences: Sequence[Floats], lanes: Rows | slice, claims: Sequence[Floats] = ()
) -> Iterator[Order]:
    """Each lane's `Offer.order`, from keys in which the best is highest."""
    columns = [map(neg, listed(key, lanes)) for key in (*preferences, *claims)]
    before = [repeat(0)] * (PREFERENCES - len(preferences))
    after = [repeat(0)] * (ORDER_LENGTH - PREFERENCES - len(claims))
    return zip(*before, *columns, *after, strict=False)


def best_first(one: Iterator[Offer], other: Iterator[Offer]) -> Iterator[Offer]:
    """Merges two sorted runs of offers. Each offer learns what the other run had against it."""
    ahead, behind = next(one, None), next(other, None)
    while ahead and behind:
        if behind < ahead:
            ahead, behind, one, other = behind, ahead, other, one
        rivals = (*ahead.rivals, (behind.order, behind.slot))
        yield ahead._replace(suited=ahead.suited + behind.suited, rivals=rivals)
        ahead = next(one, None)
    if last := ahead or behind:
        yield last
        yield from one if ahead else other


def listed(numbers: Floats, lanes: Rows | slice) -> Iterable[float]:
    return numbers[lanes].tolist() if numbers.ndim else repeat(numbers.item())


@dataclass(slots=True)
class Allowance:
    """The most that a submitter's next match may weigh. During a turn it only shrinks."""

    submitter: Submitter
    by_claim: tuple[float, float, float] = (math.inf, math.inf, math.inf)  # indexed by Claim
    quota: float = math.inf  # for preempting by priority outside the submitter's group
    refused: bool = False  # whether any candidate was too heavy

    def admits(self, claim: int, weight: float, holder_group: int) -> bool:
        most = self.by_claim[claim]
        if claim == Claim.BY_PRIORITY and holder_group != self.submitter.group.number:
            most = min(most, self.quota)
        admitted = weight <= most + TOLERANCE
        self.refused |= not admitted
        return admitted

    def unclaimed_among(self, candidates: Mask, weights: Floats) -> Rows:
        """The lanes of the candidates that it admits."""
        return self._within(candidates, weights, self.by_claim[Claim.UNCLAIMED])

    def among(self, candidates: Mask, weights: Floats, claims: Codes, holder_groups: Rows) -> Rows:
        most = np.array(self.by_claim).take(claims, mode="clip")
        if self.quota < math.inf:
            foreign = (claims == Claim.BY_PRIORITY) & (holder_groups != self.submitter.group.number)
            most = np.where(foreign, np.minimum(most, self.quota), most)
        return self._within(candidates, weights, most)

    def _within(self, candidates: Mask, weights: Floats, most: Floats | float) -> Rows:
        admitted = (candidates & (weights <= most + TOLERANCE)).nonzero()[0]
        self.refused |= bool(len(admitted) < np.count_nonzero(candidates))
        return admitted


class WholeSlots:
    """A shape's candidates among the slots that go to one job, whole."""

    def __init__(self, slots: Slots, judgement: Judgement, submitter: Submitter) -> None:
        self._slots = slots
        self._judgement = judgement
        self._suiting = judgement.agreed_among(slots.open & slots.whole)
        self._claims: Codes | None = None  # None if there is nobody to preempt
        if slots.preemptable and np.count_nonzero(self._suiting):
            self._claims = judgement.claims(submitter.number)
            self._suiting = self._suiting & (self._claims != Claim.IMPOSSIBLE)

    def offers(self, allowance: Allowance) -> Iterator[Offer]:
        """Best first. Only a few are sorted at a time, since most turns take only a few."""
        count = FIRST_SHORTLIST
        while len(rows := self._admitted(allowance)):
            yield from self._shortlist(rows, count)
            count *= 4

    def _admitted(self, allowance: Allowance) -> Rows:
        slots = self._slots
        candidates = self._suiting & slots.open
        if not np.count_nonzero(candidates):
            return candidates.nonzero()[0]
        if self._claims is None:
            return allowance.unclaimed_among(candidates, slots.weights)
        return allowance.among(candidates, slots.weights, self._claims, slots.holder_groups)

    def _shortlist(self, admitted: Rows, count: int) -> Iterator[Offer]:
        preferences, claims, of_claims = self._judgement.preferences(), self._claims, []
        if claims is not None and np.count_nonzero(claims.take(admitted)):
            of_claims = [-claims.astype(np.float64), self._judgement.victim_ranks()]
        rows = best_of(preferences + of_claims, admitted, count + 1)
        own, following = tee(orders(preferences, rows, of_claims))
        slots = rows.tolist()
        rivals = zip(islice(zip(following, slots, strict=False), 1, None))
        return map(
            Offer,
            own,
            slots,
            repeat(Claim.UNCLAIMED) if claims is None else claims.take(rows).tolist(),
            listed(self._slots.weights, rows),
            listed(self._judgement.slot_ranks(), rows),
            repeat(None),
            repeat(len(admitted)),
            # Where more are to come, the last of these is listed only as a rival.
            chain(rivals, [()]) if len(rows) == len(admitted) else rivals,
        )
