"""Turns a launch into a filled scratch folder and a plan for the supervisor."""

import asyncio
import errno
import os
import signal
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath

from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import MAX_STREAM_BYTES, InputFile, Launch
from poolweb.agent import system
from poolweb.agent.accounts import account_for, home_for
from poolweb.agent.errors import StartError
from poolweb.agent.outputs import record_baseline
from poolweb.agent.run_folder import Plan
from poolweb.agent.scratch import hand_over, make_scratch
from poolweb.agent.server import DAMAGED_ATTEMPTS, RefusedError, Server
from poolweb.agent.site import Site

SCRATCH_VARIABLE = "_CONDOR_SCRATCH_DIR"
_BAD_NAME_ERRORS = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)


async def stage(site: Site, token: str, launch: Launch, scratch: Path, baseline: Path) -> Plan:
    program = _program(launch, scratch)
    # Accounts may come from a slow directory service.
    environment, account = await asyncio.to_thread(
        lambda: (_environment(launch, scratch), account_for(launch, site.first_uid))
    )
    plan = Plan(
        argv=[str(program), *launch.arguments],
        environment=environment,
        scratch=str(scratch),
        stdin=_stdin(launch, scratch),
        account=account,
        vacate_signal=_signal_number(launch.vacate_signal),
        max_stream_bytes=MAX_STREAM_BYTES,
        folder=launch.in_place.folder if launch.in_place else None,
        stdout=launch.in_place.stdout if launch.in_place else None,
        stderr=launch.in_place.stderr if launch.in_place else None,
        memory_limit_mb=launch.memory_limit_mb,
        cores=launch.cores,
    )
    make_scratch(scratch)
    files = [] if launch.in_place else launch.files
    for file in files:
        target = _inside(scratch, file.path)
        _create(target, file, executable=file.executable or target == program)
        await site.cache.provide(file, target, partial(_fetch, site.server, token, file, target))

    def finish() -> None:
        if not launch.in_place:
            # Before the handover: after it, the job's account could put links in the way.
            record_baseline(launch, scratch, baseline)
        if account:
            hand_over(scratch, [file.path for file in files], account)

    if files:
        await asyncio.to_thread(finish)
    else:
        finish()
    return plan


def _program(launch: Launch, scratch: Path) -> Path:
    path = Path(launch.executable)
    return path if path.is_absolute() else _inside(scratch, launch.executable)


def _environment(launch: Launch, scratch: Path) -> dict[str, str]:
    home = home_for(launch) or str(scratch)
    defaults = system.job_variables(str(scratch), home)
    return defaults | launch.environment | {SCRATCH_VARIABLE: str(scratch)}


def _stdin(launch: Launch, scratch: Path) -> str:
    if launch.in_place:
        return launch.in_place.stdin or os.devnull
    if launch.stdin is None:
        return os.devnull
    path = _inside(scratch, launch.stdin)
    if all(path != scratch / file.path for file in launch.files):
        raise StartError(
            f"The job's input {launch.stdin!r} was not sent with it. Submit again with the file.",
            HoldCode.UNABLE_TO_OPEN_INPUT,
            errno.ENOENT,
        )
    return str(path)


@lru_cache(maxsize=64)
def _signal_number(name: str) -> int:
    numbers = {str(int(number)): number for number in signal.valid_signals()}
    names = {key.removeprefix("SIG"): value for key, value in signal.Signals.__members__.items()}
    try:
        return int((numbers | names)[name.upper().removeprefix("SIG")])
    except KeyError:
        raise StartError(
            f"This machine has no signal {name!r}. Set kill_sig to one such as SIGTERM.",
            HoldCode.FAILED_TO_CREATE_PROCESS,
            errno.EINVAL,
        ) from None


def _inside(scratch: Path, name: str) -> Path:
    """The name alone decides: until the job starts, the folder holds no links."""
    path = PurePosixPath(name)
    if path.is_absolute() or not path.parts or ".." in path.parts or "\0" in name:
        raise StartError(
            f"{name!r} is not a name inside the job's folder. Use a relative path without '..'.",
            HoldCode.TRANSFER_INPUT_ERROR,
            errno.EPERM,
        )
    return scratch / path


def _create(target: Path, file: InputFile, *, executable: bool) -> None:
    try:
        for folder in reversed(target.parents[: len(PurePosixPath(file.path).parts) - 1]):
            folder.mkdir(exist_ok=True)
        target.touch(exist_ok=False)
    except OSError as error:
        if error.errno not in _BAD_NAME_ERRORS:
            raise
        raise StartError(
            f"The input file {file.path[:500]!r} cannot be created ({error.strerror}). Rename it.",
            HoldCode.TRANSFER_INPUT_ERROR,
            error.errno,
        ) from error
    target.chmod(0o755 if executable else 0o644)


async def _fetch(server: Server, token: str, file: InputFile, target: Path) -> None:
    try:
        for _ in range(DAMAGED_ATTEMPTS):
            if await server.download(token, file, target):
                return
        fault, subcode = "it arrived damaged each time", errno.EIO
    except RefusedError as error:
        fault, subcode = str(error), errno.ENOENT
    raise StartError(
        f"The input file {file.path!r} could not be fetched ({fault}). Submit the job again.",
        HoldCode.TRANSFER_INPUT_ERROR,
        subcode,
    )
