"""Queueing the jobs of a submit file. The server's own disk and environment are never read."""

import errno
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from tempfile import TemporaryFile
from typing import IO, cast

from django.db.models import F
from django.utils import timezone

from matchmaking.classad import ClassAd, as_stored
from matchmaking.engine.admission import admit, admit_to_storage
from matchmaking.engine.job_policy import has_periodic_rules
from matchmaking.engine.scopes import Scopes
from matchmaking.formats import submit
from matchmaking.formats.errors import FormatError, Notice
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.submit.inputs import DECIDING_KEYS
from matchmaking.formats.text import storable
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.files import content_chunks, content_path
from matchmaking.models.policy import scopes_of
from matchmaking.models.submit_templates import SubmitContext
from matchmaking.services.audit import audit
from matchmaking.services.batch_mail import batch_watch, notification_doubts, notifications_of
from matchmaking.services.bulk import batches
from matchmaking.services.checks import require_actions, require_storable
from matchmaking.services.errors import ConflictError, InvalidError, ServiceError
from matchmaking.services.job_platforms import platforms_set
from matchmaking.services.job_previews import SubmitPreview, submit_outlook
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.queue_limits import require_queue_room
from matchmaking.services.uploads import make_room, upload_store, uploads_missing
from matchmaking.services.usage import submitters_ensure

MAX_SOURCE_LENGTH = 16 * 1024 * 1024
MAX_LISTING_BYTES = 256 * 1024 * 1024
MAX_NAME_LENGTH = 200
INPUT_ATTRIBUTES = (*DECIDING_KEYS, "shouldtransferfiles")
# These live in the job's own columns.
COLUMNS = {"procid", "jobstatus", "jobprio", "holdreason", "holdreasoncode", "holdreasonsubcode"}

Inputs = list[dict[str, object]]


@dataclass(frozen=True)
class SubmitRequest:
    text: str
    manifest: submit.Manifest  # its files are `attached`, or were stored with `upload_store`
    name: str = "job.sub"
    overrides: Mapping[str, str] = field(default_factory=dict)
    request_id: str = ""  # a repeated request with the same one queues nothing
    # Each file's chunks, by its hash. They are stored only if the jobs are queued.
    attached: Mapping[str, Callable[[], Iterable[bytes]]] = field(default_factory=dict)
    max_jobs: int = submit.MAX_JOBS  # lower for a review that nobody asked for


@dataclass(frozen=True)
class Receipt:
    submission: Submission
    jobs: int
    warnings: list[Notice]


def submission_create(*, actor: User, pool: Pool, request: SubmitRequest) -> Receipt:
    """Raises FormatError for a file that is refused, and then stores nothing."""
    require_actions(pool)
    _require_sound(request)
    if earlier := _earlier(actor, pool, request):
        return earlier
    _require_uploaded(actor, request)
    # Reading a large file takes a while, so it is done outside the lock, on a reserved number.
    cluster_id = _cluster_id_reserve(pool)
    try:
        scopes = scopes_of(pool)
        listings: set[str] = set()
        preview = _read(actor, pool, request, scopes, cluster_id, listings)
        inputs = _inputs_store(actor, request, preview.read, listings)
    except (FormatError, ServiceError):
        _cluster_id_return(pool, cluster_id)
        # Another try may have been queued meanwhile, and have used up the room.
        if earlier := _earlier(actor, pool, request):
            return earlier
        raise
    submission, jobs = _records(actor, pool, request, preview.read, cluster_id)
    accounts = {job.get("AccountingGroup") for job in preview.read.jobs}
    submitters = (f"{each if isinstance(each, str) else actor}@{pool.domain}" for each in accounts)
    manifest, notifications = _manifest_kept(request, inputs), notifications_of(preview.read)
    with pool_locked(pool.pk):
        if earlier := _earlier(actor, pool, request):
            _cluster_id_return(pool, cluster_id)
            return earlier
        submission.save()
        if request.manifest.entries or request.manifest.variables or request.overrides:
            overrides = json.dumps(dict(request.overrides))
            SubmitContext.objects.create(
                submission=submission, manifest=manifest, overrides=overrides
            )
        batch_watch(submission, notifications)
        for hashes in batches(inputs):
            submission.uploads.add(*actor.uploads.filter(sha256__in=hashes))
        for batch in batches(jobs):
            Job.objects.bulk_create(batch)
        submitters_ensure(pool, submitters, scopes)
        audit(actor, "job.submit", submission, pool, jobs=len(jobs))
        cycle_request(pool)
    return Receipt(submission, len(jobs), preview.warnings)


def submission_preview(*, actor: User, pool: Pool, request: SubmitRequest) -> SubmitPreview:
    """The jobs that `submission_create` would queue, and their chances. It refuses alike."""
    require_actions(pool)
    _require_sound(request)
    return _read(actor, pool, request, scopes_of(pool), pool.last_cluster_id + 1, set())


def _read(
    actor: User,
    pool: Pool,
    request: SubmitRequest,
    scopes: Scopes,
    cluster_id: int,
    listings: set[str],
) -> SubmitPreview:
    """Adds to `listings` the hashes of the files that the submit file itself reads."""
    read = submit.read_submit(
        request.text,
        submit.ManifestWorkspace(request.manifest, partial(_listing_of, actor, request, listings)),
        name=request.name,
        cluster_id=cluster_id,
        overrides=request.overrides,
        owner=actor.username,
        max_jobs=request.max_jobs,
        default_memory_mb=as_stored(scopes.settings.default_memory),
    )
    require_queue_room(actor, pool, len(read.jobs), scopes.settings)
    sizes = _input_sizes(request, read)
    if to_come := sum(sizes[each] for each in uploads_missing(user=actor, hashes=sizes)):
        make_room(actor, to_come)
    now = timezone.now()
    hints = admit(read, actor.username, pool.domain, scopes.settings, now.timestamp())
    hints += platforms_set(pool, read, scopes.settings.platforms, partial(_opened, actor, request))
    hints += notification_doubts(actor, pool, read)
    admit_to_storage(read, actor.unix_account, scopes.settings)
    return submit_outlook(pool, read, hints, scopes, now)


def _input_sizes(request: SubmitRequest, read: submit.Submission) -> dict[str, int]:
    sizes = {}
    for path in read.sources:
        entry = request.manifest.entries[path]
        if entry.sha256 is None:
            raise FormatError(read.end, f"the content of {path} was not sent; upload it")
        sizes[entry.sha256] = entry.size
    return sizes


def _inputs_store(
    actor: User, request: SubmitRequest, read: submit.Submission, listings: set[str]
) -> set[str]:
    """Returns the hashes of all the files that it takes to run these jobs again."""
    sizes = _input_sizes(request, read)
    for entry in request.manifest.entries.values():
        if entry.sha256 and entry.sha256 in listings:
            sizes[entry.sha256] = entry.size
    for sha256 in sizes.keys() & request.attached.keys():
        chunks = request.attached[sha256]()
        upload_store(user=actor, chunks=chunks, sha256=sha256, size=sizes[sha256])
    return set(sizes)


def _manifest_kept(request: SubmitRequest, used: set[str]) -> str:
    """Without the uploads that nothing named, which would later seem to be lost."""
    entries = request.manifest.entries.items()
    kept = {path: entry for path, entry in entries if not entry.sha256 or entry.sha256 in used}
    return json.dumps(
        request.manifest.model_copy(update={"entries": kept}).model_dump(exclude={"seed", "time"})
    )


def _listing_of(actor: User, request: SubmitRequest, listings: set[str], sha256: str) -> bytes:
    """A file that the submit file itself reads: a list of items, or an include."""
    listings.add(sha256)
    if sha256 in request.attached:
        chunks = request.attached[sha256]()
    elif actor.uploads.filter(sha256=sha256).exists():
        chunks = content_chunks(sha256)
    else:
        raise OSError(errno.ENOENT, "it has not been uploaded")
    content = bytearray()
    for chunk in chunks:
        content += chunk
        if len(content) > MAX_LISTING_BYTES:
            raise OSError(errno.EFBIG, f"it is larger than {MAX_LISTING_BYTES // 2**20} MiB")
    return bytes(content)


@contextmanager
def _opened(actor: User, request: SubmitRequest, path: str) -> Iterator[IO[bytes] | None]:
    sha256 = request.manifest.entries[path].sha256 or ""
    if sha256 in request.attached:
        with TemporaryFile() as copy:
            copy.writelines(request.attached[sha256]())
            yield copy
    elif uploads_missing(user=actor, hashes=[sha256]):
        yield None
    else:
        with content_path(sha256).open("rb") as file:
            yield file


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
        inputs=_inputs(read, first, request.manifest),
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
            job.inputs = _inputs(read, ad, request.manifest)
        if ad.get("JobStatus") == Job.Status.HELD:
            job.status, job.reason = Job.Status.HELD, "Submitted on hold."
            job.hold_code, job.holds = HoldCode.SUBMITTED_ON_HOLD, 1
        jobs.append(job)
    return submission, jobs


def _stored(ad: ClassAd) -> dict[str, object]:
    return {k: value for k, value in ad.to_json(own=True).items() if k.lower() not in COLUMNS}


def _inputs(read: submit.Submission, job: ClassAd, manifest: submit.Manifest) -> Inputs:
    return [
        {
            "path": path,
            "role": role,
            "sha256": manifest.entries[source].sha256,
            "size": manifest.entries[source].size,
            "executable": role == "executable" or manifest.entries[source].executable,
        }
        for path, source, role in read.inputs(job)
    ]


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
