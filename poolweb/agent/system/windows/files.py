"""Files, folders and pipes."""

import ctypes
import os
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from poolweb.agent.run_folder import Account
from poolweb.agent.system.common import PIPE_READ_BYTES
from poolweb.agent.system.windows import api

assert sys.platform == "win32" or not TYPE_CHECKING
if sys.platform == "win32":
    import msvcrt

# Pipes are polled, so one must hold what a job writes between two looks.
_PIPE_BYTES = 1 << 20
_REMOVAL_ATTEMPTS = 20
# Set in the reparse tag of whatever stands for another name: links and junctions.
_NAME_SURROGATE = 0x2000_0000


def default_scratch_parent() -> Path:
    return Path(tempfile.gettempdir(), "poolweb-scratch")


def foreign_control(folder: Path) -> str | None:
    """Access lists are not read. The default folder lies in the user's own profile."""
    return None


def forbids_programs(folder: Path) -> bool:
    return False


def give_file(path: Path, account: Account) -> None:
    raise OSError("Accounts cannot be switched on Windows.")


def is_link(info: os.stat_result) -> bool:
    return bool(info.st_reparse_tag & _NAME_SURROGATE)


def bytes_on_disk(info: os.stat_result) -> int:
    return info.st_size


def force_removal(path: Path) -> None:
    """Windows keeps read-only files, and for a moment those of a process that has just ended."""
    for _ in range(_REMOVAL_ATTEMPTS):
        shutil.rmtree(path, onerror=lambda _call, name, _error: _remove_read_only(Path(name)))
        if not os.path.lexists(path):
            return
        time.sleep(0.1)
    shutil.rmtree(path)


def _remove_read_only(path: Path) -> None:
    with suppress(OSError):
        if not is_link(path.lstat()):
            path.chmod(stat.S_IWRITE)
        path.unlink()


def open_at_once(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_BINARY, 0o666)


def open_without_links(folder: Path, path: Path) -> int:
    """Jobs have the agent's own rights, so a link made since the check gains them nothing."""
    return os.open(folder / path, os.O_RDONLY | os.O_BINARY)


def names_in(folder: Path, opening: AbstractContextManager[int]) -> Iterator[str]:
    """By its path, since a folder cannot be opened."""
    return (path.name for path in folder.iterdir())


def capture_pipe() -> tuple[int, int]:
    reader, writer = ctypes.c_ssize_t(), ctypes.c_ssize_t()
    api.call("CreatePipe", ctypes.byref(reader), ctypes.byref(writer), None, _PIPE_BYTES)
    return msvcrt.open_osfhandle(reader.value, os.O_RDONLY), msvcrt.open_osfhandle(writer.value, 0)


def read_waiting(pipe: int) -> bytes:
    return os.read(pipe, PIPE_READ_BYTES) if is_ready(pipe) else b""


def is_ready(file: int) -> bool:
    """Whether a file has grown, or a pipe has something to read or has ended."""
    if stat.S_ISREG((info := os.fstat(file)).st_mode):
        return info.st_size > os.lseek(file, 0, os.SEEK_CUR)
    waiting = ctypes.c_uint32()
    handle = api.Handle(msvcrt.get_osfhandle(file))
    try:
        api.call("PeekNamedPipe", handle, None, 0, None, ctypes.byref(waiting), None)
    except BrokenPipeError:
        return True
    return waiting.value > 0


def has_fewer_inodes(folder: str, count: int) -> bool:
    """NTFS has no fixed number of them."""
    return False
