"""The agent's state folder: its lock, its credential and a folder for each run."""

import os
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from matchmaking.formats.protocol import JoinRequest
from poolweb.agent.errors import AgentError
from poolweb.agent.server import RefusedError, Server
from poolweb.data_folder import write_private

JOIN_TOKEN_VARIABLE = "POOLWEB_JOIN_TOKEN"


class StateFolder:
    def __init__(self, path: Path) -> None:
        """Locks the folder for as long as this process lives."""
        self.credential_file = path / "credential"
        self.runs = path / "runs"
        self.cache = path / "cache"
        self.supervisor_log = path / "supervisors.log"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock = FileLock(path / "lock", mode=0o600)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise AgentError(
                f"Another agent is using {path}. Stop it, or give this one its own --state-dir."
            ) from None
        self.runs.mkdir(mode=0o700, exist_ok=True)

    async def credential(self, server: Server, name: str) -> str:
        """The stored credential, which the machine first joins the pool to get."""
        if not self.credential_file.exists():
            write_private(self.credential_file, await self._join(server, name))
        # Jobs must not be able to read one that was put there by hand.
        self.credential_file.chmod(0o600)
        text = self.credential_file.read_text(encoding="ascii", errors="replace")
        return _checked_secret(text, str(self.credential_file))

    async def _join(self, server: Server, name: str) -> str:
        token = os.environ.get(JOIN_TOKEN_VARIABLE)
        if not token:
            raise AgentError(
                f"This machine has not joined a pool: there is no {self.credential_file}. "
                f"Set {JOIN_TOKEN_VARIABLE} to a join token from an admin."
            )
        server.authorize(_checked_secret(token, JOIN_TOKEN_VARIABLE))
        request = _join_request(name)
        try:
            return (await server.keep_trying(lambda: server.join(request))).credential
        except RefusedError as error:
            raise AgentError(
                f"{server.url} refused to let this machine join ({error}). "
                f"Check the URL and {JOIN_TOKEN_VARIABLE}."
            ) from None


def _join_request(name: str) -> JoinRequest:
    try:
        return JoinRequest(name=name)
    except ValidationError:
        raise AgentError(
            f"{name!r} cannot name a machine. Give a --name of up to 200 letters, digits, "
            "dots, dashes and underscores, starting with a letter or digit."
        ) from None


def _checked_secret(text: str, source: str) -> str:
    secret = text.strip()
    if not (secret and secret.isascii() and secret.isprintable()):
        raise AgentError(f"{source} is empty or damaged. Replace it, or remove it and join again.")
    return secret
