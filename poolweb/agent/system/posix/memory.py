"""Measures the memory of this process's descendants. Cached files do not count."""

import ctypes
import os
import re
import sys
import time
from typing import TYPE_CHECKING

assert sys.platform != "win32" or not TYPE_CHECKING

from poolweb.agent.run_folder import Account
from poolweb.agent.system.posix.accounts import acting_as
from poolweb.agent.system.posix.process_tree import descendants
from poolweb.agent.system.posix.processes import look_up, read_quickly

_WHOLE = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", re.MULTILINE)
_SHARE = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)
_SHARE_BEFORE_LINUX_5_3 = re.compile(rb"^(?:Pss|SwapPss):\s*(\d+)", re.MULTILINE)
_SECOND_LOOK_SECONDS = 0.02

# macOS's rusage_info_v0, as 64-bit words.
_RUSAGE_WORDS = 12
_PHYS_FOOTPRINT = 9
_MAX_CHILDREN = 4096


class LinuxGauge:
    """Make it before the job starts: what runs by then is never looked at."""

    def __init__(self, account: Account | None) -> None:
        self._account = account
        self._strangers = _listing()

    def measure(self, at_least: int) -> int:
        wholes = {pid: _bytes(_WHOLE, read_quickly(f"/proc/{pid}/status")) for pid in self._pids()}
        # Shares cost a walk through every page, so they are read only when they can matter.
        if len(wholes) == 1 or sum(wholes.values()) <= at_least:
            return max(sum(wholes.values()), at_least)
        shares = self._shares(wholes)
        if sum(shares.values()) > at_least:
            # A page counts twice during a vfork, or if one of its users leaves while we read.
            time.sleep(_SECOND_LOOK_SECONDS)
            shares = self._shares(shares)
        return max(sum(shares.values()), at_least)

    def _pids(self) -> list[int]:
        listing = _listing()
        self._strangers &= listing
        unknown = dict(listing - self._strangers)
        table = list(look_up(unknown))
        own = os.getpid()
        outside = {0, *(pid for pid, _ in self._strangers)} - {own}
        self._strangers |= {(p.pid, unknown[p.pid]) for p in descendants(outside, table, [own])}
        return [process.pid for process in descendants([own], table)]

    def _shares(self, bounds: dict[int, int]) -> dict[int, int]:
        # In a container, root may not look into another account's processes.
        with acting_as(self._account):
            return {pid: min(_share(pid), bound) for pid, bound in bounds.items()}


def _listing() -> set[tuple[int, int]]:
    """Each pid with its inode, which tells a new process from an old one of the same number."""
    return {(int(item.name), item.inode()) for item in os.scandir("/proc") if item.name.isdigit()}


def _share(pid: int) -> int:
    """A process that hides its pages is charged for all of them."""
    if text := read_quickly(f"/proc/{pid}/smaps_rollup"):
        return _bytes(_SHARE if b"Pss_Anon" in text else _SHARE_BEFORE_LINUX_5_3, text)
    return _bytes(_WHOLE, read_quickly(f"/proc/{pid}/status"))


def _bytes(fields: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, fields.findall(text))) << 10


class MacGauge:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)

    def measure(self, at_least: int) -> int:
        total = 0
        pids = self._children(os.getpid())
        while pids:
            total += self._footprint(pid := pids.pop())
            pids += self._children(pid)
        return max(total, at_least)

    def _children(self, pid: int) -> list[int]:
        found = (ctypes.c_int * _MAX_CHILDREN)()
        count = self._libc.proc_listchildpids(pid, found, ctypes.sizeof(found))
        return [child for child in found[: max(count, 0)] if child]

    def _footprint(self, pid: int) -> int:
        words = (ctypes.c_uint64 * _RUSAGE_WORDS)()
        self._libc.proc_pid_rusage(pid, 0, words)
        return int(words[_PHYS_FOOTPRINT])
