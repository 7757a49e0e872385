"""The jobs to replay, and when each arrives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matchmaking.classad import ClassAd, parse
from matchmaking.engine.previews.tenants import ON_A_SLOT, dumped_tenants
from matchmaking.engine.simulation.ads import HELD, IDLE, REMOVED, amount, ended_at, is_claimed
from matchmaking.engine.simulation.run_times import Basis, RunTimes

MOST_HOURS = 7 * 24
DEFAULT_HOURS = 24
MOST_DEFAULT_MINUTES = 60 * MOST_HOURS
DEFAULT_MINUTES = 60
_FITS = parse("TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory")


@dataclass(frozen=True, slots=True, eq=False)
class Task:
    ad: ClassAd
    arrives: float
    seconds: float  # of a whole run
    basis: Basis
    done: float = 0  # of a run that began before the replay
    slot: str = ""  # on which that run is; with none, it has to be matched again
    is_stand_in: bool = False  # for a job that is known only from its slot

    @property
    def is_under_way(self) -> bool:
        return bool(self.done or self.slot)


@dataclass(frozen=True)
class Workload:
    start: int
    hours: int
    tasks: Sequence[Task]


def present_queue(
    slots: Sequence[ClassAd], jobs: Sequence[ClassAd], times: RunTimes, now: int, hours: int
) -> Workload:
    """The idle jobs, and the job of each claimed slot. Nothing more arrives."""
    idle = (job for job in jobs if amount(job, "JobStatus", now, IDLE) == IDLE)
    waiting = [Task(job, now, *times.of(job)) for job in idle]
    return Workload(now, hours, [*_running(slots, jobs, times, now), *waiting])


def past_hours(
    jobs: Sequence[ClassAd], times: RunTimes, since: int, hours: int, now: int
) -> Workload:
    """The jobs that were in the queue at some time in those hours."""
    tasks = []
    for job in jobs:
        status, ended = amount(job, "JobStatus", now, IDLE), ended_at(job, now)
        queued, started = amount(job, "QDate", now), amount(job, "JobCurrentStartDate", now)
        if status == HELD or queued >= since + 3600 * hours or 0 < ended <= since:
            continue
        is_running = status in ON_A_SLOT and started > 0
        seconds, basis = times.of_running(job, now - started) if is_running else times.of(job)
        if status == REMOVED and basis is not Basis.MEASURED:
            continue
        done = since - started if (ended or is_running) and 0 < started < since else 0
        if done < seconds:
            tasks.append(Task(job, max(queued, since), seconds, basis, done))
    return Workload(since, hours, tasks)


def _running(
    slots: Sequence[ClassAd], jobs: Sequence[ClassAd], times: RunTimes, now: int
) -> Iterator[Task]:
    tenants = {each.slot: each.job for each in dumped_tenants(slots, jobs, now)}
    for at, slot in enumerate(slots):
        if not is_claimed(slot):
            continue
        name, owner = slot.text("Name"), slot.text("RemoteUser").partition("@")[0]
        known = tenants.get(at)
        job = _stand_in(slot, owner, now) if known is None else known
        started = amount(slot, "JobStart", now) or amount(slot, "EnteredCurrentActivity", now, now)
        done = max(0, now - started)
        yield Task(job, now, *times.of_running(job, done), done, name, is_stand_in=known is None)


def _stand_in(slot: ClassAd, owner: str, now: int) -> ClassAd:
    job = ClassAd({"Owner": owner, "ClusterId": 0, "ProcId": 0, "Requirements": _FITS})
    job.update({f"Request{name}": int(amount(slot, name, now)) for name in ("Cpus", "Memory")})
    job["RequestDisk"] = 1
    for name in ("AccountingGroup", "ConcurrencyLimits"):
        if text := slot.text(name):
            job[name] = text.partition("@")[0]
    return job
