"""Storing files by their hash, each charged to the users who sent it."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone
from filelock import FileLock

from matchmaking.models import Job, Pool, Upload, User
from matchmaking.models.files import content_path
from matchmaking.models.policy import scopes_of
from matchmaking.services.bulk import batches
from matchmaking.services.disk_room import require_disk_room
from matchmaking.services.errors import InvalidError, TooLargeError
from matchmaking.services.machines.suspects import runs_in_doubt

MB = 2**20
# An input is kept this long before and after its submit, so that the next need not send it again.
INPUT_GRACE = timedelta(days=1)


def storage_quota(user: User) -> int:
    """In bytes. Only the first pool runs jobs, so its policy holds the quotas."""
    return int(scopes_of(Pool.objects.earliest("pk")).settings.quota_mb(user.username) * MB)


def make_room(user: User, size: int) -> None:
    """Before a refusal, delete what the next sweep would. Not for use inside a transaction."""
    try:
        require_room(user, size)
    except TooLargeError:
        uploads_collect(user.uploads.all())
        require_room(user, size)


def require_room(user: User, size: int) -> None:
    used, quota = User.objects.get(pk=user.pk).stored_bytes, storage_quota(user)
    if used + size > quota:
        raise TooLargeError(
            f"{user} has {used / MB:,.1f} of {quota / MB:,.1f} MB in use on the server, with no "
            f"room for {size / MB:,.1f} MB more. Free some with `poolweb discard JOB`, or ask an "
            "admin to raise STORAGE_QUOTA_MB."
        )


def storage_charge(user_id: int, size: int) -> None:
    User.objects.filter(pk=user_id).update(stored_bytes=F("stored_bytes") + size)


def upload_store(*, user: User, chunks: Iterable[bytes], sha256: str, size: int) -> Upload:
    """An input of jobs that the user is about to submit."""
    with upload_received(user, chunks, sha256, size) as upload:
        upload.kept_until = timezone.now() + INPUT_GRACE
        upload.save(update_fields=["kept_until"])
    return upload


@contextmanager
def upload_received(
    user: User, chunks: Iterable[bytes], sha256: str, size: int
) -> Iterator[Upload]:
    """Within the block nothing can delete the file, so that the caller can say why it is needed."""
    if not user.uploads.filter(sha256=sha256).exists():
        make_room(user, size)
    require_disk_room(size)
    with _in_temporary_file(chunks, sha256) as path, _content_lock(), transaction.atomic():
        arrived = {"size": path.stat().st_size}
        upload, is_new = user.uploads.get_or_create(sha256=sha256, defaults=arrived)
        if is_new:
            require_room(user, upload.size)
            storage_charge(user.pk, upload.size)
        _move_durably(path, content_path(sha256))
        yield upload


def uploads_missing(*, user: User, hashes: Iterable[str]) -> set[str]:
    """Those that are there are kept for the submit that is to come."""
    missing = set(hashes)
    for batch in batches(list(missing)):
        found = user.uploads.filter(sha256__in=batch)
        found.update(kept_until=timezone.now() + INPUT_GRACE)
        missing -= set(found.values_list("sha256", flat=True))
    return missing


def uploads_collect(candidates: QuerySet[Upload]) -> None:
    """Delete those that are no job's output, no input that a run may yet need, and past grace."""
    queued = Job.objects.queued().filter(submission__uploads=OuterRef("pk"))
    unused = candidates.filter(~Exists(queued), outputs=None, kept_until__lte=timezone.now())
    unused = unused.filter(~Exists(runs_in_doubt().filter(job__submission__uploads=OuterRef("pk"))))
    for ids in batches(list(unused.values_list("pk", flat=True))):
        with _content_lock():
            with transaction.atomic():
                doomed = list(unused.filter(pk__in=ids))
                for upload in doomed:
                    storage_charge(upload.user_id, -upload.size)
                Upload.objects.filter(pk__in=[upload.pk for upload in doomed]).delete()
            hashes = {upload.sha256 for upload in doomed}
            others = Upload.objects.filter(sha256__in=hashes).values_list("sha256", flat=True)
            for sha256 in hashes.difference(others):
                content_path(sha256).unlink(missing_ok=True)


def incoming_folder() -> Path:
    return Path(settings.DATA_DIR, "incoming")


def _content_lock() -> FileLock:
    """Keeps a deletion from taking the bytes of a file that is arriving again."""
    return FileLock(Path(settings.DATA_DIR, "files.lock"), poll_interval=0.005)


def _move_durably(source: Path, destination: Path) -> None:
    """A name outlives a power cut only once its folder is synced; so does a new folder's."""
    new_folders = [folder for folder in destination.parents if not folder.exists()]
    destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    source.replace(destination)
    for entry in (destination, *new_folders) if os.name == "posix" else ():
        descriptor = os.open(entry.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _in_temporary_file(chunks: Iterable[bytes], sha256: str) -> Iterator[Path]:
    incoming_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=incoming_folder())
    try:
        hasher = hashlib.sha256()
        with os.fdopen(descriptor, "wb") as file:
            for chunk in chunks:
                hasher.update(chunk)
                file.write(chunk)
            file.flush()
            os.fsync(descriptor)
        if hasher.hexdigest() != sha256:
            raise InvalidError("The file does not match its hash: it changed or was cut short.")
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
