"""Watches one job: obeys the agent, enforces its limits and records how the job ended."""

import os
from contextlib import suppress

from poolweb.agent import system
from poolweb.agent.disks import is_full
from poolweb.agent.errors import StartError
from poolweb.agent.run_folder import LEASE_RAN_OUT, STREAMS, Outcome, RunFolder, Status
from poolweb.agent.supervisor.capture import Capture, open_captures
from poolweb.agent.supervisor.job_files import enter_folder, open_input
from poolweb.agent.supervisor.memory_watch import MemoryWatch
from poolweb.agent.supervisor.start import start_job
from poolweb.agent.system.common import PIPE_READ_BYTES

# A wait stands still while a laptop sleeps, so this is how long a job can outlive its lease.
LONGEST_WAIT_SECONDS = 1.0
STUCK_AFTER_SECONDS = 2.0
DISK_WAS_FULL = Outcome(
    "failed", "The machine's disk filled while the job ran.", disk_was_full=True
)


class Supervisor:
    def __init__(self, folder: RunFolder, orders: int, news: int) -> None:
        self._folder = folder
        self._orders = orders
        self._news = news
        self._plan = folder.read_plan()
        self._job = system.Job(self._plan)
        self._memory = MemoryWatch(self._job, self._plan.memory_limit_mb)
        self._status = Status(supervisor_pid=os.getpid())
        self._want = "run"
        self._lease_end = 0.0
        self._was_vacated = False
        self._disk_was_full = False
        self._disk_due = 0.0

    def supervise(self) -> None:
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
            outcome = Outcome("failed" if self._status.started_at is None else "lost", message)
        self._record(outcome)

    def _run_job(self) -> Outcome:
        if self._want == "vacate":
            return Outcome("stopped")
        os.umask(0o022)
        enter_folder(self._plan)
        stdin = open_input(self._plan)
        captures = open_captures(self._folder, self._plan)
        start_job(self._job, self._plan, stdin, captures[0].writer, captures[-1].writer)
        self._status.started_at = system.clock()
        try:
            self._die_if_stuck()
            os.chdir("/")
            for file in (stdin, *(capture.writer for capture in captures)):
                os.close(file)
            self._status.state = "running"
            self._publish()
            outcome = self._watch(captures)
        finally:
            self._job.kill()
            self._status.ended_at = system.clock()
            system.set_alarm(0)
        is_spoilt = outcome.kind == "exited" and self._lacked_room(outcome)
        for capture in captures:
            capture.finish()
        return DISK_WAS_FULL if is_spoilt else outcome

    def _lacked_room(self, outcome: Outcome) -> bool:
        """Many programs exit 0 after a write has failed, so success proves little."""
        if outcome.exit_code == 0 and self._plan.folder is not None:
            return False  # It wrote its results elsewhere.
        return self._disk_was_full or is_full(self._plan.scratch)

    def _die_if_stuck(self) -> None:
        """A write to shared storage can hang for as long as the machine is cut off.

        The alarm then kills us soon after the lease, and the fork server kills the job.
        """
        system.set_alarm(max(self._lease_end - system.clock(), 0) + STUCK_AFTER_SECONDS)

    def _watch(self, captures: list[Capture]) -> Outcome:
        for file in (self._orders, *(capture.reader for capture in captures)):
            self._job.watch(file)
        while (outcome := self._reason_to_end()) is None:
            self._obey()
            due = min(self._lease_end, self._memory.due) - system.clock()
            ready = self._job.wait(min(due, LONGEST_WAIT_SECONDS))
            if self._orders in ready:
                self._read_orders()
                self._die_if_stuck()
            for capture in captures:
                if capture.reader in ready and not capture.copy():
                    self._job.unwatch(capture.reader)
            self._measure_memory()
            self._look_at_disk()
        return outcome

    def _look_at_disk(self) -> None:
        if system.clock() >= self._disk_due:
            self._disk_was_full |= is_full(self._plan.scratch)
            self._disk_due = system.clock() + LONGEST_WAIT_SECONDS / 2

    def _measure_memory(self) -> None:
        self._memory.sample_if_due()
        if self._memory.peak_bytes >> 20 > self._status.memory_bytes >> 20:
            self._status.memory_bytes = self._memory.peak_bytes
            # A full disk may cost a reading, but not the job.
            with suppress(OSError):
                self._publish()

    def _read_orders(self) -> None:
        # One read empties the pipe, and short writes to a pipe are never split.
        for line in os.read(self._orders, PIPE_READ_BYTES).decode().splitlines():
            want, lease_end = line.split()
            # An agent that has not yet reached the server knows no lease, and sends 0.
            self._lease_end = float(lease_end) or self._lease_end
            if want == "kill" or self._want in ("run", "suspend"):
                self._want = want

    def _reason_to_end(self) -> Outcome | None:
        if overrun := self._memory.overrun():
            return overrun
        if ended := self._job.exit:
            return Outcome(
                "stopped" if self._was_vacated else "exited",
                exit_code=ended.code,
                exit_signal=ended.signal,
            )
        if self._job.supervisor_must_quit:
            return Outcome("lost", "The job's supervisor was told to shut down.")
        if self._want == "kill":
            return Outcome("stopped")
        return LEASE_RAN_OUT if system.clock() >= self._lease_end else None

    def _obey(self) -> None:
        suspended = self._want == "suspend" and system.CAN_SUSPEND
        if suspended != (self._status.state == "suspended"):
            self._job.set_suspended(suspended)
            self._status.state = "suspended" if suspended else "running"
            self._publish()
        if self._want == "vacate" and not self._was_vacated:
            self._job.ask_to_end()
            self._was_vacated = True

    def _record(self, outcome: Outcome) -> None:
        totals = self._job.totals()
        self._status.cpu_seconds = totals.cpu_seconds
        self._status.memory_bytes = max(self._memory.peak_bytes, totals.largest_process_bytes)
        self._status.outcome = outcome
        self._publish()

    def _publish(self) -> None:
        self._folder.write_status(self._status)
        with suppress(BlockingIOError):
            os.write(self._news, b".")
