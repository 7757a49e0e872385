"""Records as ClassAds, under HTCondor's attribute names."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache

from matchmaking.classad import ClassAd, Expr, Value
from matchmaking.engine.jobs.privacy import PRIVATE_JOB_ATTRIBUTES
from matchmaking.engine.machines.slot_ads import identity_attributes
from matchmaking.engine.machines.topology import whole_sockets
from matchmaking.engine.settings.machine import MachinePolicy
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.protocol import Hardware
from matchmaking.models.accounts import User
from matchmaking.models.jobs import Job
from matchmaking.models.machines import Machine, Slot
from matchmaking.models.pools import Pool
from matchmaking.models.submitters import Submitter


def job_ads(jobs: Iterable[Job], reader: User | None = None) -> Iterator[ClassAd]:
    """The ads as `reader` may see them, or whole. Jobs of a submission share one parent ad."""
    shared: dict[int, tuple[ClassAd, bool]] = {}
    for job in jobs:
        if job.submission_id not in shared:
            whole = reader is None or job.submission.is_managed_by(reader)
            shared[job.submission_id] = ClassAd.from_json(_visible(job.submission.ad, whole)), whole
        parent, whole = shared[job.submission_id]
        state = {} if job.submission.is_imported else job_state(job)
        yield _ad(_visible(job.ad, whole), state, parent)


def job_ad(job: Job, reader: User | None = None) -> ClassAd:
    return next(job_ads([job], reader))


def _visible(stored: dict[str, object], whole: bool) -> dict[str, object]:
    if whole:
        return stored
    return {k: v for k, v in stored.items() if k.lower() not in PRIVATE_JOB_ATTRIBUTES}


def job_state(job: Job) -> dict[str, Value]:
    state: dict[str, Value] = {
        "ProcId": job.proc_id,
        "JobStatus": int(job.status),
        "JobPrio": job.priority,
        "EnteredCurrentStatus": _seconds(job.status_since),
        "NumJobStarts": job.starts,
        "NumJobCompletions": job.completions,
        "NumHolds": job.holds,
        "RemoteUserCpu": job.cpu_seconds,
        "RemoteWallClockTime": job.wall_seconds,
    }
    if job.slot_name:
        state["RemoteHost" if job.status in Job.ON_A_SLOT else "LastRemoteHost"] = job.slot_name
    if job.memory_mb:
        state |= {"MemoryUsage": job.memory_mb}
        state |= dict.fromkeys(("ImageSize", "ResidentSetSize"), job.memory_mb * 1024)
    if job.disk_kb:
        state["DiskUsage"] = job.disk_kb
    if job.started_at:
        names = ("JobCurrentStartDate", "JobCurrentStartExecutingDate")
        state |= dict.fromkeys(names, _seconds(job.started_at))
    if job.first_started_at:
        state["JobStartDate"] = _seconds(job.first_started_at)
        state |= dict.fromkeys(("JobRunCount", "NumShadowStarts"), job.starts)
    if job.exit_signal is not None:
        state |= {"ExitBySignal": True, "ExitSignal": job.exit_signal}
    elif job.exit_code is not None:
        state |= {"ExitBySignal": False, "ExitCode": job.exit_code}
    return state | _status_details(job)


def _status_details(job: Job) -> dict[str, Value]:
    match job.status:
        case Job.Status.IDLE if job.wait.sentence:
            return {"WaitReason": job.wait.sentence}
        case Job.Status.RUNNING | Job.Status.SUSPENDED:
            return {"JobState": Job.Status(job.status).name.title()}
        case Job.Status.HELD:
            return {
                "HoldReason": job.reason,
                "HoldReasonCode": job.hold_code,
                "HoldReasonSubCode": job.hold_subcode,
            }
        case Job.Status.REMOVED:
            return {"RemoveReason": job.reason}
        case Job.Status.COMPLETED:
            return {"CompletionDate": _seconds(job.status_since)}
    return {}


class Facts:
    """What depends on a slot's or a machine's row alone. A subclass may remember it."""

    def of_slot(self, pool: Pool, slot: Slot) -> ClassAd:
        if not pool.runs_jobs:
            return ClassAd.from_json(slot.ad | slot.claim)
        return _slot_ad(slot, now=0)  # `slot_ads` sets the clocks

    def of_machine(self, pool: Pool, machine: Machine) -> tuple[ClassAd, Hardware | None]:
        return ClassAd.from_json(machine.ad), machine.reported_hardware if pool.runs_jobs else None


FRESH_FACTS = Facts()


def slot_ads(
    pool: Pool, slots: Iterable[Slot], scopes: Scopes, now: datetime, facts: Facts = FRESH_FACTS
) -> Iterator[ClassAd]:
    """Policy is laid over the slots as they are read, so an edit rewrites no slot's row."""
    machines: dict[int, tuple[ClassAd, MachinePolicy | None]] = {}
    seconds = _seconds(now)
    for slot in slots:
        if (key := slot.machine_id) not in machines:
            own_ad, hardware = facts.of_machine(pool, slot.machine)
            machines[key] = _machine_ad(slot.machine, own_ad, hardware, scopes, now)
        shared, policy = machines[key]
        ad = facts.of_slot(pool, slot).over(shared)
        if policy and (own := policy.for_slot(slot.number, slot.type_number)):
            ad.update({**own, **_slot_state(slot)})
        if policy and slot.claim:
            ad.set_numbers(_claim_clocks(slot, seconds))
        yield ad


def _machine_ad(
    machine: Machine, own: ClassAd, hardware: Hardware | None, scopes: Scopes, now: datetime
) -> tuple[ClassAd, MachinePolicy | None]:
    if hardware is None:
        return own, None
    policy = scopes.for_machine(machine.name, hardware)
    platform = tuple(scopes.settings.platforms.slot_attributes(hardware).items())
    ad = own.merged(_policy_ad(policy, platform))
    if policy.sibling_reads:
        ad.update(_siblings(machine, policy.sibling_reads, now))
    return ad, policy


@lru_cache(maxsize=64)
def _policy_ad(policy: MachinePolicy, platform: tuple[tuple[str, str | float], ...]) -> ClassAd:
    return ClassAd({**dict(platform), **policy.common})


def _siblings(machine: Machine, wanted: set[tuple[int, str]], now: datetime) -> dict[str, Value]:
    slots = Slot.objects.filter(machine=machine, parent=None, number__in={n for n, _ in wanted})
    ads = {slot.number: _slot_ad(slot, _seconds(now)) for slot in slots}
    return {f"slot{n}_{name}": ads[n].evaluate(name) for n, name in wanted if n in ads}


def _slot_ad(slot: Slot, now: int) -> ClassAd:
    live = {**_slot_state(slot), **_claim_clocks(slot, now)}
    return ClassAd.from_json({**slot.ad, **slot.claim, **live})


def _slot_state(slot: Slot) -> dict[str, Value]:
    return {
        **identity_attributes(slot.name, slot.number, slot.type_number, str(slot.kind)),
        "State": str(slot.state),
        "Activity": str(slot.activity),
        "EnteredCurrentState": _seconds(slot.state_since),
        "EnteredCurrentActivity": _seconds(slot.activity_since),
        "Sockets": len(whole_sockets(slot.cores, slot.ad["CoresPerSocket"])),
        **slot.resources,
        **({} if slot.claim else {"CurrentRank": 0.0}),
    }


def _claim_clocks(slot: Slot, now: int) -> dict[str, int]:
    clocks = {}
    if "JobStart" in slot.claim:
        clocks["TotalJobRunTime"] = now - slot.claim["JobStart"]
    if "JobRetiresAt" in slot.claim:
        clocks["RetirementTimeRemaining"] = max(0, slot.claim["JobRetiresAt"] - now)
    return clocks


def submitter_ad(submitter: Submitter) -> ClassAd:
    first, last = submitter.first_used_at, submitter.last_used_at
    return ClassAd(
        {
            "Name": submitter.name,
            "Priority": submitter.effective_priority,
            "RealPriority": submitter.real_priority,
            "PriorityFactor": submitter.factor,
            "Floor": submitter.floor,
            "Ceiling": -1 if submitter.ceiling is None else submitter.ceiling,
            "WeightedResourcesUsed": submitter.in_use,
            "WeightedAccumulatedUsage": submitter.accumulated_usage,
            "BeginUsageTime": _seconds(first) if first else 0,
            "LastUsageTime": _seconds(last) if last else 0,
        }
    )


def _ad(
    stored: Mapping[str, object], live: Mapping[str, Value | Expr], parent: ClassAd | None = None
) -> ClassAd:
    ad = ClassAd(live, parent)
    return ClassAd.from_json(stored, parent).merged(ad) if stored else ad


def _seconds(moment: datetime) -> int:
    return int(moment.timestamp())
