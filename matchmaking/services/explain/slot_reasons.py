"""Why a slot is idle. Jobs are judged as the reader may see them, so anyone may ask."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from matchmaking.engine.idle_slots import (
    Idleness,
    Reason,
    SlotVerdict,
    Stage,
    explain_alone,
    explain_idle,
)
from matchmaking.engine.jobs.privacy import Redactor
from matchmaking.engine.negotiation.job_ads import JobAds
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.slot_funnel import FailingClause
from matchmaking.models import Pool, Slot, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.cycle.snapshots import PoolRecords, records_read
from matchmaking.services.errors import NotFoundError
from matchmaking.services.mirror.owner_mappings import owner_name

MOST_CLAUSES_SHOWN = 20
TAKEN = (Slot.State.CLAIMED, Slot.State.PREEMPTING, Slot.State.MATCHED)


@dataclass(frozen=True)
class SlotReason:
    """Jobs are named by their labels."""

    cause: Idleness
    sentence: str
    job: str | None = None  # that has the slot, or is to get it
    funnel: Sequence[Stage] = ()
    slot_clauses: list[dict[str, Any]] = field(default_factory=list)
    job_clauses: list[dict[str, Any]] = field(default_factory=list)


def slot_named(pool: Pool, name: str) -> Slot:
    slots = pool.slots.select_related("machine__pool")
    slot = slots.filter(name=name).first() if name.isprintable() else None
    if slot is None:
        hint = "A dynamic slot lasts only as long as its job."
        raise NotFoundError(f"There is no slot named {name[:255]}. {hint}")
    return slot


def slot_explain(*, reader: User, pool: Pool, slot: Slot) -> SlotReason:
    if slot.state in TAKEN:
        return _taken(slot)
    if closure := _closure(pool, slot):
        return SlotReason(*closure)
    if slot.kind == Slot.Kind.PARTITIONABLE and not slot.cpus:
        return SlotReason(Idleness.IN_USE, "All of its cores are in use.")
    return _judged(reader, pool, slot)


def _taken(slot: Slot) -> SlotReason:
    job = slot.claim.get("JobId")
    tenant = f"job {job}" if job else "its present claim"
    if heir := slot.claim.get("PreemptingJobId"):
        sentence = f"It is promised to job {heir}, which starts once {tenant} has left."
        return SlotReason(Idleness.PROMISED, sentence, str(heir))
    if job:
        return SlotReason(Idleness.IN_USE, f"It is in use by {tenant}.", str(job))
    return SlotReason(Idleness.IN_USE, f"It is {slot.state.lower()}, but names no job.")


def _closure(pool: Pool, slot: Slot) -> Reason | None:
    machine = slot.machine
    if window := machine.maintenance:
        return Idleness.MAINTENANCE, f"Its machine is under maintenance: {window.reason}"
    if machine.is_absent:
        what = "has shut down" if machine.has_left else "has stopped reporting"
        return Idleness.ABSENT, f"Its machine's agent {what}."
    if machine.drain or slot.state == Slot.State.DRAINED:
        why = f" The reason given: {machine.drain_reason}" if machine.drain_reason else ""
        return Idleness.DRAINING, f"Its machine is draining, and takes no new job.{why}"
    if machine.layout_is_stale:
        sentence = "Its machine has a new slot layout, and takes no job until its jobs have ended."
        return Idleness.NEW_LAYOUT, sentence
    if machine.is_resting(pool.now):
        sentence = f"Its machine is resting, since it cannot run jobs: {machine.fault[:300]}"
        on_trial = "Its machine waits a few seconds, while a job that failed there tries another."
        return Idleness.RESTING, sentence if machine.fault else on_trial
    return None


def _as_seen_by(reader: User, pool: Pool, snapshot: Snapshot) -> Snapshot:
    if reader.is_admin:
        return snapshot
    public, owner = Redactor().public, owner_name(pool, reader)
    assert isinstance(snapshot.jobs, JobAds)
    jobs = snapshot.jobs.mapped(
        lambda ad: ad if owner and ad.lookup("owner") == owner else public(ad)
    )
    return replace(snapshot, jobs=jobs)


def _judged(reader: User, pool: Pool, slot: Slot) -> SlotReason:
    """First alone, but for the reserved slots, each of which leaves a mark on its job."""
    reserved = pool.slots.filter(reservation__isnull=False).exclude(pk=slot.pk)
    few = records_read(pool, pool.now, slots=[slot, *reserved.select_related("machine")])
    scopes, queue, now = scopes_of(pool), few.jobs, few.now.timestamp()

    def seen(records: PoolRecords) -> Snapshot:
        return _as_seen_by(reader, pool, records.snapshot(scopes))

    if slot in few.slots and (verdict := explain_alone(seen(few), scopes.negotiator, 0, now)):
        return _worded(pool, verdict, queue.label)
    whole = replace(records_read(pool, few.now, jobs=[]), jobs=queue)
    row = next((at for at, it in enumerate(whole.slots) if it.pk == slot.pk), None)
    if row is None:
        raise NotFoundError(f"The slot {slot.name} has just left the pool.")
    if whole.slots[row].state in TAKEN:
        return _taken(whole.slots[row])
    verdict = explain_idle(seen(whole), scopes.negotiator, row, now, queue.label)
    return _worded(pool, verdict, queue.label)


def _worded(pool: Pool, verdict: SlotVerdict, label: Callable[[int], str]) -> SlotReason:
    def shown(clauses: Sequence[FailingClause]) -> list[dict[str, Any]]:
        return [asdict(it) | {"example": label(it.example)} for it in clauses[:MOST_CLAUSES_SHOWN]]

    cause, sentence = verdict.cause, verdict.sentence
    if pool.matching_is_paused and cause in (Idleness.NEXT_CYCLE, Idleness.PASSED_OVER):
        cause, sentence = Idleness.PAUSED, f"The negotiator is not running. {sentence}"
    return SlotReason(
        cause,
        sentence,
        None if verdict.job is None else label(verdict.job),
        verdict.funnel,
        shown(verdict.slot_clauses),
        shown(verdict.job_clauses),
    )
