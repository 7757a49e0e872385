"""Each supervisor is a Python of its own, and is reached through files that both sides poll."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

assert sys.platform == "win32" or not TYPE_CHECKING

from matchmaking.formats.protocol import Want
from poolweb.agent.run_folder import RunFolder
from poolweb.agent.system.common import PYTHON_OPTIONS, own_variables
from poolweb.agent.system.windows import api
from poolweb.agent.system.windows.job import job_name

POLL_SECONDS = 0.1

_PROGRAM = Path(__file__).absolute().with_name("__main__.py")
_FILE_WRITE_DATA = 0x2
_OPEN_EXISTING = 3
_JOB_OBJECT_QUERY = 0x4


class Supervisors:
    def __init__(self, runs_folder: Path, log: Path) -> None:
        self._runs_folder = runs_folder
        self._log = log

    def start(self, folder: RunFolder, want: Want, lease_end: float) -> None:
        folder.orders.write_bytes(f"{want} {lease_end}\n".encode())
        # A virtual environment's python.exe is only a launcher, which would stay as a parent.
        python = Path(sys.base_prefix, "python.exe")
        # The news file travels open, so a run that is about to start never looks dead.
        with folder.news.open("x+b") as news, self._log.open("ab") as log:
            spawn = partial(
                subprocess.Popen,
                [python, *PYTHON_OPTIONS, _PROGRAM, folder.path],
                stdin=news,
                stdout=log,
                stderr=log,
                cwd=self._runs_folder,
                env=own_variables("SYSTEMROOT", "PATH"),
            )
            try:
                spawn(
                    creationflags=subprocess.CREATE_NO_WINDOW | subprocess.CREATE_BREAKAWAY_FROM_JOB
                )
            except PermissionError:
                # The agent is itself in a Job Object that nothing may leave.
                spawn(creationflags=subprocess.CREATE_NO_WINDOW)


def send_order(folder: RunFolder, want: Want, lease_end: float) -> bool:
    """False if the run has not been given to a supervisor."""
    try:
        with os.fdopen(os.open(folder.orders, os.O_WRONLY | os.O_APPEND), "wb", 0) as orders:
            return bool(orders.write(f"{want} {lease_end}\n".encode()))
    except OSError:
        return False


async def news_of(folder: RunFolder) -> AsyncGenerator[None, None]:
    """Yields at once, and whenever the status may have changed, until the supervisor has gone."""
    while _is_held_open(folder.news):
        yield
        await asyncio.sleep(POLL_SECONDS)
    yield


def _is_held_open(path: Path) -> bool:
    unshared = (_FILE_WRITE_DATA, 0, None, _OPEN_EXISTING, 0, None)
    try:
        with api.opened("CreateFileW", str(path), *unshared):
            return False
    except OSError as error:
        return isinstance(error, PermissionError)


def on_stop_signal(stop: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop))


def cpu_seconds_under(supervisor_pids: Iterable[int]) -> dict[int, float]:
    seconds = {}
    for pid in supervisor_pids:
        name = job_name(pid)
        with suppress(OSError), api.opened("OpenJobObjectW", _JOB_OBJECT_QUERY, 0, name) as job:
            seconds[pid] = api.accounting(job).cpu_seconds()
    return seconds


def on_restart_signal(restart: Callable[[], None]) -> None:
    """Windows has no such signal, and no way to replace a process in place."""


def ignore_restart_signal() -> None:
    """There is none."""
