"""All that differs between Linux and macOS. Supervisors load it: standard library only."""

import ctypes
import os
import platform
import re
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from poolweb.agent.run_folder import Account

LINUX = sys.platform == "linux"
JOB_PATH = "/usr/local/bin:/usr/bin:/bin"
# Unlike /tmp, this is on a disk and outlives a reboot.
SCRATCH_BASE = Path("/var/tmp")

# The most that macOS allows.
_OPEN_FILES = 10_240
_NEWEST = 8

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_LIBC = ctypes.CDLL(None, use_errno=True)

_CONSOLE_PATTERNS = ("console", "tty[0-9]*", "ttys[0-9]*", "pts/[0-9]*", "input/mice", "input/ev*")
_ARCHITECTURES = {"x86_64": "X86_64", "i686": "INTEL", "i386": "INTEL"}
_DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "rhel": "RedHat",
    "sles": "SLES",
}


class Process(NamedTuple):
    pid: int
    parent: int
    group: int


class Platform(NamedTuple):
    arch: str
    opsys: str
    name: str
    major_version: int


def clock() -> float:
    """Seconds that all processes agree on, that nobody can set and that pass during sleep."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def adopt_orphans() -> None:
    """Make orphaned descendants this process's children, so that none leaves its tree."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def kill_orphaned_group(group: int) -> None:
    """Where orphans cannot be adopted, their process group is the only way to them."""
    if not LINUX:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)


def confine_job() -> None:
    """Between fork and exec: never gain privileges, and die with the supervisor."""
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if LINUX and _LIBC.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def allow_many_open_files() -> None:
    """Each run keeps a pipe open, and the usual limit is below the most slots of a machine."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@contextmanager
def acting_as(account: Account | None) -> Iterator[None]:
    """Have only that account's rights for a while. Not for a process with threads."""
    if account is None:
        yield
        return
    gid, groups = os.getegid(), os.getgroups()
    try:
        os.setgroups(account.groups)
        os.setegid(account.gid)
        os.seteuid(account.uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)


def open_at_once(path: str, flags: int) -> int:
    """Never waits, as opening a named pipe would."""
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)


def give_pipe(pipe: int, uid: int) -> None:
    """Let that user open the pipe again, as a script does with `> /dev/stderr`."""
    if LINUX:
        os.fchown(pipe, uid, -1)


def forbids_programs(folder: Path) -> bool:
    return sys.platform == "linux" and bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)


def processes() -> Iterator[Process]:
    """Every process; on Linux the newest first, and each read only when it is asked for."""
    if not LINUX:
        table = subprocess.check_output(["/bin/ps", "-axo", "pid=,ppid=,pgid="])
        yield from (Process(*map(int, row.split())) for row in table.splitlines())
        return
    names = (entry.name for entry in os.scandir("/proc"))
    yield from _look_up(sorted((int(name) for name in names if name.isdigit()), reverse=True))


def newest_processes() -> Iterator[Process]:
    """The last few, threads included. A job can move to a new pid faster than we can list all."""
    if LINUX and (load := _read_quickly("/proc/loadavg")):
        last = int(load.split()[-1])
        yield from _look_up(range(last, max(last - _NEWEST, 0), -1))


def _look_up(pids: Iterable[int]) -> Iterator[Process]:
    for pid in pids:
        if stat := _read_quickly(f"/proc/{pid}/stat"):
            # The program's name, in brackets, may itself hold brackets and spaces.
            _state, parent, group, _rest = stat.rpartition(b")")[2].split(maxsplit=3)
            yield Process(pid, int(parent), int(group))


def _read_quickly(path: str) -> bytes:
    # Several times quicker than pathlib, which matters in a race with a job that keeps forking.
    with suppress(OSError):
        file = os.open(path, os.O_RDONLY)
        try:
            return os.read(file, 512)
        finally:
            os.close(file)
    return b""


def max_rss_bytes(ru_maxrss: int) -> int:
    return ru_maxrss * 1024 if LINUX else ru_maxrss


def console_devices() -> list[Path]:
    return [device for pattern in _CONSOLE_PATTERNS for device in Path("/dev").glob(pattern)]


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


def allowed_cpus() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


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
