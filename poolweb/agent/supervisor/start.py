"""Starts a job's first process, or says why it cannot be started."""

import errno
import os
import re
import subprocess
from pathlib import Path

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
_THROUGH_ENV = re.compile(
    rb"#![ \t]*/(?:usr/)?bin/env[ \t]+(?:-S[ \t]*)?(\w[\w.+-]*)(?:[ \t].*)?\r?\n"
)


def start_job(job: system.Job, plan: Plan, stdin: int, stdout: int, stderr: int) -> None:
    if advice := _fault_behind_env(plan):
        raise _cannot_run(plan, advice, errno.ENOENT)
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
    return _cannot_run(plan, advice, error.errno)


def _cannot_run(plan: Plan, advice: str, subcode: int) -> StartError:
    name = plan.argv[0].removeprefix(plan.scratch + os.sep)[:500]
    return StartError(f"Cannot run {name!r}. {advice}", HoldCode.FAILED_TO_CREATE_PROCESS, subcode)


def _fault_behind_env(plan: Plan) -> str | None:
    """`#!/usr/bin/env python3` starts whether or not env finds Python, and would just exit 127."""
    found = _THROUGH_ENV.match(read_head(plan.argv[0], plan.account))
    if not found:
        return None
    line, name = found[0], os.fsdecode(found[1])
    start = plan.folder or plan.scratch
    folders = [Path(start, each) for each in plan.environment.get("PATH", "").split(os.pathsep)]
    with system.acting_as(plan.account):
        # A folder that cannot be searched just does not have it.
        exists = any(os.path.exists(folder / name) for folder in folders)  # noqa: PTH110
    if line.endswith(b"\r\n"):
        return _missing_interpreter(line)
    return (
        None
        if exists
        else f"Its interpreter {name!r} is not on the job's PATH. Correct the #! line, or set PATH."
    )


def _missing_interpreter(head: bytes) -> str:
    line = head.partition(b"\n")[0]
    if not line.startswith(b"#!"):
        return "It needs a loader that this machine lacks. Build it for this kind of machine."
    if line.endswith(b"\r"):
        return "It has Windows (CRLF) line ends. Convert it with dos2unix and submit again."
    interpreter = b"".join(line[2:].split()[:1]).decode(errors="replace")
    return f"Its interpreter {interpreter!r} is not on this machine. Correct the #! line."
