"""What the agent and a supervisor share about one run. Standard library only.

Supervisors outlive an upgrade of the agent, so give any new field a default.
"""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from poolweb.agent.errors import StartError

STREAMS = ("stdout", "stderr")
# The length of a run folder's name.
NAME_LENGTH = 32
_REPLACE_ATTEMPTS = 100


@dataclass(frozen=True)
class Identity:
    token: str
    scratch: str


@dataclass(frozen=True)
class Account:
    uid: int
    gid: int
    groups: list[int]


@dataclass(frozen=True)
class Plan:
    """How to start the job. Paths are absolute."""

    argv: list[str]
    environment: dict[str, str]
    scratch: str
    stdin: str
    account: Account | None
    vacate_signal: int
    max_stream_bytes: int
    # For a job that runs in place: its folder, and the user's own files for its streams.
    folder: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    memory_limit_mb: int | None = None
    cores: list[int] = field(default_factory=list)  # to pin it to; empty: any


@dataclass(frozen=True)
class Outcome:
    """The protocol's `Result`, for a process that does not load pydantic."""

    kind: Literal["exited", "stopped", "failed", "lost"]
    message: str = ""
    exit_code: int | None = None
    exit_signal: int | None = None
    hold_code: int | None = None
    hold_subcode: int = 0
    disk_was_full: bool = False

    @classmethod
    def of_failed_start(cls, error: StartError) -> Self:
        return cls("failed", str(error), hold_code=error.hold_code, hold_subcode=error.subcode)


LEASE_RAN_OUT = Outcome("lost", "The machine could not reach the server before the lease ran out.")


@dataclass
class Status:
    state: Literal["starting", "running", "suspended"] = "starting"
    supervisor_pid: int | None = None
    # Both by `system.clock`.
    started_at: float | None = None
    ended_at: float | None = None
    cpu_seconds: float = 0.0
    memory_bytes: int = 0
    outcome: Outcome | None = None


Record = TypeVar("Record", Identity, Outcome, Status)


def _known(kind: type[Record], fields: dict[str, Any]) -> Record:
    """Leaves out what a later version wrote, so that going back to this one loses no run."""
    return kind(**{name: fields[name] for name in kind.__dataclass_fields__ if name in fields})


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        # To the supervisor: a named pipe or a file. Each line is a want and the lease's end.
        self.orders = path / "orders"
        # From it, with a byte for each new status. It is held open until the supervisor
        # is gone, which a process id, being reused, could not tell us.
        self.news = path / "news"

    def stream(self, name: str) -> Path:
        return self.path / name

    def write_identity(self, identity: Identity) -> None:
        self._write("identity.json", identity)

    def read_identity(self) -> Identity | None:
        try:
            return _known(Identity, json.loads((self.path / "identity.json").read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def write_plan(self, plan: Plan) -> None:
        self._write("plan.json", plan)

    def read_plan(self) -> Plan:
        fields = json.loads((self.path / "plan.json").read_bytes())
        account = fields.pop("account")
        return Plan(**fields, account=account and Account(**account))

    def write_status(self, status: Status) -> None:
        self._write("status.json", status, durable=status.outcome is not None)

    def read_status(self) -> Status:
        try:
            fields = json.loads((self.path / "status.json").read_bytes())
            outcome = fields.pop("outcome")
            return _known(Status, fields | {"outcome": outcome and _known(Outcome, outcome)})
        except (OSError, ValueError, TypeError, KeyError):
            return Status()

    def _write(self, name: str, record: Identity | Plan | Status, *, durable: bool = False) -> None:
        draft = self.path / "draft"
        with draft.open("wb") as file:
            file.write(json.dumps(record, default=vars).encode())
            if durable:
                file.flush()
                os.fsync(file.fileno())
        # Windows refuses while someone is reading the old file.
        for _ in range(_REPLACE_ATTEMPTS):
            with suppress(PermissionError):
                draft.replace(self.path / name)
                return
            time.sleep(0.01)
        draft.replace(self.path / name)
