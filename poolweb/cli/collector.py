"""Brings jobs' streams and files to their places, so that no job's overwrite another's."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import click

from matchmaking.classad import ClassAd
from matchmaking.formats.job_records import JobOutput, ReturnedFile
from matchmaking.formats.wording import counted
from poolweb.cli.client import RefusedError
from poolweb.cli.destinations import Layout, Target
from poolweb.cli.job_terms import COMPLETED
from poolweb.cli.transfers import DamagedError, TransferClient

# Each stream's attribute in the ad, and its suffix where that names no file.
STREAMS = {"stdout": ("Out", "out"), "stderr": ("Err", "err")}


@dataclass(frozen=True)
class _Part:
    """One of the streams in a file."""

    job: str
    run: int | None
    stream: str


class Collector:
    """What cannot be written is reported and counted, and the rest goes on."""

    def __init__(self, client: TransferClient, layout: Layout) -> None:
        self._client = client
        self._layout = layout
        self._failures = 0
        self._logs: set[Path] = set()
        self._streams: dict[Path, set[_Part]] = {}
        self._hashes: dict[Path, str] = {}
        self._old_hashes: dict[Path, str] = {}

    @property
    def written(self) -> int:
        return len(self._streams) + len(self._hashes)

    def overwritten(self) -> list[Path]:
        """The files that were there before, with other content."""
        return [path for path, old in self._old_hashes.items() if _hash_of(path) != old]

    def log_of(self, job: ClassAd) -> Target | None:
        """No output replaces it from now on."""
        if target := self._layout.named_by(job, "UserLog"):
            self._logs.add(target.path)
        return target

    def bring(
        self, name: str, job: ClassAd, output: JobOutput, *, files: bool = True, at: str = ""
    ) -> None:
        """`at` is "@SCHEDD" in an HTCondor pool."""
        if output.absence and output.status == COMPLETED:
            self.fail(f"Job {name}: {output.absence}")
        if output.run is None or output.ran_in_place:
            return
        if output.has_expired:
            self.fail(f"The output of job {name} has expired or was discarded.")
            return
        for stream, size in (("stdout", output.stdout_size), ("stderr", output.stderr_size)):
            attribute, suffix = STREAMS[stream]
            spare = self._layout.unnamed(f"{name}.{suffix}") if size else None
            if target := self._layout.named_by(job, attribute) or spare:
                with self.reporting(target):
                    self._bring_stream(_Part(name + at, output.run, stream), size, target)
        for file in output.files if files else ():
            if target := self._layout.file(job, file.path):
                with self.reporting(target):
                    self._bring_file(name + at, file, target)

    @contextmanager
    def reporting(self, target: Target) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.fail(f"Cannot write {target.path}: {error.strerror or error}.")
        except (RefusedError, DamagedError) as error:
            self.fail(f"Cannot fetch {target.path}: {error.message}")

    def fail(self, sentence: str) -> None:
        self._failures += 1
        self._client.progress.say_once(sentence)

    def raise_if_incomplete(self) -> None:
        if self._failures:
            problems = counted(self._failures, "problem")
            raise click.ClickException(f"Some output is missing: {problems} above.")

    def _bring_stream(self, part: _Part, size: int, target: Target) -> None:
        if target.path in self._logs or target.path in self._hashes:
            target = self._apart(target, part.job)
        parts = self._streams.get(target.path, set())
        if part in parts:
            return
        # A job's new run replaces its old one, unless the file also holds other jobs' text.
        if all(each.job == part.job and each.run != part.run for each in parts):
            self._remember_old(target)
            with target.replaced() as file:
                self._download_stream(part, size, file)
            parts.clear()
        else:
            path = target.prepared()
            with TemporaryFile(dir=path.parent) as whole, path.open("ab") as file:
                self._download_stream(part, size, whole)
                whole.seek(0)
                shutil.copyfileobj(whole, file)
        parts.add(part)
        self._streams[target.path] = parts

    def _download_stream(self, part: _Part, size: int, file: BinaryIO) -> None:
        if size:
            route = f"jobs/{part.job}/output/{part.stream}"
            self._client.download(route, file, f"{part.stream} of {part.job}")

    def _bring_file(self, job: str, file: ReturnedFile, target: Target) -> None:
        if self._hashes.get(target.path) == file.sha256:
            return
        if self._is_taken(target.path):
            target = self._apart(target, job)
        self._remember_old(target)
        with target.replaced(executable=file.executable) as draft:
            self._client.download(f"jobs/{job}/files/{file.sha256}", draft, file.path, file.sha256)
        self._hashes[target.path] = file.sha256

    def _remember_old(self, target: Target) -> None:
        if not self._is_taken(target.path) and target.prepared().exists():
            self._old_hashes[target.path] = _hash_of(target.path)

    def _is_taken(self, path: Path) -> bool:
        return path in self._logs or path in self._streams or path in self._hashes

    def _apart(self, taken: Target, job: str) -> Target:
        target = taken.marked(job)
        while self._is_taken(target.path):
            target = target.marked(job)
        self._client.progress.say(f"{taken.path} is taken, so job {job}'s is {target.path.name}.")
        return target


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
