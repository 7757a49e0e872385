"""Queueing the jobs of a submit file. The server's own disk and environment are never read."""

from itertools import starmap
from pathlib import PurePosixPath

from django.db.models import F
from django.utils import timezone

from matchmaking.classad import ClassAd
from matchmaking.classad.json_form import attributes_to_json
from matchmaking.engine.jobs.policy import has_periodic_rules
from matchmaking.formats import submit
from matchmaking.formats.errors import FormatError
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.submit.inputs import DECIDING_KEYS
from matchmaking.formats.text import storable
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.accounting.usage import submitters_ensure
from matchmaking.services.audit import audit
from matchmaking.services.bulk import PlainRow, rows_insert, without_waiting
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import ConflictError, InvalidError, ServiceError
from matchmaking.services.mail.batches import batch_watch, notifications_of
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.relay import submits
from matchmaking.services.relay.seam import relayed
from matchmaking.services.submit.previews import SubmitPreview, submit_outlook
from matchmaking.services.submit.reading import (
    Receipt,
    SubmitRequest,
    context_keep,
    inputs_of,
    inputs_store,
    read_checked,
    require_submitter,
)
from matchmaking.services.submit.uploads import uploads_missing

__all__ = ["Receipt", "SubmitRequest", "submission_create", "submission_preview"]

MAX_SOURCE_LENGTH = 16 * 1024 * 1024
MAX_NAME_LENGTH = 200
INPUT_ATTRIBUTES = (*DECIDING_KEYS, "shouldtransferfiles")
# These live in the job's own columns.
COLUMNS = {"procid", "jobstatus", "jobprio", "holdreason", "holdreasoncode", "holdreasonsubcode"}
IDLE = {"status": Job.Status.IDLE.value, "reason": "", "hold_code": 0, "holds": 0}
ON_HOLD = {
    "status": Job.Status.HELD.value,
    "reason": "Submitted on hold.",
    "hold_code": HoldCode.SUBMITTED_ON_HOLD,
    "holds": 1,
}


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
    submission, jobs = _submission(actor, pool, request, read, cluster_id), len(read.jobs)
    accounts = {job.lookup("accountinggroup") for job in read.jobs}
    submitters = (f"{each if isinstance(each, str) else actor}@{pool.domain}" for each in accounts)
    notifications = notifications_of(read)
    with pool_locked(pool.pk):
        if earlier := _earlier(actor, pool, request):
            _cluster_id_return(pool, cluster_id)
            return earlier
        submission.save()
        context_keep(actor, submission, request, inputs)
        batch_watch(submission, notifications)
        with without_waiting():
            _jobs_insert(submission, read, request)
        submitters_ensure(pool, submitters, scopes)
        audit(actor, "job.submit", submission, pool, jobs=jobs)
        cycle_request(pool)
    return Receipt(submission, jobs, preview.warnings)


def submission_preview(*, actor: User, pool: Pool, request: SubmitRequest) -> SubmitPreview:
    """The jobs that `submission_create` would queue, and their chances. It refuses alike."""
    require_submitter(actor, pool)
    _require_sound(request)
    scopes = scopes_of(pool)
    read, hints = read_checked(actor, pool, request, scopes, pool.last_cluster_id + 1, set())
    return submit_outlook(pool, read, hints, scopes, timezone.now())


def _submission(
    actor: User, pool: Pool, request: SubmitRequest, read: submit.Submission, cluster_id: int
) -> Submission:
    now, first = timezone.now(), read.jobs[0]
    name = first.evaluate("JobBatchName")
    name = name if isinstance(name, str) else PurePosixPath(str(first["Cmd"])).name
    return Submission(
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


def _jobs_insert(submission: Submission, read: submit.Submission, request: SubmitRequest) -> None:
    """In the order of their numbers."""
    shares_inputs = read.jobs[0].own.keys().isdisjoint(INPUT_ATTRIBUTES)

    def row(proc_id: int, ad: ClassAd) -> PlainRow:
        has_own_inputs = not (shares_inputs and ad.own.keys().isdisjoint(INPUT_ATTRIBUTES))
        is_held = ad.lookup("jobstatus") == Job.Status.HELD
        return {
            "proc_id": proc_id,
            "ad": _stored(ad),
            "priority": ad.lookup("jobprio") or 0,
            "inputs": inputs_of(read, ad, request.manifest) if has_own_inputs else None,
            **(ON_HOLD if is_held else IDLE),
        }

    now = submission.created_at
    pattern = Job(pool=submission.pool, submission=submission, queued_at=now, status_since=now)
    rows_insert(pattern, starmap(row, enumerate(read.jobs)))


def _stored(ad: ClassAd) -> dict[str, object]:
    return attributes_to_json(each for each in ad.own_items() if each[0].lower() not in COLUMNS)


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
