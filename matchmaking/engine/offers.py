"""What a slot offers a job, and what a submitter may still accept."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matchmaking.classad.columns import Floats, Mask, Rows
from matchmaking.engine.accounts import Submitter
from matchmaking.engine.judging import Claim, Judgement, best_of
from matchmaking.engine.limits import TOLERANCE
from matchmaking.engine.slots import Slots

FIRST_SHORTLIST = 16


class Offer(NamedTuple):
    """The best sorts first. `order` is the three ranks, the claim and the preemption rank."""

    order: tuple[float, ...]
    slot: int
    claim: int
    weight: float
    slot_rank: float
    takes: Mapping[str, float] | None = None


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

    def admits_each(self, claims: Rows, weights: Floats, holder_groups: Rows) -> Mask:
        most = np.take(self.by_claim, claims)
        if self.quota < math.inf:
            foreign = (claims == Claim.BY_PRIORITY) & (holder_groups != self.submitter.group.number)
            most = np.where(foreign, np.minimum(most, self.quota), most)
        admitted: Mask = weights <= most + TOLERANCE
        self.refused |= not admitted.all()
        return admitted


class WholeSlots:
    """A shape's candidates among the slots that go to one job, whole."""

    def __init__(self, slots: Slots, judgement: Judgement, submitter: Submitter) -> None:
        self._slots = slots
        self._judgement = judgement
        whole = slots.open & ~slots.partitionable
        rows = np.flatnonzero(whole & judgement.agreed() if whole.any() else whole)
        claims = np.zeros(len(rows), np.intp)
        if slots.preemptable and len(rows):
            claims = judgement.claims(rows, submitter.number)
            possible = claims != Claim.IMPOSSIBLE
            rows, claims = rows[possible], claims[possible]
        self._rows, self._claims = rows, claims

    def offers(self, allowance: Allowance) -> Iterator[Offer]:
        """Best first. Only a few are sorted at a time, since most turns take only a few."""
        slots, count = self._slots, FIRST_SHORTLIST
        while len(self._rows):
            still_open = slots.open[self._rows]
            rows, claims = self._rows, self._claims = (
                self._rows[still_open],
                self._claims[still_open],
            )
            admitted = allowance.admits_each(claims, slots.weights[rows], slots.holder_groups[rows])
            if not np.count_nonzero(admitted):
                return
            yield from self._shortlist(rows[admitted], claims[admitted], count)
            count *= 4

    def _shortlist(self, rows: Rows, claims: Rows, count: int) -> Iterator[Offer]:
        keys = self._judgement.preferences(rows)
        if np.count_nonzero(claims):
            keys += [claims.astype(np.float64), self._judgement.victim_order(rows)]
        best = best_of(keys, np.arange(len(rows)), count)
        columns = [key[best].tolist() for key in keys]
        columns += [[0] * len(best)] * (5 - len(keys))
        rows = rows[best]
        return map(
            Offer,
            zip(*columns, strict=True),
            rows.tolist(),
            claims[best].tolist(),
            self._slots.weights[rows].tolist(),
            self._judgement.slot_ranks(rows).tolist(),
        )
