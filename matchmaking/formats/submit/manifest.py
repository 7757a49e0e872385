"""A record of the submitter's files and environment, from which the server reads the jobs."""

import errno
import posixpath
import secrets
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from matchmaking.formats.submit import limits
from matchmaking.formats.submit.workspace import Entry, absolute

UPLOADS_FOLDER = "/uploads"


def _checked_path(path: str) -> str:
    if path != absolute("/", path) or "\0" in path:
        raise ValueError("a path must be absolute and normalised")
    return path


_Path = Annotated[str, Field(max_length=limits.MAX_PATH), AfterValidator(_checked_path)]
_Text = Annotated[str, Field(max_length=limits.MAX_VARIABLE_LENGTH, pattern=r"^[^\x00]*$")]


def new_seed() -> int:
    return secrets.randbits(32)


def local_time() -> datetime:
    return datetime.now().astimezone()


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    folder: _Path
    entries: dict[_Path, Entry] = Field(default={}, max_length=limits.MAX_FILES)
    variables: dict[_Text, _Text] = Field(default={}, max_length=limits.MAX_VARIABLES)
    seed: int = Field(default_factory=new_seed, ge=0, lt=2**32)
    time: AwareDatetime = Field(default_factory=local_time)
    flat: bool = False

    @classmethod
    def of_uploads(cls, uploads: Mapping[str, Entry | bytes]) -> "Manifest":
        """From each upload's name, and its content or `Entry(size=, sha256=)`."""
        entries = {
            f"{UPLOADS_FOLDER}/{posixpath.basename(name)}": (
                upload
                if isinstance(upload, Entry)
                else Entry(size=len(upload), sha256=sha256(upload).hexdigest())
            )
            for name, upload in uploads.items()
        }
        return cls(folder=UPLOADS_FOLDER, entries=entries, flat=True)


class ManifestWorkspace:
    """Answers from a manifest alone, never from this machine's disk or environment."""

    def __init__(self, manifest: Manifest, read_blob: Callable[[str], bytes]) -> None:
        """`read_blob` gives the content that has a SHA-256."""
        self.folder = manifest.folder
        self.flat = manifest.flat
        self.environ = manifest.variables
        self.seed = manifest.seed
        self.time = manifest.time
        self._entries = manifest.entries
        self._read_blob = read_blob
        self._children: dict[str, list[str]] = defaultdict(list)
        for path in manifest.entries:
            folder, name = posixpath.split(path)
            if name:
                self._children[folder].append(name)

    def find(self, path: str) -> tuple[str, Entry] | None:
        if self.flat:
            path = posixpath.join(self.folder, posixpath.basename(path))
        entry = self._entries.get(path)
        return None if entry is None else (path, entry)

    def children(self, path: str) -> Sequence[str]:
        return self._children.get(self.folder if self.flat else path, ())

    def read(self, path: str) -> bytes:
        digest = self._entries[path].sha256
        if digest is None:
            raise OSError(errno.ENOENT, "its content was not sent")
        return self._read_blob(digest)
