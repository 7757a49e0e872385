"""Where a job's output belongs on this machine, and how it gets there safely."""

import os
import posixpath
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from matchmaking.classad import ClassAd
from matchmaking.formats.protocol import inner_path
from matchmaking.formats.submit.inputs import NO_FILE
from matchmaking.formats.submit.remaps import remap_parts
from matchmaking.formats.submit.workspace import absolute


@dataclass(frozen=True)
class Target:
    """The user chose `folder`. Anyone may have chosen `name`, so no link in it is followed."""

    folder: Path
    name: str

    @property
    def path(self) -> Path:
        return self.folder / self.name

    def marked(self, mark: str) -> "Target":
        """A sibling: `a/b.csv` becomes `a/b.MARK.csv`."""
        stem, suffix = posixpath.splitext(self.name)
        return Target(self.folder, f"{stem}.{mark}{suffix}")

    def prepared(self) -> Path:
        """The path, with its folders made. Raises OSError if it is not safe to write."""
        path = self.folder
        for part in Path(self.name).parts:
            path.mkdir(parents=True, exist_ok=True)
            path /= part
            if path.is_symlink():
                raise OSError(f"{path} is a symbolic link")
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        return path

    @contextmanager
    def replaced(self, *, executable: bool = False) -> Iterator[BinaryIO]:
        """A new file, which takes the target's place if the block succeeds."""
        path = self.prepared()
        draft = path.with_name(f".poolweb-{secrets.token_hex(8)}.part")
        try:
            with open(
                draft, "xb", opener=partial(os.open, mode=0o777 if executable else 0o666)
            ) as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class Layout(ABC):
    """Its methods give None for what is not to be written."""

    def named_by(self, job: ClassAd, attribute: str) -> Target | None:
        name = job.text(attribute)
        return None if name in ("", NO_FILE) else self._place(job, name, "")

    def file(self, job: ClassAd, path: str) -> Target | None:
        written, rest = remap_parts(job, path)
        if "://" in written:
            written, rest = "", path  # Nothing here uploads to a URL.
        return None if written == NO_FILE else self._place(job, written, rest)

    @abstractmethod
    def unnamed(self, name: str) -> Target | None:
        """For a stream that the job gave no file."""

    @abstractmethod
    def _place(self, job: ClassAd, written: str, rest: str) -> Target:
        """`written` is from the submit file and starts at `Iwd`; the job chose `rest`."""


class AsSubmitted(Layout):
    """For the user's own submit file, which may name any place."""

    def unnamed(self, name: str) -> None:
        return None

    def _place(self, job: ClassAd, written: str, rest: str) -> Target:
        path = Path(os.path.realpath(Path(job.text("Iwd"), written)))
        return Target(path, rest) if rest else Target(path.parent, path.name)


class Confined(Layout):
    """For anyone's ad: `folder` stands for the submit folder, and nothing leaves it."""

    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self._folder = folder
        self._say = say

    def unnamed(self, name: str) -> Target:
        return Target(self._folder, name)

    def _place(self, job: ClassAd, written: str, rest: str) -> Target:
        start = job.text("Iwd") or "/"
        wanted = PurePosixPath(posixpath.normpath(absolute(start, written)), rest)
        top = job.text("SubmitFolder") or start
        if wanted.is_relative_to(top) and _is_inner(name := str(wanted.relative_to(top))):
            return Target(self._folder, name)
        last = posixpath.basename(written)
        name = "/".join(filter(_is_inner, (last, rest))) or "unnamed"
        self._say(f"{wanted} is not in the submit folder, so it goes to {self._folder / name}.")
        return Target(self._folder, name)


def _is_inner(name: str) -> bool:
    try:
        inner_path(name)
    except ValueError:
        return False
    return True
