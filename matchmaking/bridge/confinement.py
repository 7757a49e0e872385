"""Running a download in a process that can write only in one folder, and only so much."""

import ctypes
import multiprocessing
import os
import resource
import signal
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from matchmaking.bridge.errors import BridgeError

# From linux/landlock.h and linux/prctl.h.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION, PATH_BENEATH, NO_NEW_PRIVILEGES = 1, 1, 38
EXECUTE, WRITE_FILE, REMOVE_FILE, MAKE_FOLDER, MAKE_FILE = 1, 1 << 1, 1 << 5, 1 << 7, 1 << 8
EVERY_CHANGE = WRITE_FILE | sum(1 << bit for bit in range(4, 13))
TRUNCATE, TRUNCATE_SINCE = 1 << 14, 3
WATCH_SECONDS = 0.05


class OverLimitError(BridgeError):
    pass


def run_confined(work: Callable[[], object], folder: Path, most_bytes: int, most_files: int) -> int:
    """Returns the bytes written. The work starts in `folder`, and is stopped at either limit."""
    forks = multiprocessing.get_context("fork")
    answers, sender = forks.Pipe(duplex=False)
    worker = forks.Process(target=_work, args=(work, folder, most_bytes, sender))
    worker.start()
    sender.close()
    try:
        while not answers.poll(WATCH_SECONDS):
            _measure(folder, most_bytes, most_files)
        size = _measure(folder, most_bytes, most_files)
        if failure := answers.recv():
            raise BridgeError(failure)
    except EOFError:
        raise BridgeError("HTCondor's library crashed.") from None
    finally:
        worker.kill()
        worker.join()
    return size


def _work(work: Callable[[], object], folder: Path, most_bytes: int, sender: Connection) -> None:
    try:
        os.chdir(folder)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes + 1, most_bytes + 1))
        _landlock(folder)
        work()
    except Exception as error:
        sender.send(str(error) or type(error).__name__)
    else:
        sender.send("")


def _measure(folder: Path, most_bytes: int, most_files: int) -> int:
    size = 0
    for count, path in enumerate(folder.rglob("*"), 1):
        with suppress(FileNotFoundError):
            size += 0 if path.is_dir() else path.lstat().st_size
        if count > most_files:
            raise BridgeError(f"It has more than {most_files:,} files.")
    if size > most_bytes:
        raise OverLimitError(f"It is larger than {most_bytes:,} bytes.")
    return size


def landlock_version() -> int:
    """0 on a kernel without it."""
    if sys.platform != "linux":
        return 0
    return max(0, int(ctypes.CDLL(None).syscall(CREATE_RULESET, None, 0, ASK_VERSION)))


def _landlock(folder: Path) -> None:
    if not (version := landlock_version()):
        return
    libc = ctypes.CDLL(None, use_errno=True)
    truncate = TRUNCATE if version >= TRUNCATE_SINCE else 0
    handled = struct.pack("Q", EXECUTE | EVERY_CHANGE | truncate)
    allowed = WRITE_FILE | REMOVE_FILE | MAKE_FOLDER | MAKE_FILE | truncate
    ruleset = libc.syscall(CREATE_RULESET, handled, len(handled), 0)
    rule = struct.pack("=Qi", allowed, os.open(folder, os.O_RDONLY))
    if (
        libc.syscall(ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
        or libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        or libc.syscall(RESTRICT_SELF, ruleset, 0)
    ):
        raise BridgeError(f"Landlock failed: {os.strerror(ctypes.get_errno())}.")
