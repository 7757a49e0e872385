"""Reading and checking a submit file against the user's uploads, and keeping those."""

import errno
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryFile
from typing import IO, TypedDict

from django.utils import timezone

from matchmaking.classad import ClassAd, as_stored
from matchmaking.engine.jobs.admission import admit, admit_to_storage
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats import submit
from matchmaking.formats.errors import FormatError, Notice
from matchmaking.models import Pool, Submission, User
from matchmaking.models.files import content_chunks, content_path
from matchmaking.models.submit_templates import SubmitContext
from matchmaking.services.bulk import batches
from matchmaking.services.checks import require_actions
from matchmaking.services.mail.batches import notification_doubts
from matchmaking.services.relay import admission
from matchmaking.services.relay.seam import relayed
from matchmaking.services.submit.platforms import Opener, platforms_set
from matchmaking.services.submit.queue_limits import require_queue_room
from matchmaking.services.submit.uploads import make_room, upload_store, uploads_missing

MAX_LISTING_BYTES = 256 * 1024 * 1024


class InputFile(TypedDict):
    path: str
    role: str
    sha256: str
    size: int
    executable: bool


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


def require_submitter(actor: User, pool: Pool) -> None:
    require_actions(pool)
    _owner_name(pool, actor)


def read_checked(
    actor: User,
    pool: Pool,
    request: SubmitRequest,
    scopes: Scopes,
    cluster_id: int,
    listings: set[str],
) -> tuple[submit.Submission, list[Notice]]:
    """With further warnings. Adds to `listings` the hashes of the files that the text reads."""
    owner = _owner_name(pool, actor)
    read = submit.read_submit(
        request.text,
        submit.ManifestWorkspace(request.manifest, partial(_listing_of, actor, request, listings)),
        name=request.name,
        cluster_id=cluster_id,
        overrides=request.overrides,
        owner=owner,
        max_jobs=request.max_jobs,
        default_memory_mb=as_stored(scopes.settings.default_memory),
    )
    require_queue_room(actor, pool, len(read.jobs), scopes.settings)
    sizes = _input_sizes(request, read)
    if to_come := sum(sizes[each] for each in uploads_missing(user=actor, hashes=sizes)):
        make_room(actor, to_come)
    hints = admit(read, owner, pool.domain, scopes.settings, timezone.now().timestamp())
    opener = partial(_opened, actor, request)
    return read, hints + _complete(pool, actor, read, scopes.settings, opener)


@relayed(admission.owner_name)
def _owner_name(pool: Pool, actor: User) -> str:
    return actor.username


@relayed(admission.complete)
def _complete(
    pool: Pool, actor: User, read: submit.Submission, settings: PoolSettings, opener: Opener
) -> list[Notice]:
    hints = platforms_set(pool, read, settings.platforms, opener)
    hints += notification_doubts(actor, pool, read)
    admit_to_storage(read, actor.unix_account, settings)
    return hints


def _input_sizes(request: SubmitRequest, read: submit.Submission) -> dict[str, int]:
    sizes = {}
    for path in read.sources:
        entry = request.manifest.entries[path]
        if entry.sha256 is None:
            raise FormatError(read.end, f"the content of {path} was not sent; upload it")
        sizes[entry.sha256] = entry.size
    return sizes


def inputs_store(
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


def context_keep(
    actor: User, submission: Submission, request: SubmitRequest, inputs: set[str]
) -> None:
    """What it takes, beside its text, to run the submission again."""
    if request.manifest.entries or request.manifest.variables or request.overrides:
        SubmitContext.objects.create(
            submission=submission,
            manifest=_manifest_kept(request, inputs),
            overrides=json.dumps(dict(request.overrides)),
        )
    for hashes in batches(inputs):
        submission.uploads.add(*actor.uploads.filter(sha256__in=hashes))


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


def inputs_of(read: submit.Submission, job: ClassAd, manifest: submit.Manifest) -> list[InputFile]:
    return [
        {
            "path": path,
            "role": role,
            "sha256": manifest.entries[source].sha256 or "",
            "size": manifest.entries[source].size,
            "executable": role == "executable" or manifest.entries[source].executable,
        }
        for path, source, role in read.inputs(job)
    ]
