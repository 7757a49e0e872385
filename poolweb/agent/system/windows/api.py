"""The calls and structures of the Windows API that Python does not wrap."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import TYPE_CHECKING

assert sys.platform == "win32" or not TYPE_CHECKING

Handle = c_void_p
_INVALID_HANDLE = Handle(-1).value
MAX_LISTED_PROCESSES = 4096
TICKS_PER_SECOND = 10_000_000


class Accounting(ctypes.Structure):
    """JOBOBJECT_BASIC_ACCOUNTING_INFORMATION"""

    CLASS = 1
    _fields_ = (
        ("user_time", c_int64),
        ("kernel_time", c_int64),
        ("period_times", c_int64 * 2),
        ("page_faults", c_uint32),
        ("total_processes", c_uint32),
        ("active_processes", c_uint32),
        ("terminated_processes", c_uint32),
    )

    def cpu_seconds(self) -> float:
        return int(self.user_time + self.kernel_time) / TICKS_PER_SECOND


class ProcessList(ctypes.Structure):
    """JOBOBJECT_BASIC_PROCESS_ID_LIST"""

    CLASS = 3
    _fields_ = (
        ("assigned", c_uint32),
        ("listed", c_uint32),
        ("pids", c_size_t * MAX_LISTED_PROCESSES),
    )


class Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION"""

    CLASS = 9
    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", c_uint32),
        ("working_set_limits", c_size_t * 2),
        ("process_limit", c_uint32),
        ("affinity", c_size_t),
        ("classes", c_uint32 * 2),
        ("io_counters", c_uint64 * 6),
        ("memory_limits_and_peaks", c_size_t * 4),
    )


class MemoryCounters(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS"""

    _fields_ = (
        ("size", c_uint32),
        ("page_faults", c_uint32),
        ("peak_working_set", c_size_t),
        ("working_set", c_size_t),
        ("pool_quotas", c_size_t * 4),
        ("private", c_size_t),
        ("peak_private", c_size_t),
    )


@cache
def library(name: str) -> ctypes.CDLL:
    return ctypes.WinDLL(name, use_last_error=True)


def call(function: str, *arguments: object, dll: str = "kernel32") -> None:
    """Call a function that answers whether it succeeded."""
    if not getattr(library(dll), function)(*arguments):
        raise ctypes.WinError(ctypes.get_last_error())


def new_handle(function: str, *arguments: object) -> Handle:
    maker = getattr(library("kernel32"), function)
    maker.restype = Handle
    if (value := maker(*arguments)) in (None, _INVALID_HANDLE):
        raise ctypes.WinError(ctypes.get_last_error())
    return Handle(value)


@contextmanager
def opened(function: str, *arguments: object) -> Iterator[Handle]:
    handle = new_handle(function, *arguments)
    try:
        yield handle
    finally:
        call("CloseHandle", handle)


def query_job(job: Handle, answer: Accounting | ProcessList) -> None:
    size = ctypes.sizeof(answer)
    call("QueryInformationJobObject", job, answer.CLASS, ctypes.byref(answer), size, None)


def accounting(job: Handle) -> Accounting:
    query_job(job, answer := Accounting())
    return answer
