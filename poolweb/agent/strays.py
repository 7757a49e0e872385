"""Ends a job that has lost both its supervisor and the fork server above that."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from poolweb.agent.staging import SCRATCH_VARIABLE


def kill_strays(scratch: Path) -> None:
    """No stored pid is trusted: a job's processes are known by the variable they inherit."""
    doomed: set[psutil.Process] = set()
    while doomed := {process for process in doomed | _find(scratch) if is_alive(process)}:
        for process in doomed:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)


def _find(scratch: Path) -> set[psutil.Process]:
    found: set[psutil.Process] = set()
    for process in psutil.process_iter():
        if process not in found and _scratch_of(process) == str(scratch):
            with suppress(psutil.NoSuchProcess):
                found |= {process, *process.children(recursive=True)}
    return found


def _scratch_of(process: psutil.Process) -> str | None:
    try:
        return process.environ().get(SCRATCH_VARIABLE)
    except (psutil.Error, OSError):
        return None


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
