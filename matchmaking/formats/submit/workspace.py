"""All that a submit file can see of the world around it."""

import posixpath
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Protocol

from pydantic import Field
from pydantic.dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Entry:
    """A file or folder. `sha256` is set in a manifest when the content was sent along."""

    size: Annotated[int, Field(ge=0, lt=2**60)] = 0
    is_dir: bool = False
    executable: bool = False
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")] | None = None


class Workspace(Protocol):
    """Paths are absolute and normalised, as `absolute` makes them."""

    @property
    def folder(self) -> str:
        """Where relative paths start."""

    @property
    def flat(self) -> bool:
        """Whether there are only uploads, which have names but no folders."""

    @property
    def environ(self) -> Mapping[str, str]: ...

    @property
    def seed(self) -> int: ...

    @property
    def time(self) -> datetime:
        """The submitter's local time, for `$(YEAR)` and its kin."""

    def find(self, path: str) -> tuple[str, Entry] | None:
        """The path under which the file or folder is known, and what it is."""

    def children(self, path: str) -> Sequence[str]:
        """The names in a folder; none if it is no folder. Raises OSError."""

    def read(self, path: str) -> bytes:
        """The content at a path that `find` gave. Raises OSError."""


def absolute(folder: str, path: str) -> str:
    return "/" + posixpath.normpath(posixpath.join(folder, path)).lstrip("/")
