"""What the machine is and has."""

import ctypes
import os
import platform
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from poolweb.agent.system.common import Load, Platform, own_variables
from poolweb.agent.system.windows import api

assert sys.platform == "win32" or not TYPE_CHECKING

CAN_PIN = False
CAN_SUSPEND = False

_ARCHITECTURES = {"AMD64": "X86_64", "x86": "INTEL", "ARM64": "aarch64"}
_LOAD = Load()


def clock() -> float:
    """Seconds that all processes agree on, that nobody can set and that pass during sleep."""
    return _milliseconds_since_boot() / 1000


def _milliseconds_since_boot() -> int:
    ticks = api.library("kernel32").GetTickCount64
    ticks.restype = ctypes.c_uint64
    return int(ticks())


def job_variables(scratch: str, home: str) -> dict[str, str]:
    root = Path(os.environ["SYSTEMROOT"])
    return {
        **own_variables("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT"),
        **dict.fromkeys(("HOME", "USERPROFILE"), home),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), scratch),
        "PATH": f"{root / 'System32'};{root}",
    }


def load_average() -> float:
    """Windows keeps none, so this is the cores that were busy between calls."""
    idle, kernel_and_idle, user = times = [ctypes.c_uint64() for _ in range(3)]
    api.call("GetSystemTimes", *map(ctypes.byref, times))
    _LOAD.add((kernel_and_idle.value - idle.value + user.value) / api.TICKS_PER_SECOND, clock())
    return _LOAD.load_avg


def last_console_use() -> float | None:
    """Windows tells only of input to the agent's own session."""
    size_and_time = (ctypes.c_uint32 * 2)(8, 0)
    try:
        api.call("GetLastInputInfo", size_and_time, dll="user32")
    except OSError:
        return None
    return time.time() - (_milliseconds_since_boot() - int(size_and_time[1])) % 2**32 / 1000


def describe_platform() -> Platform:
    """This machine, in HTCondor's words, in which Windows 10.0 is version 1000."""
    version = sys.getwindowsversion()
    arch = _ARCHITECTURES.get(platform.machine(), platform.machine())
    return Platform(arch, "WINDOWS", "Windows", version.major * 100 + version.minor)


def os_release() -> str:
    version = sys.getwindowsversion()
    return f"{version.major}.{version.minor}"


def sockets() -> list[list[int]]:
    return []


def allowed_cpus() -> int:
    return os.cpu_count() or 1


def allowed_memory_bytes(installed: int) -> int:
    return installed


def set_alarm(seconds: float) -> None:
    """Windows has no alarm signal."""
