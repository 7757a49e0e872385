"""What the machine is and has."""

import os
import platform
import re
import signal
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from poolweb.agent.system.common import Platform, last_access

assert sys.platform != "win32" or not TYPE_CHECKING

LINUX = sys.platform == "linux"
CAN_PIN = LINUX
CAN_SUSPEND = True
JOB_PATH = "/usr/local/bin:/usr/bin:/bin"

_CONSOLES = {
    "/dev": re.compile(r"console|ttys?[0-9].*"),
    "/dev/pts": re.compile(r"[0-9].*"),
    "/dev/input": re.compile(r"mice|ev.*"),
}
_ARCHITECTURES = {"x86_64": "X86_64", "i686": "INTEL", "i386": "INTEL"}
_DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "rhel": "RedHat",
    "sles": "SLES",
}


def clock() -> float:
    """Seconds that all processes agree on, that nobody can set and that pass during sleep."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def job_variables(scratch: str, home: str) -> dict[str, str]:
    return {"PATH": JOB_PATH, "HOME": home, "TMPDIR": scratch}


def load_average() -> float:
    return os.getloadavg()[0]


def last_console_use() -> float | None:
    return last_access(_consoles())


def _consoles() -> Iterator[str]:
    """Every report asks, and `Path.glob` takes several times as long."""
    for folder, names in _CONSOLES.items():
        with suppress(OSError), os.scandir(folder) as entries:
            yield from (entry.path for entry in entries if names.fullmatch(entry.name))


def describe_platform() -> Platform:
    """This machine, in HTCondor's words."""
    arch = _ARCHITECTURES.get(platform.machine(), platform.machine())
    if not LINUX:
        return Platform(arch, "macOS", "macOS", _major(platform.mac_ver()[0]))
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return Platform(arch, "LINUX", "LINUX", 0)
    name = _DISTRIBUTIONS.get(release["ID"], release["ID"].capitalize())
    return Platform(arch, "LINUX", name, _major(release.get("VERSION_ID", "")))


def _major(version: str) -> int:
    digits = re.match(r"\d+", version)
    return int(digits[0]) if digits else 0


def os_release() -> str:
    """What a program's header asks for. On Linux that is glibc's version, and 0 without glibc."""
    if not LINUX:
        return platform.mac_ver()[0]
    library, version = platform.libc_ver()
    return version if library == "glibc" else "0"


def sockets() -> list[list[int]]:
    """Empty under a CPU quota: that gives time on any core, and no core of one's own."""
    if sys.platform == "linux" and len(cores := os.sched_getaffinity(0)) == allowed_cpus():
        return cores_by_socket(cores)
    return []


def cores_by_socket(cores: Iterable[int], root: Path = Path("/")) -> list[list[int]]:
    found: dict[str, list[int]] = {}
    for core in sorted(cores):
        topology = root / f"sys/devices/system/cpu/cpu{core}/topology"
        found.setdefault(_read_if_there(topology / "physical_package_id"), []).append(core)
    return [] if "" in found else list(found.values())


def pin_to(cores: Iterable[int]) -> None:
    """This process and its children. Cores that have been taken from it are left out."""
    if sys.platform == "linux" and (usable := os.sched_getaffinity(0).intersection(cores)):
        os.sched_setaffinity(0, usable)


def allowed_cpus() -> int:
    if sys.platform == "linux":
        return max(1, int(min([len(os.sched_getaffinity(0)), *cgroup_cpu_limits()])))
    return os.cpu_count() or 1


def allowed_memory_bytes(installed: int) -> int:
    return min([installed, *cgroup_memory_limits()])


def cgroup_cpu_limits(root: Path = Path("/")) -> Iterator[float]:
    """In cores, one for each of this process's cgroups, and their parents, that has a limit."""
    for folder in _cgroups(root, "cpu"):
        match _numbers(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                yield quota / period


def cgroup_memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """The same, in bytes."""
    for folder in _cgroups(root, "memory"):
        yield from _numbers(folder, "memory.max", "memory.limit_in_bytes")


def _cgroups(root: Path, controller: str) -> Iterator[Path]:
    for line in _read_if_there(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        # Version 2 has one hierarchy, which names no controllers.
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / part for part in (own, *own.parents))


def _numbers(folder: Path, *files: str) -> list[int]:
    """Leaves out "max" and "-1", which mean that there is no limit."""
    words = [word for name in files for word in _read_if_there(folder / name).split()]
    return [int(word) for word in words if word.isdigit()]


def _read_if_there(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""


def set_alarm(seconds: float) -> None:
    """This process dies after so long, unless the alarm is set again. 0 turns it off."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
