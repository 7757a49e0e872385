"""Watches one job: obeys the agent, enforces the lease and records how the job ended."""

import os
import resource
import selectors
import signal
import time
from contextlib import suppress

from poolweb.agent import process_tree, system
from poolweb.agent.errors import StartError
from poolweb.agent.run_folder import LEASE_RAN_OUT, STREAMS, Outcome, RunFolder, Status
from poolweb.agent.supervisor.capture import PIPE_READ_BYTES, Capture, open_captures
from poolweb.agent.supervisor.job_files import enter_folder, open_input
from poolweb.agent.supervisor.signals import signal_pipe
from poolweb.agent.supervisor.start import start_job

# A timeout stands still while the machine sleeps, and the lease does not.
LONGEST_WAIT_SECONDS = 5.0
# A job that keeps forking is chased without a pause; one stuck in the kernel is not.
HASTY_KILL_SECONDS = 2.0


class Supervisor:
    def __init__(self, folder: RunFolder, orders: int, news: int) -> None:
        self._folder = folder
        self._orders = orders
        self._news = news
        self._signals = signal_pipe()
        self._plan = folder.read_plan()
        self._status = Status(supervisor_pid=os.getpid())
        self._want = "run"
        self._lease_end = 0.0
        self._was_vacated = False
        self._job_pid = 0
        self._wait_status: int | None = None

    def supervise(self) -> None:
        system.adopt_orphans()
        self._read_orders()
        try:
            outcome = self._reason_to_end() or self._run_job()
        except StartError as error:
            outcome = Outcome.of_failed_start(error)
        except OSError as error:
            # The job will be run again. If its output filled the disk, others need the room now.
            for name in STREAMS:
                with suppress(OSError):
                    os.truncate(self._folder.stream(name), 0)
            message = f"The machine could not look after the job: {error}"
            outcome = Outcome("lost" if self._job_pid else "failed", message)
        self._record(outcome)

    def _run_job(self) -> Outcome:
        if self._want == "vacate":
            return Outcome("stopped")
        os.umask(0o022)
        enter_folder(self._plan)
        stdin = open_input(self._plan)
        captures = open_captures(self._folder, self._plan)
        job = start_job(self._plan, stdin, captures[0].writer, captures[-1].writer)
        self._job_pid = job.pid
        try:
            os.chdir("/")
            for file in (stdin, *(capture.writer for capture in captures)):
                os.close(file)
            self._status.started_at = system.clock()
            self._status.state = "running"
            self._publish()
            outcome = self._watch(captures)
        finally:
            self._kill_tree()
            self._status.ended_at = system.clock()
        for capture in captures:
            capture.finish()
        return outcome

    def _watch(self, captures: list[Capture]) -> Outcome:
        selector = selectors.DefaultSelector()
        selector.register(self._signals, selectors.EVENT_READ)
        selector.register(self._orders, selectors.EVENT_READ)
        for capture in captures:
            selector.register(capture.reader, selectors.EVENT_READ)
        while (outcome := self._reason_to_end()) is None:
            self._obey()
            timeout = min(self._lease_end - system.clock(), LONGEST_WAIT_SECONDS)
            ready = {key.fd for key, _ in selector.select(timeout)}
            if self._signals in ready:
                if signal.SIGTERM in os.read(self._signals, PIPE_READ_BYTES):
                    return Outcome("lost", "The job's supervisor was told to shut down.")
                self._reap()
            if self._orders in ready:
                self._read_orders()
            for capture in captures:
                if capture.reader in ready and not capture.copy():
                    selector.unregister(capture.reader)
        return outcome

    def _read_orders(self) -> None:
        # One read empties the pipe, and short writes to a pipe are never split.
        for line in os.read(self._orders, PIPE_READ_BYTES).decode().splitlines():
            want, lease_end = line.split()
            # An agent that has not yet reached the server knows no lease, and sends 0.
            self._lease_end = float(lease_end) or self._lease_end
            if want == "kill" or self._want in ("run", "suspend"):
                self._want = want

    def _reason_to_end(self) -> Outcome | None:
        if self._wait_status is not None:
            code = os.waitstatus_to_exitcode(self._wait_status)
            return Outcome(
                "stopped" if self._was_vacated else "exited",
                exit_code=code if code >= 0 else None,
                exit_signal=-code if code < 0 else None,
            )
        if self._want == "kill":
            return Outcome("stopped")
        return LEASE_RAN_OUT if system.clock() >= self._lease_end else None

    def _obey(self) -> None:
        if self._want == "suspend" and self._status.state == "running":
            process_tree.suspend_descendants()
            self._status.state = "suspended"
            self._publish()
        elif self._want != "suspend" and self._status.state == "suspended":
            process_tree.signal_descendants(signal.SIGCONT)
            self._status.state = "running"
            self._publish()
        if self._want == "vacate" and not self._was_vacated:
            # As in HTCondor, it is for the first process to pass the signal on.
            process_tree.send(self._job_pid, self._plan.vacate_signal)
            self._was_vacated = True

    def _reap(self) -> None:
        for pid, wait_status in process_tree.reap():
            if pid == self._job_pid and self._wait_status is None:
                self._wait_status = wait_status

    def _kill_tree(self) -> None:
        """Orphans become our children, so the tree is gone exactly when we have no child."""
        haste_ends = system.clock() + HASTY_KILL_SECONDS
        system.kill_orphaned_group(self._job_pid)
        while _has_children():
            process_tree.signal_descendants(signal.SIGKILL)
            self._reap()
            time.sleep(0 if system.clock() < haste_ends else 0.01)

    def _record(self, outcome: Outcome) -> None:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._status.cpu_seconds = usage.ru_utime + usage.ru_stime
        self._status.memory_bytes = system.max_rss_bytes(usage.ru_maxrss)
        self._status.outcome = outcome
        self._publish()

    def _publish(self) -> None:
        self._folder.write_status(self._status)
        with suppress(BlockingIOError):
            os.write(self._news, b".")


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
