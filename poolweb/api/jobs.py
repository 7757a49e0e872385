"""Listing jobs, batches and holds, and reading a job's timeline and attempts."""

from collections import Counter
from datetime import datetime

from ninja import Field, Query, Router, Schema

from matchmaking.models import Job, Pool, User
from matchmaking.models.ads import job_ads
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs.hold_causes import HoldCause, hold_causes
from matchmaking.services.jobs.lists import BATCH_SORTS, JOB_SORTS, Batch, JobList, jobs_sorted
from matchmaking.services.jobs.names import jobs_meant
from matchmaking.services.jobs.selection import Selection, jobs_selected
from poolweb.api.common import AdPage, Page, Paging, UserRequest, pool_named
from poolweb.api.job_selection import NAMES, Filters, State

router = Router(tags=["jobs"])

MAX_OFFSET = 10**9


class JobFilter(Filters, Paging):
    state: State = "queued"
    job: list[str] = Field([], description=NAMES)
    sort: str = Field("", pattern=f"^(-?({'|'.join(JOB_SORTS)}))?$", description="-: downwards")

    def jobs(self, reader: User, pool: Pool) -> JobQuerySet:
        return jobs_selected(reader, pool, self.selected)

    @property
    def selected(self) -> Selection:
        return self.selection(self.job, self.state)

    @property
    def offset(self) -> int:
        """A sorted list is paged by position."""
        return min(self.after, MAX_OFFSET)

    def following(self, found: int) -> int | None:
        return self.offset + self.limit if found > self.limit else None


class BatchFilter(JobFilter):
    sort: str = Field("", pattern=f"^(-?({'|'.join(BATCH_SORTS)}))?$", description="-: downwards")


class HoldFilter(Filters, Paging):
    pass


class BatchSummary(Schema):
    cluster_id: int
    schedd: str
    name: str
    owner: str
    submitted_at: datetime
    jobs: dict[str, int] = Field(description="All its jobs, by status")
    matching: dict[str, int] = Field(description="Those that the filters select")
    first_proc: int = Field(description="Of those that match")
    last_proc: int
    reason: str = Field(description="Of a held job, else of an idle one")


class Event(Schema):
    at: datetime
    kind: str
    message: str


class Attempt(Schema):
    slot: str
    started_at: datetime | None
    ended_at: datetime | None
    outcome: str
    wall_seconds: float = Field(description="So far, if it still runs")
    cpu_seconds: float
    memory_mb: int
    disk_kb: int


@router.get("pools/{pool}/jobs")
def list_jobs(
    request: UserRequest, pool: str, wanted: Query[JobFilter], why: bool = False
) -> AdPage:
    """As `condor_q -json` and `condor_history -json` print them.

    With `why`, each idle job's `WaitReason` is what the pages show, in any kind of pool.
    """
    found = pool_named(pool)
    jobs = wanted.jobs(request.auth, found).prefetch_related("submission")
    if wanted.sort:
        rows = list(jobs_sorted(jobs, wanted.sort, found.now)[wanted.offset :][: wanted.limit + 1])
        page, following = rows[: wanted.limit], wanted.following(len(rows))
    else:
        page, following = wanted.cut(jobs)
    ads = list(job_ads(page, request.auth))
    for job, ad in zip(page, ads, strict=True):
        if why and job.status == Job.Status.IDLE:
            ad["WaitReason"] = job.wait_in(found).sentence
    return AdPage(items=[ad.to_json() for ad in ads], next=following)


@router.get("pools/{pool}/job-batches")
def list_batches(request: UserRequest, pool: str, wanted: Query[BatchFilter]) -> Page[BatchSummary]:
    """The submissions that have a matching job, each with its counts by status."""
    found = pool_named(pool)
    listed = JobList(request.auth, found, wanted.selected)
    rows = listed.batches(wanted.sort, wanted.offset, wanted.limit + 1)
    ranges = listed.proc_ranges(shown := rows[: wanted.limit])
    items = [_summary(it, *ranges[it.submission.pk]) for it in shown if it.submission.pk in ranges]
    return Page(items=items, next=wanted.following(len(rows)))


def _summary(batch: Batch, first_proc: int, last_proc: int) -> BatchSummary:
    submission = batch.submission
    return BatchSummary(
        **{name: getattr(submission, name) for name in ("cluster_id", "schedd", "name", "owner")},
        submitted_at=submission.created_at,
        jobs=_by_name(batch.counts),
        matching=_by_name(batch.matching),
        first_proc=first_proc,
        last_proc=last_proc,
        reason=batch.reason,
    )


def _by_name(counts: Counter[int]) -> dict[str, int]:
    return {status.name.lower(): counts[status] for status in Job.Status}


@router.get("pools/{pool}/job-holds")
def list_holds(request: UserRequest, pool: str, wanted: Query[HoldFilter]) -> Page[HoldCause]:
    """Held jobs by cause, the commonest first, each with its largest batches."""
    held = jobs_selected(request.auth, pool_named(pool), wanted.selection([], "held"))
    return wanted.page_of(hold_causes(held))


@router.get("pools/{pool}/jobs/{job}/events")
def list_events(request: UserRequest, pool: str, job: str, paging: Query[Paging]) -> Page[Event]:
    """The job's timeline, oldest first."""
    return paging.page(one_job(request.auth, pool, job).events.all(), Event.from_orm)


@router.get("pools/{pool}/jobs/{job}/attempts")
def list_attempts(
    request: UserRequest, pool: str, job: str, paging: Query[Paging]
) -> Page[Attempt]:
    """Each run of the job, oldest first, with its run time and what it used."""
    found = one_job(request.auth, pool, job)
    runs, following = paging.cut(found.runs.all())
    plain = ("started_at", "ended_at", "cpu_seconds", "memory_mb", "disk_kb")
    items = [
        Attempt(
            slot=run.slot_name,
            outcome=run.outcome or run.phase,
            wall_seconds=run.wall_seconds_at(found.pool.now),
            **{name: getattr(run, name) for name in plain},
        )
        for run in runs
    ]
    return Page(items=items, next=following)


def one_job(reader: User, pool: str, name: str) -> Job:
    if "." not in name.partition("@")[0]:
        raise InvalidError("Name one job, as in 12.3.", "job")
    return jobs_meant(reader, pool_named(pool), name).select_related("submission")[0]
