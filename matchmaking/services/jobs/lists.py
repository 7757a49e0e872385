"""Selected jobs in order, and in batches."""

from bisect import bisect_left
from collections import Counter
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
    Func,
    Max,
    Min,
    OuterRef,
    QuerySet,
    Subquery,
    When,
)
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, Left

from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.job_columns import FIRST_WAIT
from matchmaking.models.jobs import WHOLE_REASON, JobQuerySet, Wait
from matchmaking.services.epoch import Epoch
from matchmaking.services.jobs.keys import keyed
from matchmaking.services.jobs.selection import Selection, condition_of
from matchmaking.services.key_lists import spelled_out

JOB_SORTS = (
    *("id", "owner", "name", "submitted", "status"),
    *("since", "run_time", "waited", "priority", "size"),
)
BATCH_SORTS = {"id": "cluster_id", "owner": "owner", "name": "name", "submitted": "created_at"}
# The key by which an index has the ended jobs of each status in this order.
INDEXED_SORTS: dict[str, F | Func] = {
    "status": F("status_since"),
    "since": F("status_since"),
    "run_time": F("wall_seconds"),
    "size": F("memory_mb"),
    "priority": F("priority"),
    "waited": FIRST_WAIT,
}
MOST_LEADERS = 3000
MOST_GATHERED = 60_000
MOST_GATHERED_BY_CONSTRAINT = 12_000  # No index need lead to these.
REASON_LENGTH = 300


def jobs_sorted(jobs: JobQuerySet, sort: str, now: datetime) -> JobQuerySet:
    """By one of JOB_SORTS, downwards after a minus. Without one, newest submission first."""
    if not sort:
        return jobs.order_by("-submission_id", "proc_id")
    this_run = When(status__in=Job.ON_A_SLOT, then=now.timestamp() - Epoch("started_at"))
    waiting = When(status=Job.Status.IDLE, then=now.timestamp() - Epoch("status_since"))
    keys: dict[str, Any] = {
        **{name: F(f"submission__{column}") for name, column in BATCH_SORTS.items()},
        "status": F("status"),
        "since": F("status_since"),
        "priority": F("priority"),
        "size": F("memory_mb"),
        "run_time": F("wall_seconds") + Coalesce(Case(this_run), 0.0),
        "waited": Case(waiting, default=FIRST_WAIT),
    }
    name = sort.removeprefix("-")
    # An imported job's key follows the order of its dump.
    ties = dict.fromkeys(BATCH_SORTS, ("submission_id", "proc_id"))
    ties["status"] = ("status_since", "pk")
    order = [keys[name], *map(F, ties.get(name, ["pk"]))]
    return jobs.order_by(*(key.desc() if sort[0] == "-" else key.asc() for key in order))


@dataclass(frozen=True)
class Batch:
    submission: Submission
    counts: Counter[int]  # of all its jobs, by status
    matching: Counter[int]  # of the selected ones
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

    def __init__(self, reader: User, pool: Pool, selection: Selection) -> None:
        self._pool, self._selection = pool, selection
        self._condition = condition_of(reader, pool, selection)
        self.jobs = Job.objects.filter(self._condition).order_by()

    @cached_property
    def queued(self) -> list[Share]:
        if self._selection.is_within_history:
            return []
        if self._selection.constraint:
            return self._shares_among(self._pool.jobs.queued())
        return _shares(self.jobs.queued())

    @cached_property
    def _ended(self) -> list[Share] | None:
        """None if they are too many to gather."""
        if self._selection.is_within_queue:
            return []
        if self._selection.is_broad:
            return None
        most = MOST_GATHERED_BY_CONSTRAINT if self._selection.constraint else MOST_GATHERED
        shares = _shares(self.jobs.finished()[: most + 1])
        return shares if sum(each.jobs for each in shares) <= most else None

    def count(self, most: int) -> int:
        """It stops at `most`, which is no more than is ever gathered."""
        if self._ended is not None:
            return min(most, sum(each.jobs for each in (*self.queued, *self._ended)))
        return self.jobs[:most].count() if self._selection.is_broad else most

    def keys(self, sort: str, start: int, size: int) -> list[int]:
        """Of the jobs, in the order of `jobs_sorted`."""
        jobs, stop = self.jobs, start + size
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
            found = self._having(self.jobs).order_by(order, "-pk")
            keys = list(found.values_list("pk", flat=True)[start : start + size])
        elif self._ended is not None:
            ordered = dict.fromkeys(_submissions(self.queued) + _submissions(self._ended))
            keys = list(ordered)[start : start + size]
        else:
            active = _submissions(self.queued)
            keys, skipped = active[start : start + size], max(0, start - len(active))
            if len(keys) < size:
                rest = self._having(self.jobs.finished()).exclude(pk__in=spelled_out(active))
                keys += rest.values_list("pk", flat=True)[skipped : skipped + size - len(keys)]
        return self._counted(keys)

    def proc_ranges(self, batches: list[Batch]) -> dict[int, tuple[int, int]]:
        """By submission, the first and the last of its selected jobs."""
        jobs = self.jobs.filter(submission__in=[each.submission.pk for each in batches])
        ranges = jobs.values_list("submission").annotate(Min("proc_id"), Max("proc_id"))
        return {key: (first, last) for key, first, last in ranges}

    def _shares_among(self, jobs: JobQuerySet) -> list[Share]:
        """It reads all of these, where a long list of keys would lead the database astray."""
        rows = jobs.order_by().values_list("submission", "status")
        counted = rows.annotate(jobs=Count("status", filter=self._condition))
        return [Share._make(row) for row in counted if row[-1]]

    def _counted(self, keys: list[int]) -> list[Batch]:
        whole = Job.objects.filter(submission__in=keys)
        counts = _by_status(_shares(whole.order_by()), keys)
        if self._ended is not None:
            matching = _by_status([*self.queued, *self._ended], keys)
        elif replace(self._selection, owners=()).is_everything:
            matching = counts
        else:
            matching = _by_status(self._shares_among(whole), keys)
        found = _with_reasons(keys)
        return [
            Batch(row, counts[key], matching[key], _reason(row, self._pool))
            for key in keys
            if matching[key] and (row := found.get(key))
        ]

    def _having(self, jobs: JobQuerySet) -> QuerySet[Submission]:
        if self._ended is None:
            return self._pool.submissions.filter(Exists(jobs.filter(submission=OuterRef("pk"))))
        return self._pool.submissions.filter(keyed("pk", _submissions(self.queued, self._ended)))

    def _leaders(self, sort: str, count: int) -> JobQuerySet:
        """Jobs among which are the first `count`. They are few where an index has the order."""
        column = INDEXED_SORTS.get(sort.removeprefix("-"))
        if column is None or count > MOST_LEADERS:
            return self.jobs
        order = [key.desc() if sort[0] == "-" else key.asc() for key in (column, F("pk"))]
        parts = [self.jobs.filter(status=status).order_by(*order) for status in Job.FINAL]
        if not self._selection.is_within_history:
            parts.append(jobs_sorted(self.jobs.queued(), sort, self._pool.now))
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


def _by_status(shares: list[Share], keys: list[int]) -> dict[int, Counter[int]]:
    """For each of these submissions."""
    counts: dict[int, Counter[int]] = {key: Counter() for key in keys}
    for key, status, jobs in shares:
        if key in counts:
            counts[key][status] = jobs
    return counts


def _with_reasons(keys: list[int]) -> dict[int, Any]:
    """Submissions, each with the reason of one `held` job, and the wait of one `idle` job."""

    def of_one(status: int, column: Combinable) -> Subquery:
        own = Job.objects.filter(submission=OuterRef("pk"), status=status)
        return Subquery(own.order_by().values(value=column)[:1])

    reason = Left(WHOLE_REASON, REASON_LENGTH)
    rows = Submission.objects.defer("ad", "inputs", "source").annotate(
        held=of_one(Job.Status.HELD, reason),
        idle=of_one(Job.Status.IDLE, reason),
        idle_cause=of_one(Job.Status.IDLE, F("wait_cause")),
    )
    return rows.in_bulk(keys)


def _reason(row: Any, pool: Pool) -> str:
    if row.held or row.idle is None:
        return row.held or ""
    return Wait(row.idle_cause, row.idle).shown_in(pool).sentence
