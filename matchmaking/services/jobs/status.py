"""The one way in which a job's status changes. Callers hold the pool's lock."""

from collections.abc import Mapping
from datetime import datetime

from django.db.models import F

from matchmaking.engine.jobs.policy import Fate, Verdict
from matchmaking.models import Job, JobEvent
from matchmaking.models.jobs import UNSEEN, JobQuerySet
from matchmaking.services.bulk import BATCH


def jobs_move(
    jobs: JobQuerySet,
    status: Job.Status,
    event: JobEvent.Kind,
    message: str,
    now: datetime,
    details: Mapping[str, object] | None = None,
    **fields: object,
) -> None:
    """Set the status and any other `fields`, and add the event to each job's timeline."""
    events = (
        JobEvent(job_id=job_id, at=now, kind=event, message=message, details=details or {})
        for job_id in jobs.values_list("pk", flat=True)
    )
    JobEvent.objects.bulk_create(events, BATCH)
    jobs.update(**status_fields(status, now) | fields)


def job_move(job: Job, status: Job.Status, now: datetime) -> None:
    """In memory, for a row that was read under the lock. The caller saves it and its event."""
    vars(job).update(status_fields(status, now), version=job.version + 1)


def jobs_hold(jobs: JobQuerySet, reason: str, code: int, subcode: int, now: datetime) -> None:
    codes = {"hold_code": code, "hold_subcode": subcode}
    fields = {"reason": reason, "holds": F("holds") + 1, **codes}
    jobs_move(jobs, Job.Status.HELD, JobEvent.Kind.HELD, reason, now, codes, **fields)


def jobs_remove(jobs: JobQuerySet, reason: str, now: datetime) -> None:
    jobs_move(jobs, Job.Status.REMOVED, JobEvent.Kind.REMOVED, reason, now, reason=reason)


def jobs_release(jobs: JobQuerySet, reason: str, now: datetime) -> None:
    jobs_move(jobs, Job.Status.IDLE, JobEvent.Kind.RELEASED, reason, now, not_before=None)


def verdict_apply(jobs: JobQuerySet, verdict: Verdict, now: datetime) -> None:
    """The change of status that a rule asks for. Stopping a run is the caller's part."""
    match verdict.fate:
        case Fate.HOLD:
            jobs_hold(jobs, verdict.sentence, verdict.hold_code, verdict.hold_subcode, now)
        case Fate.RELEASE:
            jobs_release(jobs, verdict.sentence, now)
        case Fate.REMOVE:
            jobs_remove(jobs, verdict.sentence, now)
        case Fate.RETRY:
            message = f"Queued to run again. {verdict.sentence}"
            jobs_move(jobs, Job.Status.IDLE, JobEvent.Kind.REQUEUED, message, now)


def status_fields(status: Job.Status, now: datetime) -> dict[str, object]:
    """What to update for a new status: the old one's reason goes, and a planned match is void."""
    return {
        "status": status,
        "status_since": now,
        "version": F("version") + 1,
        "reason": "",
        "wait_cause": UNSEEN.cause if status == Job.Status.IDLE else "",
        "hold_code": 0,
        "hold_subcode": 0,
    }
