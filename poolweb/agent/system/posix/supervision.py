"""Supervisors come from a fork server, and are reached through named pipes."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

assert sys.platform != "win32" or not TYPE_CHECKING

import psutil

from matchmaking.formats.protocol import Want
from poolweb.agent.run_folder import RunFolder
from poolweb.agent.system.common import PYTHON_OPTIONS, own_variables
from poolweb.agent.system.posix.process_tree import descendants
from poolweb.agent.system.posix.processes import Process, processes

if sys.platform != "win32":
    import resource

_PROGRAM = Path(__file__).absolute().with_name("__main__.py")
# The most that macOS allows.
_OPEN_FILES = 10_240


class Supervisors:
    """Has the fork server start supervisors, and replaces it if it dies."""

    def __init__(self, runs_folder: Path, log: Path) -> None:
        self._runs_folder = runs_folder
        self._log = log
        _allow_many_open_files()
        _collect_inherited_children()
        self._start_fork_server()

    def start(self, folder: RunFolder, want: Want, lease_end: float) -> None:
        with ExitStack() as stack:
            # The pipes travel open, so there is no moment when a run that is about to start
            # looks dead to the next agent.
            pipes = []
            for path in (folder.orders, folder.news):
                os.mkfifo(path, 0o600)
                pipes.append(os.open(path, os.O_RDWR | os.O_NONBLOCK))
                stack.callback(os.close, pipes[-1])
            send_order(folder, want, lease_end)
            request = [folder.path.name.encode()]
            try:
                socket.send_fds(self._socket, request, pipes)
            except ConnectionError:
                self._socket.close()
                self._fork_server.wait()
                self._start_fork_server()
                socket.send_fds(self._socket, request, pipes)

    def _start_fork_server(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs, self._log.open("ab") as log:
            self._fork_server = subprocess.Popen(
                [sys.executable, *PYTHON_OPTIONS, _PROGRAM, self._runs_folder],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                cwd="/",
                # Python itself may need this; no other variable of the agent's gets near a job.
                env=own_variables("LD_LIBRARY_PATH"),
                start_new_session=True,
            )
        self._socket = ours


def _collect_inherited_children() -> None:
    """After a restart in place, earlier fork servers are still ours. Each ends with its jobs."""
    for child in psutil.Process().children():
        threading.Thread(target=os.waitpid, args=(child.pid, 0), daemon=True).start()


def _allow_many_open_files() -> None:
    """Each run keeps a pipe open, and the usual limit is below the most slots of a machine."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def send_order(folder: RunFolder, want: Want, lease_end: float) -> bool:
    """False if no supervisor is there to take it. Needs no disk space, so kill always works."""
    try:
        with os.fdopen(os.open(folder.orders, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:
            return bool(pipe.write(f"{want} {lease_end}\n".encode()))
    except OSError:
        return False


async def news_of(folder: RunFolder) -> AsyncGenerator[None, None]:
    """Yields at once, and whenever the status may have changed, until the supervisor has gone."""
    yield
    try:
        pipe = os.open(folder.news, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return
    loop = asyncio.get_running_loop()
    readable = asyncio.Event()
    loop.add_reader(pipe, readable.set)
    try:
        while _is_open(pipe):
            yield
            await readable.wait()
            readable.clear()
        yield
    finally:
        loop.remove_reader(pipe)
        os.close(pipe)


def _is_open(pipe: int) -> bool:
    with suppress(BlockingIOError):
        while os.read(pipe, 4096):
            pass
        return False
    return True


def on_stop_signal(stop: Callable[[], None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop)


def cpu_seconds_under(supervisor_pids: Iterable[int]) -> dict[int, float]:
    table = list(processes())
    return {pid: _cpu_seconds(pid, table) for pid in supervisor_pids}


def _cpu_seconds(supervisor: int, table: list[Process]) -> float:
    seconds = 0.0
    # Parents come before children, so one that is collected meanwhile is not counted twice.
    for pid in (supervisor, *(process.pid for process in descendants([supervisor], table))):
        with suppress(psutil.Error):
            times = psutil.Process(pid).cpu_times()
            seconds += times.children_user + times.children_system
            if pid != supervisor:
                seconds += times.user + times.system
    return seconds


def on_restart_signal(restart: Callable[[], None]) -> None:
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, restart)


def ignore_restart_signal() -> None:
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)
