"""Ends a job that has lost both its supervisor and the fork server above that."""

import time
from contextlib import suppress
from pathlib import Path

import psutil

from poolweb.agent import process_tree, system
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
    table = list(system.processes())
    marked = {process.pid for process in table if _scratch_of(process.pid) == str(scratch)}
    found = set()
    for pid in marked | {process.pid for process in process_tree.descendants(marked, table)}:
        with suppress(psutil.NoSuchProcess):
            found.add(psutil.Process(pid))
    return found


def _scratch_of(pid: int) -> str | None:
    try:
        return psutil.Process(pid).environ().get(SCRATCH_VARIABLE)
    except (psutil.Error, OSError):
        return None


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
