"""Files on their way to and from jobs."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from matchmaking.formats.protocol import MAX_STREAM_BYTES
from matchmaking.models import Run, Upload, User
from matchmaking.models.files import content_path
from matchmaking.models.runs import Stream
from matchmaking.services.bulk import batches
from matchmaking.services.errors import InvalidError, TooLargeError

MAX_UPLOAD_BYTES = 4 * 1024**3
# An agent that cuts a stream at its limit adds a closing note.
STREAM_ALLOWANCE = MAX_STREAM_BYTES + 4096


def upload_store(*, user: User, chunks: Iterable[bytes], expected: str | None = None) -> Upload:
    with _received(chunks, MAX_UPLOAD_BYTES) as (path, sha256, size):
        if expected not in (None, sha256):
            raise InvalidError("The file does not match its hash: it changed or was cut short.")
        _move(path, content_path(sha256))
    return Upload.objects.get_or_create(user=user, sha256=sha256, defaults={"size": size})[0]


def uploads_missing(*, user: User, hashes: Iterable[str]) -> set[str]:
    missing = set(hashes)
    for batch in batches(list(missing)):
        missing -= set(user.uploads.filter(sha256__in=batch).values_list("sha256", flat=True))
    return missing


def stream_store(*, run: Run, stream: Stream, chunks: Iterable[bytes], length: int) -> None:
    with _received(chunks, STREAM_ALLOWANCE) as (path, _, size):
        if size != length:
            raise InvalidError(f"Only {size:,} of {length:,} bytes arrived.")
        _move(path, run.stream_path(stream))


@contextmanager
def _received(chunks: Iterable[bytes], limit: int) -> Iterator[tuple[Path, str, int]]:
    """The bytes in a temporary file, with their hash and size."""
    incoming = Path(settings.DATA_DIR, "incoming")
    incoming.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=incoming)
    try:
        hasher, size = hashlib.sha256(), 0
        with os.fdopen(descriptor, "wb") as file:
            for chunk in chunks:
                size += len(chunk)
                if size > limit:
                    raise TooLargeError(f"A file may have at most {limit // 1024**2:,} MB.")
                hasher.update(chunk)
                file.write(chunk)
            file.flush()
            os.fsync(descriptor)
        yield Path(name), hasher.hexdigest(), size
    finally:
        Path(name).unlink(missing_ok=True)


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    source.replace(destination)
