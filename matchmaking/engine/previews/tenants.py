"""The running jobs of a snapshot, each with its slot."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from matchmaking.classad import ClassAd, as_number
from matchmaking.engine.machines.slot_states import Action, Tenancy

ON_A_SLOT = (2, 6, 7)  # JobStatus: running, transferring output, suspended
_ACTIONS = {"Suspended": Action.SUSPEND, "Vacating": Action.VACATE, "Killing": Action.KILL}


class Tenant(NamedTuple):
    slot: int  # its index in the snapshot
    label: str
    job: ClassAd  # as the slot's rules see it
    queued: ClassAd  # as the queue has it
    tenancy: Tenancy
    can_suspend: bool = True


def dumped_tenants(slots: Sequence[ClassAd], jobs: Iterable[ClassAd], now: float) -> list[Tenant]:
    """Two schedds may use the same JobId, so that is the last thing to go by."""
    running = [job for job in jobs if job.lookup("jobstatus") in ON_A_SLOT]
    by_global_id = {job.text("GlobalJobId"): job for job in running}
    by_host = {job.text("RemoteHost"): job for job in running}
    by_label = {label_of(job): job for job in running}
    tenants = []
    for at, slot in enumerate(slots if running else ()):
        if not slot.lookup("remoteuser"):
            continue
        global_id = slot.text("GlobalJobId")
        job = by_global_id.get(global_id) if global_id else None
        if job is None:
            job = by_host.get(slot.text("Name") or "?")
        if job is None and not (global_id and "" not in by_global_id):
            job = by_label.get(slot.text("JobId"))
        if job is not None:
            tenants.append(Tenant(at, label_of(job), job, job, _tenancy(slot, now)))
    return tenants


def label_of(job: ClassAd) -> str:
    return f"{job.evaluate('ClusterId')}.{job.evaluate('ProcId')}"


def machine_of(slot: ClassAd) -> str:
    name = slot.lookup("machine")
    return name if isinstance(name, str) else slot.text("Name").rpartition("@")[2]


def _tenancy(slot: ClassAd, now: float) -> Tenancy:
    seconds = as_number(slot.evaluate("TotalJobRunTime"))
    if seconds is None:
        seconds = now - (as_number(slot.evaluate("JobStart")) or now)
    return Tenancy(_ACTIONS.get(slot.text("Activity"), Action.RUN), seconds)
