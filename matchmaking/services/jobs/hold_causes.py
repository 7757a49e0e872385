"""Held jobs, grouped by what held them."""

from dataclasses import dataclass, field
from datetime import datetime

from django.db.models import Count, Max, Min
from django.db.models.functions import Left

from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import Job
from matchmaking.models.jobs import JobQuerySet

BATCHES_READ = 500
BATCHES_SHOWN = 8

# Each cause's title, and what to do about it.
CAUSES: dict[int, tuple[str, str]] = {
    HoldCode.USER_REQUEST: ("Held by a person", "Release them when they are wanted again."),
    HoldCode.JOB_POLICY: ("The job's own rule", "Edit the rule, or it may hold them again."),
    HoldCode.FAILED_TO_CREATE_PROCESS: (
        "The program did not start",
        "Check its path and platform.",
    ),
    HoldCode.UNABLE_TO_OPEN_OUTPUT: ("Output could not be opened", "Check the folder's rights."),
    HoldCode.UNABLE_TO_OPEN_INPUT: ("Input could not be opened", "Check that the file is there."),
    HoldCode.TRANSFER_OUTPUT_ERROR: ("Output was not sent", "Check its names, and the quota."),
    HoldCode.TRANSFER_INPUT_ERROR: ("Input was not fetched", "Release them to try again."),
    HoldCode.IWD_ERROR: ("No working folder", "Check that the machines can reach it."),
    HoldCode.SUBMITTED_ON_HOLD: ("Submitted on hold", "Release them to let them run."),
    HoldCode.SLOT_POLICY: ("A machine's policy", "The reason names the rule."),
    HoldCode.FAILED_TO_ACCESS_USER_ACCOUNT: (
        "No Unix account",
        "An admin can map one to the user.",
    ),
    HoldCode.SYSTEM_POLICY: ("The pool's rule", "See SYSTEM_PERIODIC_HOLD in the policy."),
    HoldCode.JOB_OUT_OF_RESOURCES: ("Used more than requested", "Raise the request, then release."),
}


def is_about_memory(code: int, reason: str) -> bool:
    """Pools also enforce memory by rules, whose reasons then say so."""
    rules = (HoldCode.JOB_POLICY, HoldCode.SLOT_POLICY, HoldCode.SYSTEM_POLICY)
    if code == HoldCode.JOB_OUT_OF_RESOURCES:
        return "disk" not in reason.lower()
    return code in rules and "memory" in reason.lower()


@dataclass(frozen=True)
class HeldBatch:
    cluster_id: int
    schedd: str
    name: str
    owner: str
    jobs: int
    since: datetime
    reason: str  # of one of them
    used_mb: int
    lacks_memory: bool


@dataclass(frozen=True)
class HoldCause:
    code: int
    title: str
    advice: str
    jobs: int
    batches: int
    largest: list[HeldBatch] = field(default_factory=list)

    @property
    def lacks_memory(self) -> bool:
        return bool(self.largest) and all(batch.lacks_memory for batch in self.largest)


def hold_causes(jobs: JobQuerySet) -> list[HoldCause]:
    """The commonest first."""
    held = jobs.filter(status=Job.Status.HELD).order_by()
    totals = held.values_list("hold_code").annotate(
        jobs=Count("*"), batches=Count("submission", distinct=True)
    )
    causes = {
        code: HoldCause(code, *CAUSES.get(code, (f"Hold code {code}", "")), count, batches)
        for code, count, batches in totals.order_by("-jobs", "hold_code")[:BATCHES_READ]
    }
    rows = held.values_list(
        "hold_code",
        "submission__cluster_id",
        "submission__schedd",
        "submission__name",
        "submission__owner",
    ).annotate(
        jobs=Count("*"),
        since=Min("status_since"),
        text=Max(Left("reason", 500)),
        used=Max("memory_mb"),
    )
    for code, *row in rows.order_by("-jobs", "submission__cluster_id")[:BATCHES_READ]:
        cluster_id, schedd, name, owner, count, since, reason, used = row
        if code in causes and len(causes[code].largest) < BATCHES_SHOWN:
            lacks = is_about_memory(code, reason)
            batch = HeldBatch(cluster_id, schedd, name, owner, count, since, reason, used, lacks)
            causes[code].largest.append(batch)
    return list(causes.values())
