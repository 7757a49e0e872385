"""A backup's container: a gzipped tar of plain files, written and read in one pass.

`tarfile` would remember every member, and read an extended header of any size into memory.
"""

import gzip
import tarfile
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO

BLOCK = tarfile.BLOCKSIZE
CHUNK_BYTES = 2**20
MAX_END_BYTES = 2 * tarfile.RECORDSIZE


class ArchiveError(Exception):
    pass


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    chunks: Iterator[bytes]


class ArchiveWriter:
    """Without `finish`, what it wrote is no archive that `members` accepts."""

    def __init__(self, target: IO[bytes]) -> None:
        self._target = target
        self._gzip = zlib.compressobj(level=1, wbits=16 + zlib.MAX_WBITS)

    def add(self, name: str, content: bytes) -> None:
        self._add(name, len(content), [content])

    def add_file(self, name: str, size: int, file: IO[bytes]) -> None:
        self._add(name, size, _chunks(file, size))

    def finish(self) -> None:
        self._write(bytes(2 * BLOCK))
        self._target.write(self._gzip.flush())
        self._target.flush()

    def _add(self, name: str, size: int, chunks: Iterable[bytes]) -> None:
        header = tarfile.TarInfo(name)
        header.size, header.mode, header.mtime = size, 0o600, int(time.time())
        self._write(header.tobuf(tarfile.GNU_FORMAT))
        for chunk in chunks:
            self._write(chunk)
        self._write(bytes(-size % BLOCK))

    def _write(self, content: bytes) -> None:
        self._target.write(self._gzip.compress(content))


def members(source: IO[bytes]) -> Iterator[Member]:
    """Read each to its end before asking for the next. The checksum is checked after the last."""
    with gzip.GzipFile(fileobj=source, mode="rb") as file:
        while (block := b"".join(_chunks(file, BLOCK))) != bytes(BLOCK):
            try:
                header = tarfile.TarInfo.frombuf(block, "utf-8", "replace")
            except tarfile.HeaderError:
                raise ArchiveError("it is no tar archive") from None
            if header.type != tarfile.REGTYPE or header.size < 0:
                raise ArchiveError(f"{header.name!r} is not a plain file")
            yield Member(header.name, header.size, _chunks(file, header.size))
            _read(file, -header.size % BLOCK)
        if _read(file, MAX_END_BYTES).strip(b"\0") or _read(file, 1):
            raise ArchiveError("it goes on after its end")


def _chunks(file: IO[bytes] | gzip.GzipFile, size: int) -> Iterator[bytes]:
    while size:
        chunk = _read(file, min(size, CHUNK_BYTES))
        if not chunk:
            raise ArchiveError("it is cut short")
        size -= len(chunk)
        yield chunk


def _read(file: IO[bytes] | gzip.GzipFile, size: int) -> bytes:
    try:
        return file.read(size)
    except EOFError:
        raise ArchiveError("it is cut short") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ArchiveError(f"it does not unpack ({error})") from None
