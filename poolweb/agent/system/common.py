"""What the implementations for all systems share."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from poolweb.agent.run_folder import Plan

PIPE_READ_BYTES = 1 << 16
# A supervisor's Python: deaf to its environment, and with only the standard library.
PYTHON_OPTIONS = ("-I", "-S", "-X", "utf8")
# That of the machine's load average, so that a job's can be subtracted from it.
LOAD_WINDOW_SECONDS = 60


class Platform(NamedTuple):
    arch: str
    opsys: str
    name: str
    major_version: int


class Exit(NamedTuple):
    code: int | None
    signal: int | None


class Totals(NamedTuple):
    cpu_seconds: float
    largest_process_bytes: int


@dataclass
class Load:
    """A load average, made from readings of CPU time."""

    cpu_seconds: float = 0.0
    load_avg: float = 0.0
    wall_seconds: float = 0.0

    def add(self, cpu_seconds: float, wall_seconds: float) -> None:
        elapsed = wall_seconds - self.wall_seconds
        if elapsed <= 0:
            return
        used = max(cpu_seconds - self.cpu_seconds, 0)
        weight = -math.expm1(-elapsed / LOAD_WINDOW_SECONDS)
        self.load_avg += weight * (used / elapsed - self.load_avg)
        self.cpu_seconds += used
        self.wall_seconds = wall_seconds


class BaseJob(ABC):
    """All of a job's processes, as their supervisor handles them."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        # `wait` sets both. The exit is that of the first process.
        self.exit: Exit | None = None
        self.supervisor_must_quit = False

    @abstractmethod
    def start(self, stdin: int, stdout: int, stderr: int) -> None:
        """An OSError has the program as its filename if the fault lies with that."""

    @abstractmethod
    def watch(self, file: int) -> None:
        """Make `wait` return when this has something to read, or has ended."""

    @abstractmethod
    def unwatch(self, file: int) -> None: ...

    @abstractmethod
    def wait(self, seconds: float) -> set[int]:
        """The watched files that are ready. Also returns when the first process exits."""

    @abstractmethod
    def set_suspended(self, suspended: bool) -> None:
        """Only for a system with `CAN_SUSPEND`."""

    @abstractmethod
    def ask_to_end(self) -> None: ...

    @abstractmethod
    def kill(self) -> None:
        """Returns when no process is left."""

    @abstractmethod
    def memory_bytes(self, at_least: int) -> int:
        """What the job holds now, shared pages counted once; or `at_least` if that is more."""

    @abstractmethod
    def totals(self) -> Totals:
        """Complete only after `kill`."""


def last_access(devices: Iterable[Path | str]) -> float | None:
    """Typing sets a terminal's access time; a program's output does not."""
    uses = []
    for device in devices:
        with suppress(OSError):
            uses.append(os.stat(device).st_atime)  # noqa: PTH116
    return max(uses, default=None)


def own_variables(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
