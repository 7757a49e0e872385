"""Finds and signals all of a job's processes."""

import ctypes
import os
import signal
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

assert sys.platform != "win32" or not TYPE_CHECKING

from poolweb.agent.system.posix.host import LINUX
from poolweb.agent.system.posix.processes import Process, newest_processes, processes

# A job that forks faster than we look could otherwise keep us looking for ever.
MAX_SUSPEND_PASSES = 100

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_PRCTL = ctypes.CDLL(None, use_errno=True).prctl if LINUX else None


def adopt_orphans() -> None:
    """Make orphaned descendants this process's children, so that none leaves its tree."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def confine_job() -> None:
    """Between fork and exec: never gain privileges, and die with the supervisor."""
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if _PRCTL and _PRCTL(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def descendants(
    ancestors: Collection[int], table: Iterable[Process], sparing: Collection[int] = ()
) -> Iterator[Process]:
    """Yields each as soon as the table proves it one. Skips `sparing` and their descendants."""
    family = set(ancestors)
    unproven: defaultdict[int, list[Process]] = defaultdict(list)
    for process in table:
        if process.pid in sparing:
            continue
        if process.parent not in family:
            unproven[process.parent].append(process)
            continue
        proven = [process]
        while proven:
            member = proven.pop()
            family.add(member.pid)
            proven += unproven.pop(member.pid, [])
            yield member


def signal_descendants(number: int, sparing: Collection[int] = ()) -> set[int]:
    """Signal all that descend from this process, and return their ids."""
    signalled = set()
    table = chain(newest_processes(), processes())
    for process in descendants([os.getpid()], table, sparing):
        signalled.add(process.pid)
        # A signal to a group also reaches the child that is being forked at this moment.
        if process.group > 1 and process.group != os.getpgrp():
            send(-process.group, number)
        send(process.pid, number)
    return signalled


def suspend_descendants() -> None:
    stopped: set[int] = set()
    for _ in range(MAX_SUSPEND_PASSES):
        found = signal_descendants(signal.SIGSTOP)
        if found <= stopped:
            return
        stopped |= found


def send(pid: int, number: int) -> None:
    """Signal a process, or with a negative id a group, unless it has just gone."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def reap() -> Iterator[tuple[int, int]]:
    """The id and wait status of each child that has ended."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended
