"""The files that travel to a job's scratch folder."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from matchmaking.classad import ClassAd
from matchmaking.formats.submit.files import is_missing
from matchmaking.formats.submit.limits import MAX_FILES, MAX_PATH
from matchmaking.formats.submit.workspace import Workspace, absolute

NO_FILE = "/dev/null"
# The attributes on which a job's inputs depend.
DECIDING_KEYS = (
    "cmd",
    "iwd",
    "in",
    "transferinput",
    "transferin",
    "transferexecutable",
    "preserverelativepaths",
)
Role: TypeAlias = Literal["executable", "stdin", "input"]

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")


class JobInput(NamedTuple):
    path_in_scratch: str
    source_path_in_manifest: str
    role: Role


class Problem(NamedTuple):
    role: Role
    topic: str
    message: str
    # Whether the job cannot run; otherwise this is worth a warning.
    blocks: bool = True


class Inputs:
    """Finds the inputs of one job."""

    def __init__(self, job: ClassAd, workspace: Workspace) -> None:
        self._workspace = workspace
        self._keeps_folders = job.get("PreserveRelativePaths") is True
        self.files: dict[str, JobInput] = {}
        self.problems: list[Problem] = []
        self.bytes = 0
        self.looked_at = 0
        # The path that was asked for, by the path that answered. They differ among uploads.
        self.asked_as: list[tuple[str, str]] = []
        folder = _text(job, "Iwd")
        program, stdin = _text(job, "Cmd"), _text(job, "In")
        for name in filter(None, map(str.strip, _text(job, "TransferInput").split(","))):
            self._add(folder, name, "input")
        if stdin not in ("", NO_FILE) and job.get("TransferIn") is not False:
            self._add(folder, stdin, "stdin")
        if job.get("TransferExecutable") is not False:
            self._add(folder, program, "executable")

    def _add(self, folder: str, name: str, role: Role) -> None:
        if _URL.match(name):
            return self._problem(role, "url", f"{name} is a URL, and those are not fetched")
        if "$$(" in name:
            return self._problem(role, "late", f"{name} is not known until a machine is matched")
        path = absolute(folder, name)
        found = self._workspace.find(path)
        if found is None:
            return self._problem(role, "missing", f"{name} {is_missing(self._workspace)}")
        if found[1].is_dir and role != "input":
            return self._problem(role, "missing", f"{name} is a folder, not a file")
        self.asked_as.append((found[0], path))
        for target, source in self._files(found[0], self._target(name, path, role), role):
            self._place(JobInput(target, source, role))
        return None

    def _target(self, name: str, path: str, role: Role) -> str:
        """`data` brings the folder, and `data/` what is in it."""
        relative = posixpath.normpath(name)
        inside = relative.split("/")[0] not in ("", ".", "..")
        if self._keeps_folders and inside and role == "input":
            return relative
        is_contents = posixpath.basename(name) in ("", ".", "..")
        return "" if is_contents else posixpath.basename(path)

    def _files(self, top: str, top_target: str, role: Role) -> Iterator[tuple[str, str]]:
        waiting = [(top, top_target)]
        while waiting:
            path, target = waiting.pop()
            self.looked_at += 1
            if self.looked_at > MAX_FILES or len(path) > MAX_PATH:
                self._problem(role, "size", f"{top} holds too many files, or links in a circle")
                return
            found = self._workspace.find(path)
            if found is None:
                self._problem(role, "odd", f"{path} is neither a file nor a folder")
            elif found[1].is_dir:
                names = self._children(path, role)
                waiting += [(posixpath.join(path, n), posixpath.join(target, n)) for n in names]
            else:
                self.bytes += found[1].size
                yield target or posixpath.basename(path), path

    def _children(self, path: str, role: Role) -> list[str]:
        try:
            names = sorted(self._workspace.children(path), reverse=True)
        except OSError as error:
            self._problem(role, "odd", f"{path} cannot be read: {error.strerror}")
            return []
        if not names:
            message = f"the folder {path} is empty, so the job will not have it"
            self.problems.append(Problem(role, "empty", message, blocks=False))
        return names

    def _place(self, file: JobInput) -> None:
        other = self.files.get(file.path_in_scratch)
        if other and other.source_path_in_manifest != file.source_path_in_manifest:
            sources = f"{other.source_path_in_manifest} and {file.source_path_in_manifest}"
            message = f"{sources} would both arrive as {file.path_in_scratch}"
            self._problem(file.role, "clash", message)
        self.files[file.path_in_scratch] = file

    def _problem(self, role: Role, topic: str, message: str) -> None:
        self.problems.append(Problem(role, topic, message))


def _text(job: ClassAd, name: str) -> str:
    value = job.get(name)
    return value if isinstance(value, str) else ""
