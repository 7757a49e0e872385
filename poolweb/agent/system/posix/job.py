"""A job as the tree of processes below its supervisor."""

import os
import selectors
import signal
import subprocess
import sys
import time
from typing import TYPE_CHECKING

assert sys.platform != "win32" or not TYPE_CHECKING

from poolweb.agent.errors import StartError
from poolweb.agent.run_folder import Plan
from poolweb.agent.system.common import PIPE_READ_BYTES, BaseJob, Exit, Totals
from poolweb.agent.system.posix import process_tree
from poolweb.agent.system.posix.host import LINUX, clock, pin_to
from poolweb.agent.system.posix.memory import LinuxGauge, MacGauge
from poolweb.agent.system.posix.signals import signal_pipe

if sys.platform != "win32":
    import resource

# A job that keeps forking is chased without a pause; one stuck in the kernel is not.
HASTY_KILL_SECONDS = 2.0


class Job(BaseJob):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        process_tree.adopt_orphans()
        self._gauge = LinuxGauge(plan.account) if LINUX else MacGauge()
        self._selector = selectors.DefaultSelector()
        self._signals = signal_pipe()
        self.watch(self._signals)

    def start(self, stdin: int, stdout: int, stderr: int) -> None:
        account = self._plan.account
        if (account.uid if account else os.geteuid()) == 0:
            raise StartError("A job is never run as root.")
        if account and LINUX:
            # So that it can open them again, as a script does with `> /dev/stderr`.
            os.fchown(stdout, account.uid, -1)
            os.fchown(stderr, account.uid, -1)
        self._first = subprocess.Popen(
            self._plan.argv,
            env=self._plan.environment,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
            extra_groups=account.groups if account else None,
            group=account.gid if account else None,
            user=account.uid if account else None,
            preexec_fn=self._confine,
        )

    def _confine(self) -> None:
        process_tree.confine_job()
        pin_to(self._plan.cores)

    def watch(self, file: int) -> None:
        self._selector.register(file, selectors.EVENT_READ)

    def unwatch(self, file: int) -> None:
        self._selector.unregister(file)

    def wait(self, seconds: float) -> set[int]:
        ready = {key.fd for key, _ in self._selector.select(seconds)}
        if self._signals in ready:
            if signal.SIGTERM in os.read(self._signals, PIPE_READ_BYTES):
                self.supervisor_must_quit = True
            else:
                self._reap()
        return ready

    def set_suspended(self, suspended: bool) -> None:
        if suspended:
            process_tree.suspend_descendants()
        else:
            process_tree.signal_descendants(signal.SIGCONT)

    def ask_to_end(self) -> None:
        # As in HTCondor, it is for the first process to pass the signal on.
        process_tree.send(self._first.pid, self._plan.vacate_signal)

    def kill(self) -> None:
        """Orphans become our children, so the tree is gone exactly when we have no child."""
        haste_ends = clock() + HASTY_KILL_SECONDS
        if not LINUX:
            # Where orphans cannot be adopted, their process group is the only way to them.
            process_tree.send(-self._first.pid, signal.SIGKILL)
        while _has_children():
            process_tree.signal_descendants(signal.SIGKILL)
            self._reap()
            time.sleep(0 if clock() < haste_ends else 0.01)

    def memory_bytes(self, at_least: int) -> int:
        return self._gauge.measure(at_least)

    def totals(self) -> Totals:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        # Until its exec, the first process was a copy of this one.
        is_the_jobs = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        largest = usage.ru_maxrss * (1024 if LINUX else 1) if is_the_jobs else 0
        return Totals(usage.ru_utime + usage.ru_stime, largest)

    def _reap(self) -> None:
        for pid, wait_status in process_tree.reap():
            if pid == self._first.pid and self.exit is None:
                code = os.waitstatus_to_exitcode(wait_status)
                self.exit = Exit(code, None) if code >= 0 else Exit(None, -code)


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
