"""The agent's state folder: its lock, its credential and a folder for each run."""

import hashlib
import os
import secrets
from pathlib import Path

from filelock import FileLock, Timeout

from poolweb.agent import system
from poolweb.agent.errors import AgentError
from poolweb.agent.joining import JOIN_TOKEN_VARIABLE, join
from poolweb.agent.server import Server
from poolweb.data_folder import write_private

CREDENTIAL_FILE = "credential"


class StateFolder:
    def __init__(self, path: Path) -> None:
        """Locks the folder for as long as this process lives."""
        self.credential_file = path / CREDENTIAL_FILE
        self.runs = path / "runs"
        self.cache = path / "cache"
        self.supervisor_log = path / "supervisors.log"
        self._join_key = path / "join-key"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        _require_own(path)
        self._lock = FileLock(path / "lock", mode=0o600)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise AgentError(
                f"Another agent is using {path}. Stop it, or give this one its own --state-dir."
            ) from None
        for folder in (self.runs, self.cache):
            folder.mkdir(mode=0o700, exist_ok=True)
            # A copy or a restore may have opened it.
            folder.chmod(0o700)
        self.supervisor_log.touch(mode=0o600)
        self.supervisor_log.chmod(0o600)

    async def credential(self, server: Server, name: str) -> str:
        """The stored credential, which the machine first joins the pool to get."""
        # No program that the agent starts has a use for it.
        token = os.environ.pop(JOIN_TOKEN_VARIABLE, "")
        if not self.credential_file.exists():
            if not token:
                raise AgentError(
                    f"This machine has not joined a pool: there is no {self.credential_file}. "
                    f"Set {JOIN_TOKEN_VARIABLE} to a join token from an admin."
                )
            token = _checked_secret(token, JOIN_TOKEN_VARIABLE)
            write_private(self.credential_file, await join(server, token, name, self._key()))
        self._join_key.unlink(missing_ok=True)
        # Jobs must not be able to read one that was put there by hand.
        self.credential_file.chmod(0o600)
        text = self.credential_file.read_text(encoding="ascii", errors="replace")
        return _checked_secret(text, str(self.credential_file))

    def _key(self) -> str:
        """Kept until the credential is, so that even the next agent can repeat the join."""
        if not self._join_key.exists():
            write_private(self._join_key, secrets.token_hex(24))
        return hashlib.sha256(self._join_key.read_bytes()).hexdigest()


def _require_own(folder: Path) -> None:
    """Whoever can write there can have root run any plan as any account."""
    if not system.can_switch_accounts():
        return
    for path in (folder.resolve(), *folder.iterdir()):
        if fault := system.foreign_control(path):
            raise AgentError(
                f"An agent that is root cannot keep its state in {path}, which {fault}. "
                "Give it to root alone, or choose another --state-dir."
            )


def _checked_secret(text: str, source: str) -> str:
    secret = text.strip()
    if not (secret and secret.isascii() and secret.isprintable()):
        raise AgentError(f"{source} is empty or damaged. Replace it, or remove it and join again.")
    return secret
