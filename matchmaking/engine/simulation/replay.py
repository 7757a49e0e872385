"""The clock of a replay: each minute jobs end and arrive, the rules act, and a cycle runs."""

import heapq
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from matchmaking.classad import ClassAd, Expr, as_number
from matchmaking.engine.jobs.policy import slot_hold_verdict
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.engine.simulation.ads import amount
from matchmaking.engine.simulation.backlog import Backlog, Job
from matchmaking.engine.simulation.cycle import Negotiator
from matchmaking.engine.simulation.reads import Reads
from matchmaking.engine.simulation.setup import CYCLE_SECONDS, Setup
from matchmaking.engine.simulation.shares import Shares
from matchmaking.engine.simulation.site import Site
from matchmaking.engine.simulation.slots import Slot
from matchmaking.engine.simulation.tenants import Tenant
from matchmaking.engine.simulation.workload import Workload

_PLAIN_POLICY = Policy.from_settings({})


@dataclass(frozen=True, slots=True)
class Stay:
    """One run. It has no `ending` if the replay ended first."""

    job: int  # its place in the workload
    slot: str
    cores: float
    start: float
    end: float
    ending: str = ""  # completed, preempted, evicted or held
    lost_seconds: float = 0


@dataclass
class Outcome:
    cores: float
    stays: list[Stay] = field(default_factory=list)
    waiting: list[int] = field(default_factory=list)  # jobs, after each cycle
    waits: list[float] = field(default_factory=list)  # each task's seconds in the queue
    unserved: set[int] = field(default_factory=set)  # the tasks that wait at the end


def replay(
    setup: Setup,
    workload: Workload,
    progress: Callable[[float], None] = lambda _: None,
    *,
    short_cuts: bool = True,
) -> Outcome:
    """`progress` hears the fraction done each virtual minute, and may raise to stop it all."""
    pool = _Pool(setup, workload, short_cuts)
    minutes = 3600 * workload.hours // CYCLE_SECONDS
    for minute in range(minutes):
        pool.advance(workload.start + minute * CYCLE_SECONDS)
        progress((minute + 1) / minutes)
    return pool.finish(workload.start + minutes * CYCLE_SECONDS)


class _Pool:
    def __init__(self, setup: Setup, workload: Workload, short_cuts: bool) -> None:
        self._setup, self._start = setup, workload.start
        ads = [*setup.slots, *(task.ad for task in workload.tasks)]
        self._reads = reads = Reads(ads, setup.policy, short_cuts=short_cuts)
        self._site = Site(setup, reads, workload.start)
        self._jobs = [
            Job.arriving(task, number, setup.domain, reads)
            for number, task in enumerate(workload.tasks)
        ]
        self._backlog, self._outcome = Backlog(reads), Outcome(self._site.cores)
        self._tenants: dict[Slot, Tenant] = {}
        self._watched: dict[Tenant, None] = {}
        self._ends: list[tuple[float, int, Tenant]] = []
        self._serial = count()
        self._negotiator = Negotiator(setup, reads, self._site, self._tenants)
        self._shares = Shares(setup, {job.submitter for job in self._jobs}, workload.start)
        coming = [job for job in self._jobs if not self._resume(job)]
        self._coming = deque(sorted(coming, key=lambda job: job.task.arrives))
        self._site.begin(set(self._tenants))

    def advance(self, now: int) -> None:
        self._complete(now)
        self._shares.settle(now)
        self._admit(now)
        if self._reads.includes(("clockmin", "clockday")):
            self._turn_clocks(now)
        self._apply_rules(list(self._watched), now)
        if len(self._backlog) or not self._reads.is_complete:
            self._negotiate(now)
        self._outcome.waiting.append(len(self._backlog))

    def finish(self, now: int) -> Outcome:
        self._complete(now)
        self._admit(now)
        outcome = self._outcome
        for tenant in self._tenants.values():
            self._record(tenant, now, "")
        for number, job in enumerate(self._jobs):
            outcome.waits.append(job.waited + now - (job.waiting_since or now))
            if job.waiting_since:
                outcome.unserved.add(number)
        return outcome

    def _resume(self, job: Job) -> bool:
        """Puts a job that was running back on its slot, ranked by this policy."""
        if job.task.slot not in self._site.claimed:
            return False
        (slot, seen), now = self._site.claimed.pop(job.task.slot), self._start
        if slot.resources:
            slot = slot.carve({name: amount(seen, name, now) for name in slot.resources}, now)
        rank = slot.ad.evaluate("Rank", job.ad, now=now)
        if job.task.is_stand_in and isinstance(slot.ad.own.get("rank"), Expr):
            rank = seen.evaluate("CurrentRank")
        self._move_in(job, slot, as_number(rank) or 0.0, now)
        return True

    def _complete(self, now: int) -> None:
        while self._ends and self._ends[0][0] <= now:
            end, _, tenant = heapq.heappop(self._ends)
            if self._tenants.get(tenant.slot) is tenant and tenant.ends_at == end:
                self._move_out(tenant, end, "completed")

    def _admit(self, now: int) -> None:
        while self._coming and self._coming[0].task.arrives <= now:
            job = self._coming.popleft()
            self._backlog.add(job, job.task.arrives)
            self._negotiator.is_settled = False

    def _turn_clocks(self, now: int) -> None:
        """Each machine's clock goes on from what it read when the pool was seen."""
        passed = (now - self._setup.seen_at) // 60
        for slot in self._site:
            minute, day = slot.vacant.get("clockmin"), slot.vacant.get("clockday")
            if isinstance(minute, int) and isinstance(day, int):
                days, minute = divmod(minute + passed, 24 * 60)
                slot.ad.own.update(clockmin=minute, clockday=(day + days) % 7)

    def _apply_rules(self, tenants: list[Tenant], now: int) -> None:
        for tenant in sorted(tenants, key=lambda each: each.job.place):
            end = tenant.ends_at
            if tenant.must_leave(now):
                self._evict(tenant, now)
            elif tenant.ends_at != end:
                heapq.heappush(self._ends, (tenant.ends_at, next(self._serial), tenant))

    def _evict(self, tenant: Tenant, now: int) -> None:
        job = tenant.job
        if tenant.is_evicted and slot_hold_verdict(tenant.slot.ad, job.ad, now):
            self._move_out(tenant, now, "held")
            return
        self._move_out(tenant, now, "evicted" if tenant.is_evicted else "preempted")
        job.done = 0
        self._backlog.add(job, now)

    def _negotiate(self, now: int) -> None:
        displaced = []
        for job, slot, match in self._negotiator.run(self._backlog, self._shares.standings, now):
            self._backlog.remove(job)
            if match.preempts:
                victim = self._tenants[slot]
                victim.promise_to(job, match.slot_rank)
                self._watched[victim] = None
                displaced.append(victim)
            else:
                claimed = slot if match.takes is None else slot.carve(match.takes, now)
                self._move_in(job, claimed, match.slot_rank, now)
        self._apply_rules(displaced, now)

    def _move_in(self, job: Job, slot: Slot, rank: float, now: float) -> None:
        tenant = Tenant.moving_in(job, slot, rank, self._setup.domain, self._reads, now)
        self._tenants[slot] = tenant
        self._shares.charge(job.submitter, slot.weight, now)
        heapq.heappush(self._ends, (tenant.ends_at, next(self._serial), tenant))
        if tenant.is_watched:
            self._watched[tenant] = None

    def _move_out(self, tenant: Tenant, now: float, ending: str) -> None:
        slot = tenant.slot
        self._record(tenant, now, ending)
        self._shares.charge(tenant.job.submitter, -slot.weight, now)
        self._watched.pop(tenant, None)
        del self._tenants[slot]
        self._site.release(slot, now)
        self._negotiator.is_settled = False
        if tenant.successor:
            self._hand_over(tenant, tenant.successor, now)

    def _hand_over(self, victim: Tenant, job: Job, now: float) -> None:
        """The promise settled all terms, so the engine only measures the job."""
        slot = victim.slot
        if slot.parent:
            pair = [[ClassAd({"Requirements": True}, each.ad)] for each in (slot.parent, job)]
            snapshot = Snapshot(pair[0], pair[1], {}, self._setup.domain)
            matches = negotiate(snapshot, _PLAIN_POLICY, now).matches
            if not matches:
                self._backlog.add(job, now)
                return
            slot = slot.parent.carve(matches[0].takes or {}, now)
        slot.ad.own["preemptedowner"] = victim.job.ad.text("Owner")
        self._move_in(job, slot, victim.successors_rank, now)

    def _record(self, tenant: Tenant, now: float, ending: str) -> None:
        lost = tenant.run_seconds(now) if ending not in ("", "completed") else 0
        slot, number = tenant.slot, tenant.job.place[1]
        name = (slot.parent or slot).ad.text("Name")
        self._outcome.stays.append(Stay(number, name, slot.cores, tenant.since, now, ending, lost))
