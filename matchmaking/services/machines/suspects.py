"""Telling a machine's faults from its jobs' own, by how their batches fare elsewhere.

Nothing here writes. docs/operations/promises.md states the rules.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, Q
from django.utils import timezone

from matchmaking.models import Machine, Run
from matchmaking.models.runs import RunQuerySet

FAILURES_IN_A_ROW = 5
GOOD_RUNS_ELSEWHERE = 2
# A batch that seldom fails has at most this share of failures.
SELDOM = 0.1
# How likely a sound machine may be to fail as many in a row.
BAD_LUCK = SELDOM**FAILURES_IN_A_ROW
AT_ONCE = timedelta(seconds=10)
# After this, a job's owner has surely dealt with its failure.
OWED_FOR = timedelta(days=7)
# How much is looked at.
BATCHES_COMPARED = 10
RUNS_COMPARED = 200
LONGEST_STREAK = 100_000

FAILURES = (Run.Showing.FAILED, Run.Showing.JOB_BLAMED)


@dataclass(frozen=True)
class Evidence:
    """A batch's failures on the suspect, and its runs elsewhere."""

    batch: int
    failures: list[int]  # the runs, latest first
    good: int
    # Only on machines where some of it went well: the others may share the suspect's fault.
    failed: int
    has_failed_elsewhere: bool

    @property
    def failure_rate(self) -> float:
        return self.failed / (self.good + self.failed) if self.good else 1.0

    @property
    def seldom_fails(self) -> bool:
        return self.failure_rate <= SELDOM

    @property
    def is_broken(self) -> bool:
        return self.has_failed_elsewhere and not self.good


@dataclass(frozen=True)
class Case:
    machine: Machine
    streak: list[int]  # its failed runs since one last went well, latest first
    batches: list[Evidence]  # the latest first

    @property
    def is_proved(self) -> bool:
        seldom = [each for each in self.batches if each.seldom_fails]
        if sum(each.good for each in seldom) >= GOOD_RUNS_ELSEWHERE:
            needed = 1 if self.machine.rests else FAILURES_IN_A_ROW
            if sum(len(each.failures) for each in seldom) >= needed:
                return True
        return any(
            each.failed and each.failure_rate ** len(each.failures) <= BAD_LUCK
            for each in self.batches
        )

    @property
    def wronged(self) -> list[int]:
        """The runs that the machine answers for, if the case is proved."""
        own = {run for each in self.batches if each.is_broken for run in each.failures}
        return [run for run in self.streak if run not in own]

    @property
    def doubts(self) -> list[Evidence]:
        """The batches whose failures are worth a try on another machine."""
        seldom = [each for each in self.batches if each.seldom_fails]
        if len(self.streak) < FAILURES_IN_A_ROW and not self.machine.rests:
            return seldom
        # With nothing against the machine yet, only the latest batch pays for finding out.
        others = self.batches if seldom else self.batches[:1]
        return seldom + [each for each in others if not (each.good or each.is_broken)]


def case_against(machine: Machine, now: datetime) -> Case:
    failed = machine.runs.filter(showing=Run.Showing.FAILED).order_by("-ended_at", "-pk")
    rows = failed.values_list("pk", "job__submission", "wall_seconds")
    streak = list(rows[: min(machine.failures, LONGEST_STREAK)])
    runs, longest = defaultdict[int, list[int]](list), defaultdict[int, float](float)
    for run, batch, seconds in streak:
        runs[batch].append(run)
        longest[batch] = max(longest[batch], seconds)
    batches = [
        _evidence(batch, runs[batch], machine, went_well(longest[batch], now))
        for batch in list(runs)[:BATCHES_COMPARED]
    ]
    return Case(machine, [run for run, _, _ in streak], batches)


def runs_in_doubt() -> RunQuerySet:
    """Failures that may yet be blamed on their machines."""
    lately = Run.objects.filter(ended_at__gt=timezone.now() - OWED_FOR, has_expired=False)
    return lately.filter(showing=Run.Showing.FAILED, machine__failures__gt=0)


def went_well(failed_after_seconds: float, now: datetime) -> Q:
    """Runs that succeeded, or are well past the age at which the others failed."""
    age = max(AT_ONCE, timedelta(seconds=2 * failed_after_seconds))
    return Q(showing=Run.Showing.GOOD) | Q(ended_at=None, started_at__lt=now - age)


def _evidence(batch: int, failures: list[int], machine: Machine, is_good: Q) -> Evidence:
    runs = Run.objects.filter(job__submission=batch).exclude(machine=machine)
    witnesses = runs.filter(machine__in=runs.filter(is_good).values("machine"))
    counts = Run.objects.filter(pk__in=witnesses.order_by("-pk")[:RUNS_COMPARED]).aggregate(
        good=Count("pk", filter=is_good), failed=Count("pk", filter=Q(showing__in=FAILURES))
    )
    has_failed = counts["failed"] > 0 or runs.filter(showing__in=FAILURES).exists()
    return Evidence(batch, failures, counts["good"], counts["failed"], has_failed)
