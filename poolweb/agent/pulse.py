"""A file that a process touches while it does its work, so that a health check can see its age."""

from contextlib import suppress
from pathlib import Path


class Pulse:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.unlink(missing_ok=True)  # An earlier process's says nothing of this one.

    def beat(self, **_: object) -> None:
        # A full disk should fail the health check, not the work.
        with suppress(OSError):
            self._path.touch()
