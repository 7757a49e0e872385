"""A job as a Job Object, whose processes Windows kills when the supervisor goes."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

assert sys.platform == "win32" or not TYPE_CHECKING

from poolweb.agent.run_folder import Plan
from poolweb.agent.system.common import BaseJob, Exit, Totals
from poolweb.agent.system.windows import api
from poolweb.agent.system.windows.files import is_ready

POLL_SECONDS = 0.02

_CREATE_SUSPENDED = 0x4
_DIE_ON_UNHANDLED_EXCEPTION = 0x400
_KILL_ON_JOB_CLOSE = 0x2000
_PROCESS_ALL_ACCESS = 0x1F_FFFF
_PROCESS_QUERY_AND_READ = 0x1010
_NO_ERROR_DIALOGS = 0x8003
# The protocol's exit codes have 31 bits, and those of Windows 32.
_LARGEST_EXIT_CODE = 2**31 - 1


def job_name(supervisor_pid: int) -> str:
    return f"poolweb-job-{supervisor_pid}"


class Job(BaseJob):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._watched: set[int] = set()
        self._job = api.new_handle("CreateJobObjectW", None, job_name(os.getpid()))
        limits = api.Limits(flags=_KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        size = ctypes.sizeof(limits)
        api.call("SetInformationJobObject", self._job, limits.CLASS, ctypes.byref(limits), size)
        # A dialog about a missing library would wait for ever.
        api.library("kernel32").SetErrorMode(_NO_ERROR_DIALOGS)

    def start(self, stdin: int, stdout: int, stderr: int) -> None:
        try:
            # Suspended, so that it can start nothing before it is in the Job Object.
            self._first = subprocess.Popen(
                self._plan.argv,
                env=self._plan.environment,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                creationflags=_CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
            )
        except OSError as error:
            error.filename = self._plan.argv[0]
            raise
        try:
            with api.opened("OpenProcess", _PROCESS_ALL_ACCESS, False, self._first.pid) as process:
                api.call("AssignProcessToJobObject", self._job, process)
                if status := api.library("ntdll").NtResumeProcess(process):
                    raise OSError(f"Windows would not let the process run (status {status}).")
        except OSError:
            self._first.kill()
            raise

    def watch(self, file: int) -> None:
        self._watched.add(file)

    def unwatch(self, file: int) -> None:
        self._watched.remove(file)

    def wait(self, seconds: float) -> set[int]:
        ready = set(filter(is_ready, self._watched))
        with suppress(subprocess.TimeoutExpired):
            code = self._first.wait(0 if ready else max(0, min(seconds, POLL_SECONDS)))
            self.exit = Exit(code & _LARGEST_EXIT_CODE or min(code, _LARGEST_EXIT_CODE), None)
        return ready

    def set_suspended(self, suspended: bool) -> None:
        raise OSError("Jobs cannot be suspended on Windows.")

    def ask_to_end(self) -> None:
        # Without a console the job gets no warning, and the server's "kill" ends it.
        with suppress(OSError):
            api.call("GenerateConsoleCtrlEvent", int(signal.CTRL_BREAK_EVENT), self._first.pid)

    def kill(self) -> None:
        while api.accounting(self._job).active_processes:
            api.call("TerminateJobObject", self._job, 1)
            time.sleep(0.01)

    def memory_bytes(self, at_least: int) -> int:
        members = api.ProcessList()
        # Too long a list is an error, but is filled as far as it goes.
        with suppress(OSError):
            api.query_job(self._job, members)
        return max(sum(map(_private_bytes, members.pids[: members.listed])), at_least)

    def totals(self) -> Totals:
        # The peaks that Windows keeps include memory that was reserved and never touched.
        return Totals(api.accounting(self._job).cpu_seconds(), largest_process_bytes=0)


def _private_bytes(pid: int) -> int:
    """The working set includes shared pages, and the private size untouched ones."""
    counters = api.MemoryCounters()
    with suppress(OSError), api.opened("OpenProcess", _PROCESS_QUERY_AND_READ, 0, pid) as process:
        size = ctypes.sizeof(counters)
        api.call("K32GetProcessMemoryInfo", process, ctypes.byref(counters), size)
    return int(min(counters.working_set, counters.private))
