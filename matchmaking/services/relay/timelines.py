"""The events of jobs that were submitted here, from the changes that the mirror shows."""

from django.db.models import OuterRef, Subquery

from matchmaking.bridge.spool_terms import SPOOLING
from matchmaking.formats.job_records import EventDetails
from matchmaking.models import Job, JobEvent, Submission
from matchmaking.services.bulk import BATCH
from matchmaking.services.pools import any_pool_locked

Kind = JobEvent.Kind


def hold_details(code: int, subcode: int) -> dict[str, object]:
    return EventDetails(hold_code=code, hold_subcode=subcode).model_dump(exclude_none=True)


def timelines_extend(submission: Submission) -> None:
    """A state that came and went between two readings leaves no event."""
    last = JobEvent.objects.filter(job=OuterRef("pk")).order_by("-pk").values("kind")[:1]
    with any_pool_locked(submission.pool_id):
        jobs = submission.jobs.filter(retrieval=None)
        lasts = dict(jobs.values_list("pk", Subquery(last)))
        events = [_news(job, lasts[job.pk] or "") for job in jobs.defer("ad")]
        JobEvent.objects.bulk_create(filter(None, events), BATCH)


def _news(job: Job, last: str) -> JobEvent | None:
    if job.status == Job.Status.HELD and job.hold_code != SPOOLING and last != Kind.HELD:
        return _event(job, Kind.HELD, job.reason, hold_details(job.hold_code, job.hold_subcode))
    if job.status in Job.ON_A_SLOT and last != Kind.STARTED:
        return _started(job)
    if job.status == Job.Status.REMOVED and last != Kind.REMOVED:
        return _event(job, Kind.REMOVED, job.reason, {})
    if job.status == Job.Status.IDLE and last == Kind.HELD:
        return _event(job, Kind.RELEASED, "Released.", {})
    if job.status == Job.Status.IDLE and last == Kind.STARTED:
        return _event(job, Kind.REQUEUED, "Queued to run again.", {})
    return None


def timeline_end(job: Job) -> None:
    """For a completed job. A waiting client takes this to mean that its output can be asked for."""
    has_start = job.events.order_by("-pk").values_list("kind", flat=True).first() == Kind.STARTED
    details = EventDetails(
        exit_code=job.exit_code,
        exit_signal=job.exit_signal,
        wall_seconds=job.wall_seconds,
        cpu_seconds=job.cpu_seconds,
        memory_mb=job.memory_mb,
        disk_kb=job.disk_kb,
    ).model_dump(exclude_none=True)
    how = (
        f"with code {job.exit_code}" if job.exit_signal is None else f"on signal {job.exit_signal}"
    )
    ending = [
        _event(job, Kind.EXITED, f"Exited {how}.", details),
        _event(job, Kind.COMPLETED, "", {}),
    ]
    JobEvent.objects.bulk_create(ending if has_start else [_started(job), *ending])


def _started(job: Job) -> JobEvent:
    event = _event(job, Kind.STARTED, f"Started on {job.slot_name}.", {"slot": job.slot_name})
    event.at = job.started_at or event.at
    return event


def _event(job: Job, kind: str, message: str, details: dict[str, object]) -> JobEvent:
    return JobEvent(job=job, at=job.status_since, kind=kind, message=message, details=details)
