"""How long a job is taken to run."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from enum import StrEnum
from statistics import median

from matchmaking.classad import ClassAd
from matchmaking.engine.simulation.ads import COMPLETED, amount, ended_at


class Basis(StrEnum):
    """Where a run time comes from. The first that there is counts."""

    MEASURED = "measured"
    DECLARED = "declared"
    SIBLINGS = "siblings"
    USER = "user"
    DEFAULT = "default"


class RunTimes:
    """Estimates from the jobs that have completed."""

    def __init__(self, history: Iterable[ClassAd], default_seconds: float, now: float) -> None:
        self._default, self._now = default_seconds, now
        seen: defaultdict[Hashable, list[float]] = defaultdict(list)
        for job in history:
            if amount(job, "JobStatus", now) == COMPLETED and (seconds := self._measured(job)):
                seen[self._submission(job)].append(seconds)
                seen[job.text("Owner")].append(seconds)
        self._medians = {key: median(each) for key, each in seen.items()}

    def of(self, job: ClassAd) -> tuple[float, Basis]:
        for basis, seconds in (
            (Basis.MEASURED, self._measured(job)),
            (Basis.DECLARED, amount(job, "ExpectedRuntime", self._now)),
            (Basis.SIBLINGS, self._medians.get(self._submission(job))),
            (Basis.USER, self._medians.get(job.text("Owner"))),
        ):
            if seconds:
                return seconds, basis
        return self._default, Basis.DEFAULT

    def of_running(self, job: ClassAd, so_far: float) -> tuple[float, Basis]:
        """One that has outlasted its estimate is taken to be half done."""
        seconds, basis = self.of(job)
        return seconds if seconds > so_far else 2 * so_far, basis

    def _measured(self, job: ClassAd) -> float:
        """Its last run. That of a removed job was cut short, but it did take the slot so long."""
        status, ended = amount(job, "JobStatus", self._now), ended_at(job, self._now)
        if not ended:
            return 0
        wall = amount(job, "RemoteWallClockTime", self._now)
        started = amount(job, "JobCurrentStartDate", self._now)
        if started and ended >= started:
            return max(1, min(ended - started, wall or ended))
        return max(1, wall) if status == COMPLETED else wall

    def _submission(self, job: ClassAd) -> Hashable:
        return job.text("Owner"), amount(job, "ClusterId", self._now)
