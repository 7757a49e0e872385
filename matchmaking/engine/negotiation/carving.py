"""A shape's offers from the partitionable slots.

Every match changes its slot, and so perhaps its Requirements, ranks and weight. Judging it again
alone would be slow. Instead a *ladder* is judged in one go: the best few slots as they would be
after one, two, three ... jobs of the shape.
"""

import heapq
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import tee
from typing import NamedTuple, TypeAlias

import numpy as np

from matchmaking.classad.columns import Floats, Probe, Rows, spread
from matchmaking.engine.negotiation.judging import Claim, best_of
from matchmaking.engine.negotiation.offers import (
    FIRST_SHORTLIST,
    Allowance,
    Offer,
    Order,
    listed,
    orders,
)
from matchmaking.engine.negotiation.partitions import Partitions

MOST_RUNGS = 64
_UNCLAIMED = Claim.UNCLAIMED  # quicker than asking the class for each offer

# An offer before its rivals are known: order, slot, weight, the slot's rank, and what is taken.
_Bid: TypeAlias = tuple[Order, int, float, float, Mapping[str, float]]


class _States:
    """Some states of slots, judged for one shape. A lane is one of them."""

    def __init__(self, partitions: Partitions, probe: Probe, parts: Rows, left: Floats) -> None:
        self._partitions = partitions
        self.parts, self.left = parts, left
        self.takes, self.weights, _, self.usable, judgement = partitions.judge(probe, parts, left)
        if np.count_nonzero(self.usable):
            self.keys, self._slot_ranks = judgement.preferences(), judgement.slot_ranks()

    def bids(self, lanes: Rows | slice) -> Iterator[_Bid]:
        rows = self._partitions.rows[self.parts[lanes]].tolist()
        takes = zip(*self.takes[:, lanes].tolist(), strict=True)
        return zip(
            orders(self.keys, lanes),
            rows,
            listed(self.weights, lanes),
            listed(self._slot_ranks, lanes),
            map(self._partitions.named, rows, takes),
            strict=False,
        )


class _Ladder(NamedTuple):
    states: _States
    starts: list[int]  # each slot's first lane, and then the end
    usable: list[bool]
    steady: list[bool]  # whether the job takes what the next rung assumes


class _Climb(NamedTuple):
    """A slot's next bid, and those that follow if it is taken."""

    bid: _Bid
    further: Iterator[_Bid]
    next_fresh: _Bid | None  # for a slot's first bid: the first bid of the next slot, if any


class Carving:
    """Stale once a job of another shape has been carved out of any slot."""

    def __init__(self, partitions: Partitions, probe: Probe, allowance: Allowance) -> None:
        self._partitions, self._probe, self._allowance = partitions, probe, allowance
        self._suited = 0

    def offers(self) -> Iterator[Offer]:
        """Best first. A slot whose offer is turned down makes no other."""
        fresh = self._fresh_climbs()
        heap = [first] if (first := next(fresh, None)) else []
        while heap:
            (order, slot, weight, slot_rank, takes), further, next_fresh = heapq.heappop(heap)
            rival = next_fresh
            if heap and (rival is None or heap[0].bid < rival):
                rival = heap[0].bid
            carvings = self._partitions.carvings
            rivals = (rival[:2],) if rival else ()
            yield Offer(order, slot, _UNCLAIMED, weight, slot_rank, takes, self._suited, rivals)
            if self._partitions.carvings > carvings and (bid := next(further, None)):
                heapq.heappush(heap, _Climb(bid, further, None))
            if next_fresh and (following := next(fresh, None)):
                heapq.heappush(heap, following)

    def _fresh_climbs(self) -> Iterator[_Climb]:
        parts = self._partitions.open_parts()
        if not len(parts) or self._allowance.by_claim[Claim.UNCLAIMED] < 0:
            return
        now = _States(
            self._partitions, self._probe, parts, self._partitions.left.take(parts, axis=1)
        )
        waiting, count = now.usable.copy(), FIRST_SHORTLIST
        while len(lanes := self._allowance.unclaimed_among(waiting, now.weights)):
            self._suited = self._suited or len(lanes)
            ranked = best_of(now.keys, lanes, count + 1)[: count + 1]
            best = ranked[:count]
            waiting[best] = False
            ladder = cache(partial(self._ladder, now, best))
            bids, following = tee(now.bids(ranked))
            next(following)
            for place, part in enumerate(parts[best].tolist()):
                yield _Climb(next(bids), self._rungs(part, ladder, place), next(following, None))
            count *= 4

    def _ladder(self, below: _States, lanes: Rows) -> _Ladder:
        """The states that follow these, up to the first that has no room."""
        left, takes = below.left[:, lanes], below.takes[:, lanes]
        fits = np.divide(left, takes, out=np.full(left.shape, np.inf), where=takes > 0).min(axis=0)
        heights = fits.clip(1, MOST_RUNGS).astype(np.intp)
        which, rungs = spread(heights)
        left, takes = left.take(which, axis=1), takes.take(which, axis=1)
        parts = below.parts[lanes][which]
        states = _States(self._partitions, self._probe, parts, left - takes * (rungs + 1))
        steady = (states.takes == takes).all(axis=0)
        starts = [0, *heights.cumsum().tolist()]
        return _Ladder(states, starts, states.usable.tolist(), steady.tolist())

    def _rungs(self, part: int, first_ladder: Callable[[], _Ladder], place: int) -> Iterator[_Bid]:
        if not self._partitions.has_room.item(part):
            return
        ladder = first_ladder()
        while ladder.usable[start := ladder.starts[place]]:
            end = ladder.starts[place + 1]
            bids = ladder.states.bids(slice(start, end))
            for lane in range(start, end):
                if not ladder.usable[lane]:
                    return
                yield next(bids)
                if not ladder.steady[lane]:
                    break
            ladder, place = self._ladder(ladder.states, np.array([lane])), 0
