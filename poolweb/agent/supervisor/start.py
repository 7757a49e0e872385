"""Starts a job's first process, or says why it cannot be started."""

import errno
import os
import subprocess

from matchmaking.formats.hold_codes import HoldCode
from poolweb.agent import system
from poolweb.agent.errors import StartError
from poolweb.agent.run_folder import Plan
from poolweb.agent.supervisor.job_files import read_head

# What exec can hold against the job, and the cure. Any other error is the machine's.
_ADVICE = {
    errno.ENOENT: "It is not on this machine. Correct the path, or send the program with the job.",
    errno.ENOTDIR: "Part of its path is not a folder. Correct the path.",
    errno.ENAMETOOLONG: "Its name is too long. Correct the path.",
    errno.ELOOP: "Its links or #! lines go round in a circle. Name the real program.",
    errno.EACCES: (
        "The job's account may not run it, or the interpreter that it names. "
        "Make it an executable file that everyone can reach."
    ),
    errno.ENOEXEC: (
        "It is neither a script nor a program for this kind of machine. "
        "Start a script with a line such as #!/bin/sh; build a program for this machine."
    ),
    errno.E2BIG: "Its arguments and environment are too long. Pass the data in a file.",
}


def start_job(job: system.Job, plan: Plan, stdin: int, stdout: int, stderr: int) -> None:
    try:
        job.start(stdin, stdout, stderr)
    except ValueError as error:
        raise StartError(
            f"The job's arguments or environment cannot be passed to a program ({error}). "
            "Correct them and submit again.",
            HoldCode.FAILED_TO_CREATE_PROCESS,
            errno.EINVAL,
        ) from error
    except (OSError, subprocess.SubprocessError) as error:
        raise _explain(plan, error) from error


def _explain(plan: Plan, error: Exception) -> StartError:
    program = plan.argv[0]
    if not (isinstance(error, OSError) and error.filename == program and error.errno in _ADVICE):
        return StartError(f"The machine could not start a process for the job: {error}")
    advice = _ADVICE[error.errno]
    if error.errno == errno.ENOENT and (head := read_head(program, plan.account)):
        advice = _missing_interpreter(head)
    return StartError(
        f"Cannot run {program.removeprefix(plan.scratch + os.sep)[:500]!r}. {advice}",
        HoldCode.FAILED_TO_CREATE_PROCESS,
        error.errno,
    )


def _missing_interpreter(head: bytes) -> str:
    line = head.partition(b"\n")[0]
    if not line.startswith(b"#!"):
        return "It needs a loader that this machine lacks. Build it for this kind of machine."
    if line.endswith(b"\r"):
        return "It has Windows (CRLF) line ends. Convert it with dos2unix and submit again."
    interpreter = b"".join(line[2:].split()[:1]).decode(errors="replace")
    return f"Its interpreter {interpreter!r} is not on this machine. Correct the #! line."
