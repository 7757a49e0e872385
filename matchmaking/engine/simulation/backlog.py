"""The jobs of a replay, and those of them that wait."""

from bisect import insort
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from operator import attrgetter

from matchmaking.classad import ClassAd
from matchmaking.classad.columns import fingerprint
from matchmaking.engine.simulation.ads import IDLE, RUNNING, amount
from matchmaking.engine.simulation.reads import Reads
from matchmaking.engine.simulation.workload import Task

# What a job that has since run would give away of its future.
_HINDSIGHT = (
    *("completiondate", "exitcode", "remotehost", "lastremotehost", "remotewallclocktime"),
    *("jobcurrentstartdate", "jobcurrentstartexecutingdate", "jobstartdate", "reservedslot"),
)


@dataclass(eq=False, slots=True)
class Job:
    task: Task
    ad: ClassAd
    place: tuple[float, int]  # in its submission, and in the workload
    submitter: str
    done: float  # seconds that its next run need not repeat
    waiting_since: float | None = None
    waited: float = 0
    starts: int = 0
    kind: int = 0
    terms: int = 0  # as `Reads.terms_of`

    @classmethod
    def arriving(cls, task: Task, number: int, domain: str, reads: Reads) -> "Job":
        ad = ClassAd(reads.narrowed(task.ad))
        for name in () if task.slot else _HINDSIGHT:
            ad.own.pop(name, None)
        name = ad.text("AccountingGroup") or ad.text("Owner") or "nobody"
        submitter = name if "@" in name else f"{name}@{domain}"
        return cls(task, ad, (amount(ad, "ProcId", task.arrives), number), submitter, task.done)

    def begin_run(self, now: float) -> None:
        self.waited += now - (self.waiting_since or now)
        self.waiting_since = None
        self.starts += 1
        self.ad.own.update(
            jobstatus=RUNNING,
            numjobstarts=self.starts,
            enteredcurrentstatus=int(now - self.done),
            jobcurrentstartdate=int(now - self.done),
            jobcurrentstartexecutingdate=int(now - self.done),
        )


class Backlog:
    """Jobs are of one *kind* if a cycle cannot tell them apart, so it takes them in order."""

    def __init__(self, reads: Reads) -> None:
        self._reads = reads
        self._telling = sorted(reads.in_matching | {"clusterid", "enteredcurrentstatus"})
        self._kinds: dict[int, list[Job]] = {}
        self._numbers: dict[Hashable, int] = {}

    def __len__(self) -> int:
        return sum(map(len, self._kinds.values()))

    def add(self, job: Job, since: float) -> None:
        job.waiting_since = job.waiting_since or since
        job.ad.own.update(
            jobstatus=IDLE, numjobstarts=job.starts, enteredcurrentstatus=int(job.waiting_since)
        )
        values = tuple(map(fingerprint, map(job.ad.own.get, self._telling)))
        key = values if self._reads.is_complete else job.place
        job.kind = self._numbers.setdefault(key, len(self._numbers))
        job.terms = self._reads.terms_of(job.ad)
        insort(self._kinds.setdefault(job.kind, []), job, key=attrgetter("place"))

    def remove(self, job: Job) -> None:
        self._kinds[job.kind].remove(job)
        if not self._kinds[job.kind]:
            del self._kinds[job.kind]

    def one_of_each_need(self) -> list[Job]:
        return list({alike[0].terms: alike[0] for alike in self._kinds.values()}.values())

    def foremost(self, count: int | None, besides: Iterable[Job]) -> list[Job]:
        """So many of each kind, in the workload's order."""
        jobs = {job for alike in self._kinds.values() for job in alike[:count]}.union(besides)
        return sorted(jobs, key=lambda job: job.place[1])
