"""Selected jobs in order, and in batches."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import (
    Case,
    Count,
    Exists,
    F,
    FloatField,
    Func,
    Max,
    Min,
    OuterRef,
    QuerySet,
    Subquery,
    When,
)
from django.db.models.functions import Coalesce, Left

from matchmaking.models import Job, Pool, Submission
from matchmaking.models.jobs import JobQuerySet

JOB_SORTS = (
    *("id", "owner", "name", "submitted", "status"),
    *("since", "run_time", "waited", "priority", "size"),
)
BATCH_SORTS = {"id": "cluster_id", "owner": "owner", "name": "name", "submitted": "created_at"}
REASON_LENGTH = 300


class Epoch(Func):
    template = "EXTRACT(EPOCH FROM %(expressions)s)"
    output_field = FloatField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        template = "((julianday(%(expressions)s) - 2440587.5) * 86400)"
        return self.as_sql(compiler, connection, template=template, **extra)


def jobs_sorted(jobs: JobQuerySet, sort: str, now: datetime) -> JobQuerySet:
    """By one of JOB_SORTS, downwards after a minus. Without one, newest submission first."""
    if not sort:
        return jobs.order_by("-submission_id", "proc_id")
    this_run = When(status__in=Job.ON_A_SLOT, then=now.timestamp() - Epoch("started_at"))
    waiting = When(status=Job.Status.IDLE, then=now.timestamp() - Epoch("status_since"))
    until_start = Epoch(Coalesce("first_started_at", "started_at")) - Epoch(
        "submission__created_at"
    )
    keys: dict[str, Any] = {
        **{name: F(f"submission__{column}") for name, column in BATCH_SORTS.items()},
        "status": F("status"),
        "since": F("status_since"),
        "priority": F("priority"),
        "size": F("memory_mb"),
        "run_time": F("wall_seconds") + Coalesce(Case(this_run), 0.0),
        "waited": Coalesce(Case(waiting, default=until_start), -1.0),
    }
    key = keys[sort.removeprefix("-")]
    return jobs.order_by(key.desc(), "-pk") if sort[0] == "-" else jobs.order_by(key.asc(), "pk")


@dataclass(frozen=True)
class Batch:
    submission: Submission
    counts: Counter[int]  # of all its jobs, by status
    matching: Counter[int]  # of the selected ones
    first_proc: int  # of the selected ones
    last_proc: int
    reason: str  # of a held job, else of an idle one

    @property
    def total(self) -> int:
        return self.counts.total()

    @property
    def done(self) -> int:
        return sum(self.counts[status] for status in Job.FINAL)


def batches_of(pool: Pool, jobs: JobQuerySet, sort: str, start: int, size: int) -> list[Batch]:
    """A stretch of the jobs' submissions. Unsorted, those with queued jobs come first."""
    found = pool.submissions.filter(Exists(jobs.filter(submission=OuterRef("pk"))))
    if column := BATCH_SORTS.get(sort.removeprefix("-")):
        order = ("-" if sort[0] == "-" else "") + column
        keys = list(found.order_by(order, "-pk").values_list("pk", flat=True)[start : start + size])
    else:
        active = jobs.queued().order_by("-submission_id").values_list("submission_id", flat=True)
        keys = list(active.distinct()[: start + size])
        rest = found.exclude(pk__in=active.order_by()).values_list("pk", flat=True)
        skipped = max(0, start - len(keys))
        keys = [*keys[start:], *rest[skipped : skipped + size]][:size]
    return _counted(jobs, keys)


def _counted(jobs: JobQuerySet, keys: list[int]) -> list[Batch]:
    counts: defaultdict[int, Counter[int]] = defaultdict(Counter)
    matching: defaultdict[int, Counter[int]] = defaultdict(Counter)
    procs: defaultdict[int, list[int]] = defaultdict(list)
    for key, status, count in _by_status(Job.objects.all(), keys):
        counts[key][status] = count
    spans = _by_status(jobs, keys).annotate(Min("proc_id"), Max("proc_id"))
    for key, status, count, *ends in spans:
        matching[key][status] = count
        procs[key] += ends
    stuck = Job.objects.filter(submission=OuterRef("pk")).values(text=Left("reason", REASON_LENGTH))
    held, idle = (
        Subquery(stuck.filter(status=status).order_by()[:1])
        for status in (Job.Status.HELD, Job.Status.IDLE)
    )
    rows = Submission.objects.defer("ad", "inputs", "source").annotate(reason=Coalesce(held, idle))
    found = {row.pk: row for row in rows.filter(pk__in=keys)}
    return [
        Batch(row, counts[key], matching[key], min(procs[key]), max(procs[key]), row.reason or "")
        for key in keys
        if procs[key] and (row := found.get(key))
    ]


def _by_status(jobs: JobQuerySet, keys: list[int]) -> QuerySet[Any, Any]:
    chosen = jobs.filter(submission__in=keys).order_by()
    return chosen.values_list("submission", "status").annotate(jobs=Count("*"))
