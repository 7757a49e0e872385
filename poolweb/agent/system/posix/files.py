"""Files, folders and pipes."""

import os
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

assert sys.platform != "win32" or not TYPE_CHECKING

from poolweb.agent.run_folder import Account
from poolweb.agent.system.common import PIPE_READ_BYTES
from poolweb.agent.system.posix.accounts import can_switch_accounts
from poolweb.agent.system.posix.host import JOB_PATH


def default_scratch_parent() -> Path:
    # Unlike /tmp, this is on a disk and outlives a reboot.
    return Path(f"/var/tmp/poolweb-scratch-{os.geteuid()}")


def foreign_control(folder: Path) -> str | None:
    """How another user could tamper with the folder, in words that follow "which"."""
    info = folder.lstat()
    if info.st_uid not in (0, os.geteuid()):
        return "belongs to another user"
    others_write = stat.S_IWOTH if info.st_gid == os.getegid() else stat.S_IWOTH | stat.S_IWGRP
    if stat.S_ISDIR(info.st_mode) and info.st_mode & others_write:
        return None if info.st_mode & stat.S_ISVTX else "other users can write to"
    return None


def forbids_programs(folder: Path) -> bool:
    return sys.platform == "linux" and bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)


def give_file(path: Path, account: Account) -> None:
    os.lchown(path, account.uid, account.gid)


def is_link(info: os.stat_result) -> bool:
    return stat.S_ISLNK(info.st_mode)


def bytes_on_disk(info: os.stat_result) -> int:
    return info.st_blocks * 512


def force_removal(path: Path) -> None:
    """The system's tools manage unreadable folders and any depth. Root needs no chmod."""
    if not can_switch_accounts() and not path.is_symlink():
        _run_tool("chmod", "-R", "u+rwx", path)
    if complaint := _run_tool("rm", "-rf", path):
        raise OSError(complaint)


def _run_tool(*command: str | Path) -> str:
    done = subprocess.run(command, env={"PATH": JOB_PATH}, capture_output=True, check=False)
    return repr(done.stderr[:300]) if done.returncode else ""


def open_at_once(path: str, flags: int) -> int:
    """Never waits, as opening a named pipe would."""
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)


def open_without_links(folder: Path, path: Path) -> int:
    """Step by step, since another job of the same account could swap a folder for a link."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
    descriptor = os.open(folder, flags)
    for part in path.parts:
        parent = descriptor
        try:
            descriptor = os.open(part, flags, dir_fd=parent)
        finally:
            os.close(parent)
    return descriptor


def names_in(folder: Path, opening: AbstractContextManager[int]) -> Iterator[str]:
    """Lists the folder as `opening` opens it, since its path could have become a link."""
    with opening as descriptor, os.scandir(descriptor) as entries:
        yield from (entry.name for entry in entries)


def capture_pipe() -> tuple[int, int]:
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    return reader, writer


def read_waiting(pipe: int) -> bytes:
    try:
        return os.read(pipe, PIPE_READ_BYTES)
    except BlockingIOError:
        return b""


def has_fewer_inodes(folder: str, count: int) -> bool:
    found = os.statvfs(folder)
    return found.f_files > 0 and found.f_favail < count
