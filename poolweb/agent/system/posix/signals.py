"""Signals as bytes on a pipe, to be waited for together with other input."""

import os
import signal
import sys
from typing import TYPE_CHECKING

assert sys.platform != "win32" or not TYPE_CHECKING


def signal_pipe() -> int:
    """A pipe that yields the number of each SIGCHLD and SIGTERM."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    return reader


def forget_inherited_signals() -> None:
    """What `nohup` or a shell's `&` made the agent ignore would be ignored by its jobs too."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals():
        if signal.getsignal(number) == signal.SIG_IGN:
            # Unlike "ignore", a handler does not survive exec.
            signal.signal(number, lambda *_: None)
