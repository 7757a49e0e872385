"""Text files and file name patterns, as a submit file names them."""

import fnmatch
import posixpath
import re
from collections.abc import Sequence

from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.submit.report import Report
from matchmaking.formats.submit.workspace import Workspace, absolute
from matchmaking.formats.text import decode

_WILDCARD = re.compile(r"[*?\[]")


def is_missing(workspace: Workspace) -> str:
    """The end of a sentence about a file that `find` did not find."""
    return "is not among the uploads" if workspace.flat else "cannot be found"


def read_text(workspace: Workspace, name: str, limit: int, place: Place) -> str:
    if name.endswith("|"):
        raise FormatError(place, "commands are never run; save the output in a file and name that")
    found = workspace.find(absolute(workspace.folder, name))
    if found is None or found[1].is_dir:
        raise FormatError(place, f"the file {name} {is_missing(workspace)}")
    if found[1].size > limit:
        raise FormatError(place, f"the file {name} is larger than {limit // 2**20} MiB")
    try:
        return decode(workspace.read(found[0]), name)
    except OSError as error:
        raise FormatError(place, f"the file {name} cannot be read: {error.strerror}") from None


def glob(workspace: Workspace, pattern: str, report: Report, place: Place) -> list[str]:
    """The matching paths, sorted and spelt as in the pattern. A folder's ends in a slash."""
    paths = ["/" if pattern.startswith("/") else ""]
    parts = [part for part in pattern.split("/") if part]
    if workspace.flat and _WILDCARD.search("".join(parts[:-1])):
        raise FormatError(place, f"uploads have no folders for {pattern} to match")
    for part in parts:
        deeper = []
        for path in paths:
            names = _children(workspace, path) if _WILDCARD.search(part) else [part]
            report.spend((1 + len(names)) * (1 + len(path + part) // 100), place)
            deeper += [posixpath.join(path, name) for name in _matching(names, part)]
        paths = deeper
    matches = []
    for path in paths:
        found = workspace.find(absolute(workspace.folder, path))
        if found and (found[1].is_dir or not pattern.endswith("/")):
            matches.append(posixpath.join(path, "") if found[1].is_dir else path)
    return sorted(matches)


def _children(workspace: Workspace, path: str) -> Sequence[str]:
    try:
        return workspace.children(absolute(workspace.folder, path))
    except OSError:
        return ()  # As in a shell, a folder that cannot be listed matches nothing.


def _matching(names: Sequence[str], part: str) -> list[str]:
    hidden_too = part.startswith(".")
    return [name for name in fnmatch.filter(names, part) if hidden_too or name[0] != "."]
