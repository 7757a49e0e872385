"""The submitter's own disk and environment, and the manifest that stands for them."""

import hashlib
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit.manifest import Manifest, local_time, new_seed
from matchmaking.formats.submit.reader import Submission
from matchmaking.formats.submit.workspace import Entry


class _WatchedEnviron(Mapping[str, str]):
    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self.read: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        return self.read.setdefault(name, self._environ[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._environ)

    def __len__(self) -> int:
        return len(self._environ)


class LocalWorkspace:
    """Remembers what it was asked, so that only that goes into the manifest."""

    flat = False

    def __init__(self, folder: Path | str, environ: Mapping[str, str]) -> None:
        self.folder = Path(folder).resolve().as_posix()
        self.environ = _WatchedEnviron(environ)
        self.seed = new_seed()
        self.time = local_time()
        self.found: dict[str, Entry] = {}
        self.opened: set[str] = set()

    def find(self, path: str) -> tuple[str, Entry] | None:
        if path not in self.found:
            try:
                status = Path(path).stat()
            except (OSError, ValueError):
                return None
            if stat.S_ISDIR(status.st_mode):
                self.found[path] = Entry(is_dir=True)
            elif stat.S_ISREG(status.st_mode):
                self.found[path] = Entry(
                    status.st_size, executable=bool(status.st_mode & stat.S_IXUSR)
                )
            else:
                return None  # A pipe or a device may never end.
        return path, self.found[path]

    def children(self, path: str) -> Sequence[str]:
        found = self.find(path)
        return [child.name for child in Path(path).iterdir()] if found and found[1].is_dir else ()

    def read(self, path: str) -> bytes:
        self.opened.add(path)
        return Path(path).read_bytes()


def manifest_for(
    workspace: LocalWorkspace, submission: Submission
) -> tuple[Manifest, dict[str, Path]]:
    """The manifest of what reading `submission` touched, and the files to upload by SHA-256."""
    entries, uploads = dict(workspace.found), {}
    for path in sorted(workspace.opened | submission.sources):
        try:
            with Path(path).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
                entries[path] = Entry(
                    file.tell(), executable=entries[path].executable, sha256=digest
                )
        except OSError as error:
            raise FormatError(submission.end, f"{path} cannot be read: {error.strerror}") from None
        uploads[digest] = Path(path)
    try:
        manifest = Manifest(
            folder=workspace.folder,
            entries=entries,
            variables=workspace.environ.read,
            seed=workspace.seed,
            time=workspace.time,
        )
    except ValidationError as error:
        first = error.errors()[0]
        what = " ".join(map(str, first["loc"][:2]))
        raise FormatError(submission.end, f"cannot send the {what}: {first['msg']}") from None
    return manifest, uploads
