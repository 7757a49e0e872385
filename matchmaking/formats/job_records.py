"""What the API tells a client of a job's events and output."""

from datetime import datetime

from pydantic import BaseModel

from matchmaking.formats.protocol import InnerPath, Sha256


class EventDetails(BaseModel):
    """Each is set only for the kinds of event that have it."""

    slot: str | None = None
    exit_code: int | None = None
    exit_signal: int | None = None
    hold_code: int | None = None
    hold_subcode: int | None = None
    suspect: str | None = None  # the machine that may have failed a job which is queued again
    wall_seconds: float | None = None  # these four are of the run that has just ended
    cpu_seconds: float | None = None
    memory_mb: int | None = None
    disk_kb: int | None = None


class Event(BaseModel):
    """`kind` is one of `JobEvent.Kind`. An exit that ends the job is followed by `completed`."""

    id: int
    proc_id: int
    at: datetime
    kind: str
    message: str
    details: EventDetails


class EventPage(BaseModel):
    """In the order in which they happened. Later ones have a higher id."""

    submitted_at: datetime
    items: list[Event]
    next: int | None


class ReturnedFile(BaseModel):
    path: InnerPath
    sha256: Sha256
    size: int
    executable: bool


class JobOutput(BaseModel):
    """Of the job's latest run."""

    proc_id: int
    status: int  # JobStatus
    run: int | None = None  # it differs for each run of the job; None before the first
    is_running: bool = False  # more may come
    ran_in_place: bool = False  # it wrote its own files, so there is nothing to fetch
    has_expired: bool = False
    absence: str = ""  # in an HTCondor pool, why there is no output here
    stdout_size: int = 0
    stderr_size: int = 0
    files: list[ReturnedFile] = []


class OutputPage(BaseModel):
    items: list[JobOutput]
    next: int | None
    schedd: str = ""  # only in an HTCondor pool
