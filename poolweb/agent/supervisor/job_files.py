"""Opens what a job's user chose, with the job's own rights: any path could be a link."""

import errno
import os
import stat
from contextlib import suppress

from matchmaking.formats.hold_codes import HoldCode
from poolweb.agent import system
from poolweb.agent.errors import StartError
from poolweb.agent.run_folder import Account, Plan


class OwnFile:
    """The user's own file for standard output or error."""

    def __init__(self, path: str, account: Account | None) -> None:
        self._path = path
        self._account = account
        try:
            with system.acting_as(account):
                flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
                self._file = system.open_at_once(path, flags)
        except (OSError, ValueError) as error:
            raise _failure(
                f"Cannot open the output file {path[:500]!r}",
                "Make sure that its folder exists and that your account may write there",
                HoldCode.UNABLE_TO_OPEN_OUTPUT,
                error,
            ) from error

    def is_same_as(self, other: "OwnFile") -> bool:
        info = os.fstat(self._file)
        return stat.S_ISREG(info.st_mode) and os.path.samestat(info, os.fstat(other._file))

    def write(self, data: bytes) -> None:
        try:
            # Root would be let past the user's quota.
            with system.acting_as(self._account):
                while data:
                    data = data[os.write(self._file, data) :]
        except OSError as error:
            raise self._write_failure(error) from error

    def close(self) -> None:
        try:
            # A network file system may say only now that it is full.
            os.close(self._file)
        except OSError as error:
            raise self._write_failure(error) from error

    def _write_failure(self, error: OSError) -> StartError:
        return _failure(
            f"Cannot write to the output file {self._path[:500]!r}",
            "Make room for it",
            HoldCode.UNABLE_TO_OPEN_OUTPUT,
            error,
        )


def enter_folder(plan: Plan) -> None:
    """The job inherits the folder from this process."""
    if plan.folder is None:
        os.chdir(plan.scratch)
        return
    try:
        with system.acting_as(plan.account):
            os.chdir(plan.folder)
    except (OSError, ValueError) as error:
        raise _failure(
            f"Cannot enter the job's folder {plan.folder[:500]!r}",
            "Make sure that it is on shared storage and that your account may enter it",
            HoldCode.IWD_ERROR,
            error,
        ) from error


def open_input(plan: Plan) -> int:
    try:
        with system.acting_as(plan.account):
            file = system.open_at_once(plan.stdin, os.O_RDONLY)
        if stat.S_ISDIR(os.fstat(file).st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    except (OSError, ValueError) as error:
        raise _failure(
            f"Cannot open the input file {plan.stdin[:500]!r}",
            "Make sure that it exists and that your account may read it",
            HoldCode.UNABLE_TO_OPEN_INPUT,
            error,
        ) from error
    return file


def read_head(path: str, account: Account | None) -> bytes:
    """A file's first bytes, or none if the job may not see them."""
    with suppress(OSError):
        with system.acting_as(account):
            opened = system.open_at_once(path, os.O_RDONLY)
        with os.fdopen(opened, "rb") as file:
            return file.read(256)
    return b""


def _failure(what: str, cure: str, code: HoldCode, error: OSError | ValueError) -> StartError:
    number = (error.errno if isinstance(error, OSError) else None) or errno.EINVAL
    return StartError(
        f"{what} ({os.strerror(number)}). {cure}, then release the job.", code, number
    )
