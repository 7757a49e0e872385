"""The machine's table of processes."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

assert sys.platform != "win32" or not TYPE_CHECKING

from poolweb.agent.system.posix.host import LINUX

_NEWEST = 8


class Process(NamedTuple):
    pid: int
    parent: int
    group: int


def processes() -> Iterator[Process]:
    """Every process; on Linux the newest first, and each read only when it is asked for."""
    if not LINUX:
        table = subprocess.check_output(["/bin/ps", "-axo", "pid=,ppid=,pgid="])
        yield from (Process(*map(int, row.split())) for row in table.splitlines())
        return
    names = (entry.name for entry in os.scandir("/proc"))
    yield from look_up(sorted((int(name) for name in names if name.isdigit()), reverse=True))


def newest_processes() -> Iterator[Process]:
    """The last few, threads included. A job can move to a new pid faster than we can list all."""
    if LINUX and (load := read_quickly("/proc/loadavg")):
        last = int(load.split()[-1])
        yield from look_up(range(last, max(last - _NEWEST, 0), -1))


def look_up(pids: Iterable[int]) -> Iterator[Process]:
    for pid in pids:
        if stat := read_quickly(f"/proc/{pid}/stat"):
            # The program's name, in brackets, may itself hold brackets and spaces.
            _state, parent, group, _rest = stat.rpartition(b")")[2].split(maxsplit=3)
            yield Process(pid, int(parent), int(group))


def read_quickly(path: str) -> bytes:
    # Several times quicker than pathlib, which matters in a race with a job that keeps forking.
    with suppress(OSError):
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, 8192)
        finally:
            os.close(file)
    return b""
