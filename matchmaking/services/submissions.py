"""Queueing the jobs of a submit file. The server's own disk and environment are never read."""

from pathlib import PurePosixPath
from typing import cast

from django.db.models import F
from django.utils import timezone

from matchmaking.classad import ClassAd
from matchmaking.engine.job_policy import has_periodic_rules
from matchmaking.formats import submit
from matchmaking.formats.errors import FormatError
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.submit.inputs import DECIDING_KEYS
from matchmaking.formats.text import storable
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.audit import audit
from matchmaking.services.batch_mail import batch_watch, notifications_of
from matchmaking.services.bulk import batches
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import ConflictError, InvalidError, ServiceError
from matchmaking.services.job_previews import SubmitPreview, submit_outlook
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.relay import submits
from matchmaking.services.relay.seam import relayed
from matchmaking.services.submit_reading import (
    Receipt,
    SubmitRequest,
    context_keep,
    inputs_of,
    inputs_store,
    read_checked,
    require_submitter,
)
from matchmaking.services.uploads import uploads_missing
from matchmaking.services.usage import submitters_ensure

__all__ = ["Receipt", "SubmitRequest", "submission_create", "submission_preview"]

MAX_SOURCE_LENGTH = 16 * 1024 * 1024
MAX_NAME_LENGTH = 200
INPUT_ATTRIBUTES = (*DECIDING_KEYS, "shouldtransferfiles")
# These live in the job's own columns.
COLUMNS = {"procid", "jobstatus", "jobprio", "holdreason", "holdreasoncode", "holdreasonsubcode"}


def submission_create(*, actor: User, pool: Pool, request: SubmitRequest) -> Receipt:
    """Raises FormatError for a file that is refused, and then stores nothing."""
    require_submitter(actor, pool)
    _require_sound(request)
    if earlier := _earlier(actor, pool, request):
        return earlier
    _require_uploaded(actor, request)
    return _queue(pool, actor, request)


@relayed(submits.queue)
def _queue(pool: Pool, actor: User, request: SubmitRequest) -> Receipt:
    # Reading a large file takes a while, so it is done outside the lock, on a reserved number.
    cluster_id = _cluster_id_reserve(pool)
    try:
        scopes = scopes_of(pool)
        listings: set[str] = set()
        read, hints = read_checked(actor, pool, request, scopes, cluster_id, listings)
        preview = submit_outlook(pool, read, hints, scopes, timezone.now())
        inputs = inputs_store(actor, request, read, listings)
    except (FormatError, ServiceError):
        _cluster_id_return(pool, cluster_id)
        # Another try may have been queued meanwhile, and have used up the room.
        if earlier := _earlier(actor, pool, request):
            return earlier
        raise
    submission, jobs = _records(actor, pool, request, read, cluster_id)
    accounts = {job.get("AccountingGroup") for job in read.jobs}
    submitters = (f"{each if isinstance(each, str) else actor}@{pool.domain}" for each in accounts)
    notifications = notifications_of(read)
    with pool_locked(pool.pk):
        if earlier := _earlier(actor, pool, request):
            _cluster_id_return(pool, cluster_id)
            return earlier
        submission.save()
        context_keep(actor, submission, request, inputs)
        batch_watch(submission, notifications)
        for batch in batches(jobs):
            Job.objects.bulk_create(batch)
        submitters_ensure(pool, submitters, scopes)
        audit(actor, "job.submit", submission, pool, jobs=len(jobs))
        cycle_request(pool)
    return Receipt(submission, len(jobs), preview.warnings)


def submission_preview(*, actor: User, pool: Pool, request: SubmitRequest) -> SubmitPreview:
    """The jobs that `submission_create` would queue, and their chances. It refuses alike."""
    require_submitter(actor, pool)
    _require_sound(request)
    scopes = scopes_of(pool)
    read, hints = read_checked(actor, pool, request, scopes, pool.last_cluster_id + 1, set())
    return submit_outlook(pool, read, hints, scopes, timezone.now())


def _records(
    actor: User, pool: Pool, request: SubmitRequest, read: submit.Submission, cluster_id: int
) -> tuple[Submission, list[Job]]:
    now, first = timezone.now(), read.jobs[0]
    name = first.evaluate("JobBatchName")
    name = name if isinstance(name, str) else PurePosixPath(str(first["Cmd"])).name
    submission = Submission(
        pool=pool,
        cluster_id=cluster_id,
        user=actor,
        owner=actor.username,
        name=storable(name[:MAX_NAME_LENGTH]),
        created_at=now,
        ad=_stored(read.shared),
        inputs=inputs_of(read, first, request.manifest),
        source=request.text,
        request_id=request.request_id,
        has_periodic_rules=any(map(has_periodic_rules, [read.shared, *read.jobs])),
    )
    shares_inputs = first.own.keys().isdisjoint(INPUT_ATTRIBUTES)
    jobs: list[Job] = []
    for ad in read.jobs:
        job = Job(
            pool=pool,
            submission=submission,
            proc_id=len(jobs),
            ad=_stored(ad),
            priority=cast("int", ad.get("JobPrio", 0)),
            status_since=now,
        )
        if not (shares_inputs and ad.own.keys().isdisjoint(INPUT_ATTRIBUTES)):
            job.inputs = inputs_of(read, ad, request.manifest)
        if ad.get("JobStatus") == Job.Status.HELD:
            job.status, job.reason = Job.Status.HELD, "Submitted on hold."
            job.hold_code, job.holds = HoldCode.SUBMITTED_ON_HOLD, 1
        jobs.append(job)
    return submission, jobs


def _stored(ad: ClassAd) -> dict[str, object]:
    return {k: value for k, value in ad.to_json(own=True).items() if k.lower() not in COLUMNS}


def _require_sound(request: SubmitRequest) -> None:
    require_storable(request.text, "submit file", MAX_SOURCE_LENGTH)
    require_storable(request.name, "file name")
    overrides = "\n".join(map("=".join, request.overrides.items()))
    require_storable(overrides, "overrides", submit.MAX_FILE_BYTES)
    require_storable(request.request_id, "request id", 64)


def _require_uploaded(actor: User, request: SubmitRequest) -> None:
    stored = {
        entry.sha256: path for path, entry in request.manifest.entries.items() if entry.sha256
    }
    if missing := uploads_missing(user=actor, hashes=stored.keys() - request.attached.keys()):
        raise InvalidError(f"The file {stored[min(missing)]} has not been uploaded.")


def _earlier(actor: User, pool: Pool, request: SubmitRequest) -> Receipt | None:
    if not request.request_id:
        return None
    submission = pool.submissions.filter(user=actor, request_id=request.request_id).first()
    if submission and submission.source != request.text:
        raise ConflictError(
            f"This request id was used for another submit file, queued as {submission.cluster_id}."
        )
    return Receipt(submission, submission.jobs.count(), []) if submission else None


def _cluster_id_reserve(pool: Pool) -> int:
    with pool_locked(pool.pk) as locked:
        locked.last_cluster_id += 1
        locked.save(update_fields=["last_cluster_id"])
    return locked.last_cluster_id


def _cluster_id_return(pool: Pool, cluster_id: int) -> None:
    """Unless a later one has been reserved."""
    unused = Pool.objects.filter(pk=pool.pk, last_cluster_id=cluster_id)
    unused.update(last_cluster_id=F("last_cluster_id") - 1)
