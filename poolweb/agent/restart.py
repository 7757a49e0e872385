"""Restarting in place. The process lives on, so a container does, and the jobs in it."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

log = logging.getLogger(__name__)


def on_restart_signal(restart: Callable[[], None], pid_file: Path) -> None:
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR2, restart)
        try:
            pid_file.write_text(f"{os.getpid()}\n")
        except OSError as error:  # A full disk must not keep the agent from saying so.
            log.warning("Cannot write %s: %s", pid_file, error)


def restart_in_place(program: Path | None, arguments: Sequence[str]) -> None:
    """Becomes `program`, or if that cannot be run, the command that started this agent."""
    if sys.platform != "win32":
        # Until the next agent listens for it, a second one would kill it.
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
    if program:
        try:
            os.execv(program, [program, *arguments])
        except OSError as error:
            log.warning("Cannot run %s (%s); starting again as before.", program, error)
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
