"""One negotiation cycle: a snapshot in, a plan out. See docs/reference/negotiation.md."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from matchmaking.classad.columns import EVERY_NAME
from matchmaking.engine.garbage import gc_paused
from matchmaking.engine.negotiation.accounts import Submitter
from matchmaking.engine.negotiation.groups import Group
from matchmaking.engine.negotiation.levels import each_level
from matchmaking.engine.negotiation.limits import TOLERANCE
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.plan import Plan
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.negotiation.turns import Turn
from matchmaking.engine.negotiation.waiting import explain_waiting
from matchmaking.engine.settings.negotiator import Policy

GROUP_ROUNDS = 3
MOST_GUESSES = 3


@gc_paused()
def negotiate(snapshot: Snapshot, policy: Policy, now: float, *, explains: bool = True) -> Plan:
    """What eval() reads of a job is known only afterwards, so such a cycle is run again."""
    guessed: frozenset[str] = frozenset()
    for _ in range(MOST_GUESSES):
        market = Market(snapshot, policy, now, guessed)
        plan = _cycle(market, now, explains)
        if EVERY_NAME in guessed or market.slots.table.glimpsed <= guessed:
            return plan
        guessed |= market.slots.table.glimpsed
    return _cycle(Market(snapshot, policy, now, frozenset([EVERY_NAME])), now, explains)


def _cycle(market: Market, now: float, explains: bool) -> Plan:
    serve_everyone(market, now)
    return Plan(market.matches, explain_waiting(market) if explains else [], market.granted)


def serve_everyone(market: Market, now: float) -> None:
    """Makes the cycle's matches, which the market then holds."""
    policy, submitters = market.policy, list(market.accounts.submitters.values())
    if policy.strict_priority:
        for _ in each_level(market, policy.strict_priority, now):
            _serve(market, submitters)
    elif policy.considers_preemption:
        _serve(market, submitters)
    else:
        _serve(market, list(filter(market.has_jobs, submitters)))


def _serve(market: Market, submitters: Sequence[Submitter]) -> None:
    if market.policy.groups:
        _serve_groups(market, submitters)
    else:
        Pie(market, market.accounts.total, cap=None).share_among(submitters)
    if (market.slots.open & ~market.slots.claimed).any():
        _fill_leftovers(market, submitters)


@dataclass(frozen=True)
class Pie:
    """Slot weight to be shared by priority: the whole pool's, or one group's."""

    market: Market
    total: float
    cap: float | None

    def share_among(self, submitters: Sequence[Submitter]) -> None:
        if self.market.policy.strict_priority:
            # A level's submitters first divide what the others have left, or one could take it all.
            held = sum(it.usage for it in submitters if not self.market.has_jobs(it))
            rivals = list(filter(self.market.has_jobs, submitters))
            replace(self, total=self.total - held)._share(rivals)
            if not any(map(self.market.has_jobs, rivals)):
                return
        self._share(submitters)

    def _share(self, submitters: Sequence[Submitter]) -> None:
        """Each spin passes what some did not use to those who want more."""
        ordered = sorted(submitters, key=lambda it: (it.priority, it.usage, it.name))
        self._spin([it for it in ordered if it.usage < it.floor], first=True, up_to_floors=True)
        first = True
        while ordered and self.market.slots.open.any():
            staying, eaten = self._spin(ordered, first=first)
            if eaten <= TOLERANCE and len(staying) == len(ordered):
                return
            ordered, first = staying, False

    def _spin(
        self, submitters: Sequence[Submitter], *, first: bool, up_to_floors: bool = False
    ) -> tuple[list[Submitter], float]:
        """Serves each in turn. Gives those who stay in, and the weight that was matched."""
        market = self.market
        worst = max((it.priority for it in submitters), default=1)
        normal = sum(worst / it.priority for it in submitters)

        def slice_of(submitter: Submitter) -> float:
            due = worst / (submitter.priority * normal) * self.total
            return max(0, (min(due, submitter.floor) if up_to_floors else due) - submitter.usage)

        pie, eaten = sum(map(slice_of, submitters)), 0.0
        staying = []
        for submitter in submitters:
            if submitter.headroom <= TOLERANCE or not market.has_jobs(submitter):
                continue
            slice_ = min(slice_of(submitter), pie - eaten)
            if not first and slice_ < market.smallest_weight - TOLERANCE:
                staying.append(submitter)
                continue
            turn = Turn(market, submitter, self.cap)
            if turn.serve(slice_, preempts_beyond=first and market.slots.preemptable):
                staying.append(submitter)
            eaten += turn.spent
        return staying, eaten


def _serve_groups(market: Market, submitters: Sequence[Submitter]) -> None:
    groups = market.accounts.groups
    members: dict[Group, list[Submitter]] = {group: [] for group in groups}
    for submitter in submitters:
        members[submitter.group].append(submitter)
    for group in groups:
        batches = (batch for member in members[group] for batch in market.waiting(member))
        group.demand = group.usage + sum(it.shape.cores * len(it.jobs) for it in batches)
    regrouped = [it for it in submitters if it.group.rule.regroups]

    for _ in range(GROUP_ROUNDS):
        groups.allocate()
        for group in groups.most_starved_first():
            if group is groups.root and regrouped:
                Pie(market, market.accounts.total, cap=None).share_among(members[group] + regrouped)
            elif group.allocation > TOLERANCE:
                _pie_of(market, group).share_among(members[group])
        unused = [group for group in groups if group.usage < group.allocation - TOLERANCE]
        if not unused:
            return
        for group in unused:
            group.demand = group.usage


def _pie_of(market: Market, group: Group) -> Pie:
    due = min(max(group.allocation, group.quota), group.usage + max(0, group.room()))
    whole = math.floor(due + TOLERANCE)
    return Pie(market, whole, cap=whole)


def _fill_leftovers(market: Market, submitters: Sequence[Submitter]) -> None:
    """Slices under one slot leave slots idle. Each goes to whoever has least for their priority."""

    def place(submitter: Submitter) -> tuple[float, float, str]:
        return (submitter.usage + 1) * submitter.priority, submitter.priority, submitter.name

    # What is left of a partitionable slot may suit a job that the whole did not.
    carvings = None
    while carvings != market.partitions.carvings:
        carvings = market.partitions.carvings
        line = [
            (
                place(it),
                Turn(market, it, None if it.group.rule.regroups else math.inf).leftovers(),
                it,
            )
            for it in submitters
        ]
        heapq.heapify(line)
        while line:
            _, matches, submitter = heapq.heappop(line)
            if next(matches, None):
                heapq.heappush(line, (place(submitter), matches, submitter))
