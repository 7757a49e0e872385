"""Which big jobs get resources set aside, so that a stream of small ones cannot starve them."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from matchmaking.classad import BudgetExceeded, ClassAd, Expr, as_number, evaluate
from matchmaking.classad.columns import Mask, Sheet, Side, Table, filled
from matchmaking.engine.negotiation.judging import REQUIREMENTS
from matchmaking.engine.negotiation.levels import as_level
from matchmaking.engine.negotiation.plan import BLOCKED, Cause, Plan
from matchmaking.engine.negotiation.slots import at_full_size
from matchmaking.engine.negotiation.snapshot import Snapshot

# Of each submitter's submissions, and of the emptiest slots that suit a job.
MOST_TRIED = 20


class Wish(NamedTuple):
    job: int
    slot: int
    submitter: str
    amounts: Mapping[str, int]


def reservations_due(
    snapshot: Snapshot,
    plan: Plan,
    level: Expr | None,
    served: Collection[str],
    reserved_slots: Collection[int],
    blocked_since: float,
    now: float,
) -> list[Wish]:
    """At most one for each submitter who is under their share and is not among `served`.

    Under strict priority `level` gives each job's, and no slot is kept from a higher one.
    """
    jobs = snapshot.jobs
    blocked = _waiting(plan, [Cause.BUSY, Cause.RESERVED])
    overdue = (at for at in blocked if _number(jobs[at], "EnteredCurrentStatus") <= blocked_since)
    candidates = _leaders(snapshot, overdue)
    if candidates.keys() <= set(served):
        return []
    scattered = _Scattered(snapshot, reserved_slots, now)
    levels = {}
    if level:
        rivals = _leaders(snapshot, _waiting(plan, BLOCKED))
        for at in {at for each in (rivals, candidates) for ats in each.values() for at in ats}:
            levels[at] = as_level(evaluate(level, jobs[at], jobs[at], now=now))

    def wishes_of(name: str) -> Iterator[Wish]:
        for job in candidates.get(name, ()):
            higher = [at for at, each in levels.items() if each > levels[job]]
            if best := scattered.best_for(job, higher):
                yield Wish(job, best[0], name, best[1])

    wishes = []
    for name in _under_their_share(snapshot) if scattered.slots else ():
        if name not in served and (wish := next(wishes_of(name), None)):
            wishes.append(wish)
            scattered.take(wish.slot)
    return wishes


class _Scattered:
    """The partitionable slots that have a free core, emptiest first."""

    def __init__(self, snapshot: Snapshot, reserved: Collection[int], now: float) -> None:
        self._snapshot, self._now = snapshot, now
        taken, slots = {*reserved, *snapshot.closed}, snapshot.slots
        parts = (at for at, slot in enumerate(slots) if "PartitionableSlot" in slot)
        free = {at: _number(slots[at], "Cpus") for at in parts if at not in taken}
        self.slots = sorted(filter(free.get, free), key=lambda at: -free[at])
        self._emptied = [at_full_size(slots[at]) for at in self.slots]
        self._table = Table(Sheet(self._emptied), now)
        self._open = np.ones(len(self.slots), np.bool_)
        self._suiting = cache(self._judge)

    def take(self, slot: int) -> None:
        self._open[self.slots.index(slot)] = False

    def best_for(self, job: int, rivals: Iterable[int]) -> tuple[int, dict[str, int]] | None:
        """The slot on which the job needs the fewest cores and lacks least, and what it needs."""
        possible = self._open & self._suiting(job)
        for rival in rivals:
            possible &= ~self._suiting(rival)
        options = []
        for place in np.flatnonzero(possible)[:MOST_TRIED].tolist():
            at, amounts = self.slots[place], self._needs(job, self._emptied[place])
            slot = self._snapshot.slots[at]
            lacking = sum(max(0, 1 - _number(slot, name) / n) for name, n in amounts.items())
            if lacking:
                options.append((amounts["Cpus"], lacking, at, amounts))
        return min(options)[2:] if options else None

    def _judge(self, job: int) -> Mask:
        """Which of them would take the job if they were empty."""
        probe, count = self._table.probe(self._snapshot.jobs[job]), len(self.slots)
        try:
            wants, takes = (self._table.evaluate(REQUIREMENTS, side, probe).holds for side in Side)
        except BudgetExceeded:
            return np.zeros(count, np.bool_)
        return filled(wants, count) & filled(takes, count)

    def _needs(self, job: int, slot: ClassAd) -> dict[str, int]:
        ad, names = self._snapshot.jobs[job], slot.text("MachineResources").split()
        asked = {k: as_number(ad.evaluate(f"Request{k}", slot, now=self._now)) for k in names}
        return {"Cpus": 1} | {k: math.ceil(n) for k, n in asked.items() if n and 0 < n < math.inf}


def _waiting(plan: Plan, causes: Collection[Cause]) -> list[int]:
    return [job for each in plan.waiting if each.cause in causes for job in each.jobs]


def _leaders(snapshot: Snapshot, waiting: Iterable[int]) -> dict[str, list[int]]:
    """By submitter, in their own order: the first of these jobs in each submission."""
    jobs = snapshot.jobs
    first: dict[float, int] = {}
    for job in sorted(waiting, key=lambda at: (-_number(jobs[at], "JobPrio"), at)):
        first.setdefault(_number(jobs[job], "ClusterId"), job)
    leaders: defaultdict[str, list[int]] = defaultdict(list)
    for job in first.values():
        leaders[_submitter(jobs[job], snapshot)].append(job)
    return {name: each[:MOST_TRIED] for name, each in leaders.items()}


def _under_their_share(snapshot: Snapshot) -> list[str]:
    """Best priority first, as things stood before the cycle."""
    usage: Counter[str] = Counter()
    for slot in snapshot.slots:
        holder = slot.text("AccountingGroup") or slot.text("RemoteUser")
        usage[holder] += math.ceil(_number(slot, "SlotWeight"))
    active = {*usage, *(_submitter(job, snapshot) for job in snapshot.jobs)}
    claims = {k: 1 / each.priority for k, each in snapshot.standings.items() if k in active}
    unit = usage.total() / (sum(claims.values()) or 1)
    due = (name for name, claim in claims.items() if usage[name] < claim * unit)
    return sorted(due, key=lambda name: (-claims[name], name))


def _submitter(job: ClassAd, snapshot: Snapshot) -> str:
    return f"{job.text('AccountingGroup') or job.text('Owner')}@{snapshot.domain}"


def _number(ad: ClassAd, name: str) -> float:
    return as_number(ad.evaluate(name)) or 0
