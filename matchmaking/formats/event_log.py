"""A submission's events, in the format of the file that HTCondor's `log` command names."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum

from matchmaking.formats.job_records import Event, EventDetails

# HTCondor's Python reader cuts a longer entry's text, and fails if that splits a character.
UNCUT_BYTES = 1000

_HEADING = re.compile(r"\d{3} \(\d+\.\d+\.000\) \d{4}-\d\d-\d\d \d\d:\d\d:\d\d")


class Code(IntEnum):
    SUBMIT = 0
    EXECUTE = 1
    EVICTED = 4
    TERMINATED = 5
    IMAGE_SIZE = 6
    GENERIC = 8
    ABORTED = 9
    SUSPENDED = 10
    UNSUSPENDED = 11
    HELD = 12
    RELEASED = 13


Entry = tuple[Code, list[str]]


def heading(text: str) -> str | None:
    """The code, job and time with which an entry starts; None for any other line of a log."""
    found = _HEADING.match(text)
    return found[0] if found else None


@dataclass
class _Job:
    is_running: bool = False
    exit: EventDetails | None = None  # until the next event tells whether it ends the job
    cpu_seconds: float = 0.0


class EventLog:
    """Words the events of one submission, which must come in order."""

    def __init__(self, cluster_id: int) -> None:
        self._cluster_id = cluster_id
        self._jobs: defaultdict[int, _Job] = defaultdict(_Job)

    def submitted(self, proc_id: int, at: datetime, host: str) -> str:
        return self._text(proc_id, at, Code.SUBMIT, [f"Job submitted from host: <{host}>"])

    def entries(self, event: Event) -> list[str]:
        job = self._jobs[event.proc_id]
        entries = _end_of_run(job, event) + _change(job, event)
        return [self._text(event.proc_id, event.at, *entry) for entry in entries]

    def _text(self, proc_id: int, at: datetime, code: Code, lines: list[str]) -> str:
        job = f"{self._cluster_id:03}.{proc_id:03}.000"
        body = "\n\t".join(map(_one_line, lines))
        text = f"{code:03} ({job}) {at.astimezone():%Y-%m-%d %H:%M:%S} {body}\n...\n"
        if len(text.encode()) > UNCUT_BYTES:
            return text.encode("ascii", "backslashreplace").decode()
        return text


def _one_line(text: str) -> str:
    """With no line break in it, and a tab before it, a job's text cannot start or end an entry."""
    return "".join(each if each.isprintable() or each == "\t" else " " for each in text)


def _end_of_run(job: _Job, event: Event) -> list[Entry]:
    """As in HTCondor, a run ends before its job is held or removed, and a job terminates once."""
    if event.kind == "exited":
        job.exit = event.details
    if event.kind not in ("completed", "requeued", "evicted", "held", "removed"):
        return []
    if not job.is_running and event.kind != "completed":
        return []
    run = job.exit or event.details
    job.is_running, job.exit = False, None
    job.cpu_seconds += run.cpu_seconds or 0
    if event.kind == "completed":
        return [*_image_size(run), _terminated(run, job.cpu_seconds)]
    return [*_image_size(run), _evicted(run, event)]


def _change(job: _Job, event: Event) -> list[Entry]:
    details, reason = event.details, event.message.strip() or "Reason unspecified"
    match event.kind:
        case "started":
            job.is_running, slot = True, details.slot or "unknown"
            host = slot.rpartition("@")[2]
            return [(Code.EXECUTE, [f"Job executing on host: <{host}>", f"SlotName: {slot}"])]
        case "suspended":
            count = "Number of processes actually suspended: 1"  # The format demands a number.
            return [(Code.SUSPENDED, ["Job was suspended.", count])]
        case "continued":
            return [(Code.UNSUSPENDED, ["Job was unsuspended."])]
        case "held":
            codes = f"Code {details.hold_code or 0} Subcode {details.hold_subcode or 0}"
            return [(Code.HELD, ["Job was held.", reason, codes])]
        case "released":
            return [(Code.RELEASED, ["Job was released.", reason])]
        case "requeued" if details.suspect:  # HTCondor never reopens a job, so has no code for it.
            return [(Code.GENERIC, [reason])]
        case "removed":
            return [(Code.ABORTED, ["Job was aborted.", reason])]
    return []


def _image_size(run: EventDetails) -> list[Entry]:
    if not run.memory_mb:
        return []
    lines = [
        f"Image size of job updated: {run.memory_mb * 1024}",
        f"{run.memory_mb}  -  MemoryUsage of job (MB)",
        f"{run.memory_mb * 1024}  -  ResidentSetSize of job (KB)",
    ]
    return [(Code.IMAGE_SIZE, lines)]


def _terminated(run: EventDetails, total_cpu_seconds: float) -> Entry:
    usage = [*_cpu("Run", run.cpu_seconds), *_cpu("Total", total_cpu_seconds)]
    traffic = [*_traffic("Run"), *_traffic("Total")]
    return Code.TERMINATED, ["Job terminated.", *_exit(run), *usage, *traffic, *_resources(run)]


def _evicted(run: EventDetails, event: Event) -> Entry:
    has_exited = run.exit_code is not None or run.exit_signal is not None
    how = "(0) Job terminated and was requeued" if has_exited else "(0) CPU times"
    lines = ["Job was evicted.", how, *_cpu("Run", run.cpu_seconds), *_traffic("Run")]
    if has_exited:
        lines += _exit(run)
    if event.kind in ("evicted", "requeued") and event.message:
        lines.append(event.message)
    return Code.EVICTED, lines


def _exit(run: EventDetails) -> list[str]:
    if run.exit_signal is not None:
        return [f"(0) Abnormal termination (signal {run.exit_signal})", "(0) No core file"]
    return [f"(1) Normal termination (return value {run.exit_code or 0})"]


def _cpu(span: str, seconds: float | None) -> list[str]:
    minutes, second = divmod(round(seconds or 0), 60)
    hours, minute = divmod(minutes, 60)
    used = f"{hours // 24} {hours % 24:02}:{minute:02}:{second:02}"
    return [
        f"\tUsr {used}, Sys 0 00:00:00  -  {span} Remote Usage",
        f"\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} Local Usage",
    ]


def _traffic(span: str) -> list[str]:
    """Readers expect these lines, but events carry no such counts."""
    return [f"0  -  {span} Bytes {way} By Job" for way in ("Sent", "Received")]


def _resources(run: EventDetails) -> list[str]:
    used = {
        "Disk (KB)": run.disk_kb,
        "Memory (MB)": run.memory_mb,
        "TimeExecute (s)": run.wall_seconds,
    }
    rows = [f"   {name:<20} : {n:8.0f}{'':19}" for name, n in used.items() if n is not None]
    return ["Partitionable Resources :    Usage  Request Allocated", *rows] if rows else []
