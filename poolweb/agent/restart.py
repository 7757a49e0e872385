"""Restarting in place. The process lives on, so a container does, and the jobs in it."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from poolweb.agent.system.supervision import ignore_restart_signal, on_restart_signal

log = logging.getLogger(__name__)


def listen_for_restart(restart: Callable[[], None], pid_file: Path) -> None:
    on_restart_signal(restart)
    try:
        pid_file.write_text(f"{os.getpid()}\n")
    except OSError as error:  # A full disk must not keep the agent from saying so.
        log.warning("Cannot write %s: %s", pid_file, error)


def restart_in_place(program: Path | None, arguments: Sequence[str]) -> None:
    """Becomes `program`, or if that cannot be run, the command that started this agent."""
    ignore_restart_signal()  # Until the next agent listens for it, a second one would kill it.
    if program:
        try:
            os.execv(program, [str(program), *arguments])
        except OSError as error:
            log.warning("Cannot run %s (%s); starting again as before.", program, error)
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])
