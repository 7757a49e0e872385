"""Finds and signals all of a job's processes. Standard library only."""

import os
import signal
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain

from poolweb.agent import system
from poolweb.agent.system import Process

# A job that forks faster than we look could otherwise keep us looking for ever.
MAX_SUSPEND_PASSES = 100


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
    table = chain(system.newest_processes(), system.processes())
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
