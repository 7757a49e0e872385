"""The messages between an agent and the server. Sending any of them twice is harmless.

Routes, under /api/agent/, each with `Authorization: Bearer CREDENTIAL`:

    POST join                          JoinRequest -> JoinReply; the bearer is a join token
    POST report                        Report -> Orders
    GET  wait                          200 when the agent should report now, 204 after about 30 s
    GET  runs/TOKEN/files/SHA256       the bytes of an input file
    PUT  runs/TOKEN/files/SHA256       the bytes of an output file, before the result
    PUT  runs/TOKEN/stdout?offset=N    the stream from byte N on, which is 0 or a `size` that an
    PUT  runs/TOKEN/stderr?offset=N    earlier PUT answered; all is sent before the result

Bodies have a Content-Length. A refusal is `{"error": "sentence"}`: 400 for bytes that do not match
their hash or offset, 401 for a bad credential, 404 for a run that is over, 413 when the user's
storage is full, 503 with Retry-After when too many transfers are under way, and 507 while the
server's disk is full.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

MAX_STREAM_BYTES = 256 * 1024 * 1024
# Even past the quota, so that a user can still read why a job failed.
STREAM_BYTES_ALWAYS_TAKEN = 1024 * 1024
MAX_OUTPUT_FILES = 10_000
MAX_MESSAGE_LENGTH = 2000

MachineName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=200)]
Word = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=0, lt=2**31)]
BigCount = Annotated[int, Field(ge=0, lt=2**53)]
Measure = Annotated[float, Field(ge=0, lt=1e15)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


def inner_path(path: str) -> str:
    """A path that stays inside its folder on every system. Raises ValueError."""
    parts = path.replace("\\", "/").split("/")
    if not path.isprintable() or path[1:2] == ":" or {"", ".", ".."}.intersection(parts):
        raise ValueError(f"{path!r} is not a plain path inside the scratch folder")
    return path


InnerPath = Annotated[str, Field(max_length=1000), AfterValidator(inner_path)]

# "vacate" sends the job's soft signal once; the server decides when "kill" follows.
Want = Literal["run", "suspend", "vacate", "kill"]


class JoinRequest(BaseModel):
    name: MachineName
    # A secret of the agent's choosing. A request that repeats it gets the same credential.
    key: Annotated[str, Field(pattern=r"^[0-9a-f]{32,128}$")] | None = None


class JoinReply(BaseModel):
    credential: str


class Gpu(BaseModel):
    name: Word
    capability: Measure
    memory_mb: Count
    cuda_version: Count = 0  # the newest that its driver supports, as in 12040


class Hardware(BaseModel):
    """What changes only with the machine. Names follow HTCondor: X86_64, LINUX, Debian, 12."""

    cpus: Annotated[Count, Field(ge=1, le=16384)]
    memory_mb: Count
    disk_kb: BigCount
    gpu_ids: Annotated[list[Word], Field(max_length=256)] = []
    gpus: Annotated[dict[Word, Gpu], Field(max_length=256)] = {}  # by id, where known
    arch: Word
    opsys: Word
    opsys_name: Word
    opsys_major_version: Count
    # `--slots N`: offer this many one-core slots, whatever `cpus` is.
    slots: Annotated[int, Field(ge=1, le=4096)] | None = None
    can_switch_accounts: bool = False
    account: Word = ""  # the agent's own, which jobs get where it cannot switch
    can_suspend: bool = True
    can_pin: bool = False
    # The system's numbers of the usable cores of each socket; empty where that is not known.
    sockets: Annotated[
        list[Annotated[list[Count], Field(max_length=4096)]], Field(max_length=256)
    ] = []
    kflops: Count = 0  # 0: not measured
    os_release: Word = ""  # as in 10.4, or on Linux the version of glibc
    emulates: Annotated[list[Word], Field(max_length=32)] = []  # other values of `arch`
    agent_version: Word = ""


class Readings(BaseModel):
    """What changes from one report to the next."""

    load_avg: Measure = 0.0
    keyboard_idle: BigCount = 0
    utc_offset: Annotated[int, Field(gt=-86400, lt=86400)] = 0  # seconds; for ClockMin and ClockDay
    # Why it has no room for a new job; empty if it has.
    disk_fault: Annotated[str, Field(max_length=6000, pattern=r"^[^\x00]*$")] = ""


class OutputFile(BaseModel):
    path: InnerPath  # as HTCondor would name it in the submit folder, before remaps
    sha256: Sha256
    executable: bool = False


class Result(BaseModel):
    """How a run ended; by now none of its processes is left.

    exited: by itself, with a code or a signal. stopped: because the server wanted it so.
    failed: it could not start, outgrew its memory or lacks an output; `message` says what to do.
    lost: the lease ran out, or nobody can tell.
    """

    kind: Literal["exited", "stopped", "failed", "lost"]
    exit_code: Count | None = None
    exit_signal: Count | None = None
    message: Annotated[str, Field(max_length=MAX_MESSAGE_LENGTH, pattern=r"^[^\x00]*$")] = ""
    # For "failed": HTCondor's HoldReasonCode if the job is at fault, None if the machine is.
    hold_code: Count | None = None
    hold_subcode: Count = 0
    disk_was_full: bool = False  # for "failed": it exited, but that is not to be trusted
    outputs: Annotated[list[OutputFile], Field(max_length=MAX_OUTPUT_FILES)] = []


class RunReport(BaseModel):
    token: Word
    state: Literal["starting", "running", "suspended", "ended"]
    wall_seconds: Measure = 0.0
    cpu_seconds: Measure = 0.0
    load_avg: Measure = 0.0
    memory_mb: Count = 0
    disk_kb: BigCount = 0
    result: Result | None = None


class HeldLease(BaseModel):
    """The last that the agent passed to its supervisors."""

    seconds: Measure
    seconds_left: Measure


class Report(BaseModel):
    """Lists every run that the agent knows, until `Orders` no longer names it."""

    hardware: Hardware
    readings: Readings
    runs: Annotated[list[RunReport], Field(max_length=20_000)] = []
    # The agent is shutting down: the machine takes no new job until its next report.
    leaving: bool = False
    lease: HeldLease | None = None


class InputFile(BaseModel):
    path: str  # relative to the scratch folder
    sha256: str
    size: int
    executable: bool = False
    restored: bool = False  # an earlier run's output: it counts as output again, changed or not


class OutputRule(BaseModel):
    """Which files go back, by the rules of HTCondor's `transfer_output_files`."""

    names: list[str] | None = (
        None  # None: each new or changed file at the top of the scratch folder
    )
    when: Literal["ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS"] = "ON_EXIT"
    success_exit_code: int = 0
    keeps_folders: bool = False  # `a/b` comes back as a/b, not as b


class InPlace(BaseModel):
    """The job runs in a shared folder. Paths are absolute, and opened with the job's own rights."""

    folder: str
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None


class Launch(BaseModel):
    """All that is needed to start a job."""

    job: str  # "12.3"
    user_number: int  # a root agent runs the job as its first job uid plus this
    account: str | None = None  # or as this Unix account, where an admin mapped one
    executable: str  # a path among `files`, or an absolute path on the machine
    arguments: list[str] = []
    environment: dict[str, str] = {}
    stdin: str | None = None  # a path among `files`
    files: list[InputFile] = []
    vacate_signal: str = "SIGTERM"
    outputs: OutputRule = OutputRule()
    in_place: InPlace | None = None  # then no file travels, but both streams still reach the server
    memory_limit_mb: int | None = None
    cores: list[int] = []  # the system's numbers of those to pin the job to; empty: any


class RunOrder(BaseModel):
    """`launch` comes until the agent has reported the run.

    An agent that gets an order without it, for a run that it does not know, reports that run lost.
    """

    token: str
    want: Want
    followed: bool = False  # someone is watching: send what is new of its streams every second
    launch: Launch | None = None


class Orders(BaseModel):
    """The runs that the machine should have. The agent kills and forgets any other."""

    runs: list[RunOrder]
    lease_seconds: float  # counted from when the report was sent
    report_seconds: float  # the longest pause before the next report
