"""Turns one ad into an unsaved row. The row's columns serve queries; the ad stays the truth."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import TypeVar

from django.db.models import TextChoices

from matchmaking.classad import ClassAd
from matchmaking.engine.fair_share.usage import BEST_REAL_PRIORITY
from matchmaking.models import Job, Slot, Submission, Submitter

MAX_COLUMN = 2**31 - 1
MAX_JOB_NUMBER = 10**9 - 1
# Small enough that a sum over every slot fits in 64 bits.
MAX_AMOUNT = 2**43
MAX_MOMENT = 2**33

CLAIM_ATTRIBUTES = frozenset(
    {"accountinggroup", "clientmachine", "concurrencylimits", "currentrank", "globaljobid"}
    | {"jobid", "jobstart", "jobuniverse", "remotegroup", "remoteowner", "remoteuser"}
    | {"remotescheddname", "totalclaimruntime", "totaljobruntime"}
)
_BASIC_RESOURCES = ("cpus", "memory", "disk", "swap")
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_NAME = re.compile(r"\w[^\s/]*")

Choice = TypeVar("Choice", bound=TextChoices)


class UnusableError(Exception):
    """The ad lacks something that its row cannot do without."""


@dataclass(frozen=True, slots=True)
class Fields:
    """Reads an ad's attributes as columns hold them. What does not fit counts as missing."""

    ad: ClassAd
    now: datetime  # when the ad was printed

    def text(self, name: str, limit: int = 10_000) -> str:
        value = self.ad.evaluate(name, now=self.now.timestamp())
        return _UNSTORABLE.sub("\ufffd", value[:limit]) if isinstance(value, str) else ""

    def name(self, name: str) -> str:
        """Text that can stand in a page's address."""
        text = self.text(name, 201)
        return text if len(text) <= 200 and _NAME.fullmatch(text) and text.isprintable() else ""

    def real(self, name: str, low: float = 0, high: float = MAX_AMOUNT) -> float | None:
        value = self.ad.evaluate(name, now=self.now.timestamp())
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        return value if low <= value <= high else None

    def whole(self, name: str, low: int = 0, high: int = MAX_COLUMN) -> int | None:
        value = self.real(name, low, high)
        return None if value is None else int(value)

    def required(self, name: str, low: int = 0, high: int = MAX_COLUMN) -> int:
        value = self.whole(name, low, high)
        if value is None:
            raise UnusableError(f"{name} is not a number from {low} to {high:,}")
        return value

    def moment(self, name: str) -> datetime | None:
        seconds = self.whole(name, 1, MAX_MOMENT)
        return datetime.fromtimestamp(seconds, UTC) if seconds else None

    def choice(self, name: str, choices: type[Choice]) -> Choice | None:
        return choices.__members__.get(self.text(name).upper())

    def is_true(self, name: str) -> bool:
        return self.ad.evaluate(name) is True


def slot_row(fields: Fields) -> tuple[str, Slot]:
    """The machine's name and the slot, whose `ad` still has what the machine's slots share."""
    name, state = fields.name("Name"), fields.choice("State", Slot.State)
    machine = fields.name("Machine") or name.rpartition("@")[2]
    if not name or not _NAME.fullmatch(machine):
        raise UnusableError("Name is not a slot's name")
    if state is None:
        raise UnusableError("State is not one of HTCondor's states")
    slot = Slot(
        name=name,
        number=fields.whole("SlotID") or fields.whole("VirtualMachineID") or 1,
        type_number=abs(fields.whole("SlotTypeID", -MAX_COLUMN) or 0),
        kind=_slot_kind(fields),
        cpus=fields.required("Cpus"),
        memory_mb=fields.required("Memory", high=MAX_AMOUNT),
        disk_kb=fields.whole("Disk", high=MAX_AMOUNT) or 0,
        other_resources=_other_resources(fields),
        state=state,
        activity=fields.choice("Activity", Slot.Activity) or Slot.Activity.IDLE,
        state_since=fields.moment("EnteredCurrentState") or fields.now,
        activity_since=fields.moment("EnteredCurrentActivity") or fields.now,
        ad=fields.ad.to_json(own=True),
    )
    if state in (Slot.State.CLAIMED, Slot.State.PREEMPTING):
        claimed = [key for key in slot.ad if key.lower() in CLAIM_ATTRIBUTES]
        slot.claim = {key: slot.ad.pop(key) for key in claimed}
    return machine, slot


def _slot_kind(fields: Fields) -> Slot.Kind:
    if fields.is_true("PartitionableSlot"):
        return Slot.Kind.PARTITIONABLE
    if fields.is_true("DynamicSlot"):
        return Slot.Kind.DYNAMIC
    return fields.choice("SlotType", Slot.Kind) or Slot.Kind.STATIC


def _other_resources(fields: Fields) -> dict[str, int]:
    names = re.findall(r"\w+", fields.text("MachineResources") or "GPUs")
    amounts = {name: fields.whole(name) for name in names if name.lower() not in _BASIC_RESOURCES}
    return {name: amount for name, amount in amounts.items() if amount is not None}


def job_row(fields: Fields) -> Job:
    """Its `ad` still has what its submission's jobs share."""
    status = Job.Status(
        fields.required("JobStatus", min(Job.Status.values), max(Job.Status.values))
    )
    reasons = {Job.Status.HELD: "HoldReason", Job.Status.REMOVED: "RemoveReason"}
    host = fields.text("RemoteHost", 255) if status in Job.ON_A_SLOT else ""
    has_exited, by_signal = status == Job.Status.COMPLETED, fields.is_true("ExitBySignal")
    return Job(
        proc_id=fields.required("ProcId", high=MAX_JOB_NUMBER),
        ad=fields.ad.to_json(own=True),
        status=status,
        queued_at=fields.moment("QDate") or fields.now,
        status_since=fields.moment("EnteredCurrentStatus") or fields.moment("QDate") or fields.now,
        priority=fields.whole("JobPrio", -MAX_COLUMN) or 0,
        reason=fields.text(reasons[status]) if status in reasons else "",
        hold_code=fields.whole("HoldReasonCode") or 0,
        hold_subcode=fields.whole("HoldReasonSubCode", -MAX_COLUMN) or 0,
        holds=fields.whole("NumHolds") or 0,
        slot_name=host or fields.text("LastRemoteHost", 255),
        starts=fields.whole("NumJobStarts") or 0,
        first_started_at=fields.moment("JobStartDate"),
        started_at=fields.moment("JobCurrentStartDate"),
        memory_mb=fields.whole("MemoryUsage") or 0,
        wall_seconds=fields.real("RemoteWallClockTime", high=MAX_MOMENT) or 0.0,
        exit_code=fields.whole("ExitCode", -MAX_COLUMN) if has_exited and not by_signal else None,
        exit_signal=fields.whole("ExitSignal") if has_exited and by_signal else None,
    )


def submission_key(fields: Fields) -> tuple[str, int]:
    """Each schedd numbers its clusters for itself."""
    schedd = fields.text("GlobalJobId").partition("#")[0][:200]
    return schedd, fields.required("ClusterId", high=MAX_JOB_NUMBER)


def submission_row(fields: Fields) -> Submission:
    schedd, cluster_id = submission_key(fields)
    program = PurePosixPath(fields.text("Cmd").replace("\\", "/")).name
    return Submission(
        schedd=schedd,
        cluster_id=cluster_id,
        owner=fields.text("Owner", 200) or fields.text("User", 200).partition("@")[0],
        name=fields.text("JobBatchName") or program,
        created_at=fields.moment("QDate") or fields.now,
    )


def submitter_row(fields: Fields) -> Submitter:
    name, priority = fields.text("Name", 400), fields.real("Priority", high=1e30)
    factor = fields.real("PriorityFactor", 1e-9, 1e30)
    if not name or priority is None or factor is None:
        raise UnusableError("it lacks a Name, a Priority or a PriorityFactor")
    in_use = fields.real("WeightedResourcesUsed") or fields.real("ResourcesUsed")
    usage = fields.real("WeightedAccumulatedUsage") or fields.real("AccumulatedUsage")
    return Submitter(
        name=name,
        real_priority=priority / factor or BEST_REAL_PRIORITY,
        factor=factor,
        factor_is_own=True,
        floor=fields.real("Floor") or 0.0,
        ceiling=fields.real("Ceiling"),
        in_use=in_use or 0.0,
        accumulated_usage=usage or 0.0,
        first_used_at=fields.moment("BeginUsageTime"),
        last_used_at=fields.moment("LastUsageTime"),
    )
