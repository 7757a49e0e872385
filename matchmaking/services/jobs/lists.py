"""Selected jobs in order, and in batches."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models import (
    Case,
    Count,
    Exists,
    F,
    Max,
    Min,
    OuterRef,
    QuerySet,
    Subquery,
    When,
)
from django.db.models.functions import Coalesce, Left

from matchmaking.models import Job, Pool, Submission
from matchmaking.models.jobs import WHOLE_REASON, JobQuerySet
from matchmaking.services.bulk import spelled_out
from matchmaking.services.epoch import Epoch
from matchmaking.services.jobs.selection import Selection

JOB_SORTS = (
    *("id", "owner", "name", "submitted", "status"),
    *("since", "run_time", "waited", "priority", "size"),
)
BATCH_SORTS = {"id": "cluster_id", "owner": "owner", "name": "name", "submitted": "created_at"}
# The column by which an index has the ended jobs of each status in this order.
INDEXED_SORTS = {
    "status": "status_since",
    "since": "status_since",
    "run_time": "wall_seconds",
    "size": "memory_mb",
    "priority": "priority",
}
MOST_LEADERS = 3000
MOST_GATHERED = 60_000
REASON_LENGTH = 300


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
    name = sort.removeprefix("-")
    order = [keys[name], *([F("status_since")] if name == "status" else []), F("pk")]
    return jobs.order_by(*(key.desc() if sort[0] == "-" else key.asc() for key in order))


@dataclass(frozen=True)
class Batch:
    submission: Submission
    counts: Counter[int]  # of all its jobs, by status
    matching: Counter[int]  # of the selected ones
    first_proc: int  # of the selected ones
    last_proc: int
    reason: str  # of a held job, else of an idle one

    @cached_property
    def total(self) -> int:
        return self.counts.total()

    @property
    def done(self) -> int:
        return sum(self.counts[status] for status in Job.FINAL)


class Share(NamedTuple):
    """The selected jobs of one submission that have one status."""

    submission: int
    status: int
    jobs: int


class JobList:
    """Stretches of the jobs that a selection found.

    Asked for the newest few that pass a filter, a database may walk back through all of history.
    So unless there are a great many, it is first asked which submissions have any.
    """

    def __init__(self, pool: Pool, jobs: JobQuerySet, selection: Selection) -> None:
        self._pool, self._jobs, self._selection = pool, jobs.order_by(), selection

    @cached_property
    def queued(self) -> list[Share]:
        return [] if self._selection.is_within_history else _shares(self._jobs.queued())

    @cached_property
    def _ended(self) -> list[Share] | None:
        """None if they are too many to gather."""
        if self._selection.is_within_queue:
            return []
        if self._selection.is_broad:
            return None
        shares = _shares(self._jobs.finished()[: MOST_GATHERED + 1])
        return shares if sum(each.jobs for each in shares) <= MOST_GATHERED else None

    def count(self, most: int) -> int:
        """It stops at `most`, which is no more than MOST_GATHERED."""
        if self._ended is not None:
            return min(most, sum(each.jobs for each in (*self.queued, *self._ended)))
        return self._jobs[:most].count() if self._selection.is_broad else most

    def keys(self, sort: str, start: int, size: int) -> list[int]:
        """Of the jobs, in the order of `jobs_sorted`."""
        jobs, stop = self._jobs, start + size
        if self._ended is None:
            jobs = self._leaders(sort, stop)
        elif not sort:
            shares = sorted([*self.queued, *self._ended], reverse=True)
            reach = bisect_left(list(accumulate(each.jobs for each in shares)), stop) + 1
            jobs = jobs.filter(submission__in=spelled_out(_submissions(shares[:reach])))
        elif self._ended:
            jobs = jobs.filter(submission__in=spelled_out(_submissions(self.queued, self._ended)))
        ordered = jobs_sorted(jobs, sort, self._pool.now)
        return list(ordered.values_list("pk", flat=True)[start:stop])

    def batches(self, sort: str, start: int, size: int) -> list[Batch]:
        """Unsorted, those with queued jobs come first."""
        if column := BATCH_SORTS.get(sort.removeprefix("-")):
            order = ("-" if sort[0] == "-" else "") + column
            found = self._having(self._jobs, self.queued).order_by(order, "-pk")
            keys = list(found.values_list("pk", flat=True)[start : start + size])
        else:
            active = _submissions(self.queued)
            keys, skipped = active[start : start + size], max(0, start - len(active))
            if len(keys) < size:
                rest = self._having(self._jobs.finished(), []).exclude(pk__in=spelled_out(active))
                keys += rest.values_list("pk", flat=True)[skipped : skipped + size - len(keys)]
        are_whole = replace(self._selection, owners=()).is_everything
        return _counted(self._jobs, keys, are_whole=are_whole)

    def _having(self, jobs: JobQuerySet, queued: list[Share]) -> QuerySet[Submission]:
        if self._ended is None:
            return self._pool.submissions.filter(Exists(jobs.filter(submission=OuterRef("pk"))))
        return self._pool.submissions.filter(pk__in=spelled_out(_submissions(queued, self._ended)))

    def _leaders(self, sort: str, count: int) -> JobQuerySet:
        """Jobs among which are the first `count`. They are few where an index has the order."""
        column = INDEXED_SORTS.get(sort.removeprefix("-"))
        if not column or count > MOST_LEADERS:
            return self._jobs
        order = [f"-{key}" if sort[0] == "-" else key for key in (column, "pk")]
        parts = [self._jobs.filter(status=status).order_by(*order) for status in Job.FINAL]
        if not self._selection.is_within_history:
            parts.append(jobs_sorted(self._jobs.queued(), sort, self._pool.now))
        keys = (key for part in parts for key in part.values_list("pk", flat=True)[:count])
        return Job.objects.filter(pk__in=spelled_out(keys))


def _shares(jobs: JobQuerySet) -> list[Share]:
    """Django cannot group the rows of a slice."""
    try:
        rows, parameters = jobs.values_list("submission", "status").query.sql_with_params()
    except EmptyResultSet:
        return []
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT *, count(*) FROM ({rows}) AS jobs GROUP BY 1, 2", parameters)
        return list(map(Share._make, cursor.fetchall()))


def _submissions(*shares: list[Share]) -> list[int]:
    """The newest first."""
    return sorted({each.submission for each in chain(*shares)}, reverse=True)


def _counted(jobs: JobQuerySet, keys: list[int], *, are_whole: bool) -> list[Batch]:
    """`are_whole` if `jobs` has all of each submission or none."""
    matching: defaultdict[int, Counter[int]] = defaultdict(Counter)
    procs: defaultdict[int, list[int]] = defaultdict(list)
    counts = matching if are_whole else defaultdict(Counter)
    for key, status, count in () if are_whole else _by_status(Job.objects.all(), keys):
        counts[key][status] = count
    spans = _by_status(jobs, keys).annotate(Min("proc_id"), Max("proc_id"))
    for key, status, count, *ends in spans:
        matching[key][status] = count
        procs[key] += ends
    own = Job.objects.filter(submission=OuterRef("pk"))
    stuck = own.values(text=Left(WHOLE_REASON, REASON_LENGTH))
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
