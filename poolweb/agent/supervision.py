"""The agent's side of its supervisors: starts them, sends them orders and hears their news."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncGenerator
from contextlib import ExitStack, suppress
from pathlib import Path

from matchmaking.formats.protocol import Want
from poolweb.agent.run_folder import RunFolder

_PROGRAM = Path(__file__).absolute().with_name("supervisor") / "__main__.py"
# Python itself may need this; no other variable of the agent's gets near a job.
_PASSED_VARIABLES = ("LD_LIBRARY_PATH",)


class Supervisors:
    """Has the fork server start supervisors, and replaces it if it dies."""

    def __init__(self, runs_folder: Path, log: Path) -> None:
        self._runs_folder = runs_folder
        self._log = log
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
                [sys.executable, "-I", "-S", "-X", "utf8", _PROGRAM, self._runs_folder],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                cwd="/",
                env={name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ},
                start_new_session=True,
            )
        self._socket = ours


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
