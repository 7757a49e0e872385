"""Running a file transfer in a process that can reach only one folder."""

import ctypes
import multiprocessing
import os
import resource
import signal
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from matchmaking.bridge.errors import BridgeError

# From linux/landlock.h and linux/prctl.h.
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
ASK_VERSION, PATH_BENEATH, NO_NEW_PRIVILEGES = 1, 1, 38
WRITE_FILE, READ_FILE, READ_FOLDER = 1 << 1, 1 << 2, 1 << 3
REMOVE_FILE, MAKE_FOLDER, MAKE_FILE = 1 << 5, 1 << 7, 1 << 8
EVERY_ACCESS = (1 << 13) - 1
READING = READ_FILE | READ_FOLDER
TRUNCATE, TRUNCATE_SINCE = 1 << 14, 3
WATCH_SECONDS = 0.05

Work = Callable[[], object]


class OverLimitError(BridgeError):
    pass


def upload_confined(work: Work, folder: Path) -> None:
    """The work can read only in `folder`, so it cannot send the token or anything else."""
    _run(partial(_landlock, folder, READING, EVERY_ACCESS), work, lambda: None)


def download_confined(work: Work, folder: Path, most_bytes: int, most_files: int) -> int:
    """Returns the bytes written. The work starts in `folder`, and is stopped at either limit."""

    def restrict() -> None:
        os.chdir(folder)
        # It dies at the limit, or the library would delete the evidence.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes + 1, most_bytes + 1))
        writing = WRITE_FILE | REMOVE_FILE | MAKE_FOLDER | MAKE_FILE | TRUNCATE
        _landlock(folder, writing, EVERY_ACCESS & ~READING)

    measure = partial(_measure, folder, most_bytes, most_files)
    _run(restrict, work, measure)
    return measure()


def _run(restrict: Work, work: Work, watch: Work) -> None:
    forks = multiprocessing.get_context("fork")
    answers, sender = forks.Pipe(duplex=False)
    worker = forks.Process(target=_work, args=(restrict, work, sender))
    worker.start()
    sender.close()
    try:
        while not answers.poll(WATCH_SECONDS):
            watch()
        if failure := answers.recv():
            raise BridgeError(failure)
    except EOFError:
        watch()
        raise BridgeError("HTCondor's library crashed.") from None
    finally:
        worker.kill()
        worker.join()


def _work(restrict: Work, work: Work, sender: Connection) -> None:
    try:
        restrict()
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


def _landlock(folder: Path, allowed: int, denied: int) -> None:
    """Denies some kinds of access everywhere, but for those allowed in the folder."""
    if not (version := landlock_version()):
        return
    libc = ctypes.CDLL(None, use_errno=True)
    denied |= TRUNCATE if version >= TRUNCATE_SINCE else 0
    handled = struct.pack("Q", denied)
    ruleset = libc.syscall(CREATE_RULESET, handled, len(handled), 0)
    rule = struct.pack("=Qi", allowed & denied, os.open(folder, os.O_RDONLY))
    if (
        libc.syscall(ADD_RULE, ruleset, PATH_BENEATH, rule, 0)
        or libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        or libc.syscall(RESTRICT_SELF, ruleset, 0)
    ):
        raise BridgeError(f"Landlock failed: {os.strerror(ctypes.get_errno())}.")
