"""Carrying out a plan, where it still holds. The caller holds the pool's lock."""

from collections import defaultdict
from datetime import datetime

from matchmaking.engine.placements import placements
from matchmaking.engine.plan import Match, Plan
from matchmaking.engine.scopes import Scopes
from matchmaking.engine.snapshot import Snapshot
from matchmaking.formats.text import storable
from matchmaking.models import Job, Machine, Pool, Slot
from matchmaking.services.bulk import batches
from matchmaking.services.claims import Claims
from matchmaking.services.preemptions import preemptions_create
from matchmaking.services.snapshots import PoolRecords
from matchmaking.services.usage import submitters_ensure


def plan_commit(
    records: PoolRecords, snapshot: Snapshot, plan: Plan, scopes: Scopes, now: datetime
) -> list[Match]:
    """Returns the matches that became runs or preemptions."""
    reasons_note(records, plan)
    if not plan.matches:
        return []
    pool = records.pool
    jobs = _matchable_jobs([records.jobs[match.job].pk for match in plan.matches])
    slots = _open_slots(pool, {records.slots[match.slot].pk for match in plan.matches}, now)
    claims = Claims(
        pool,
        now,
        submitters=submitters_ensure(pool, (match.submitter for match in plan.matches), scopes),
        dynamic_names=set(pool.slots.exclude(parent=None).values_list("name", flat=True)),
    )
    kept, preempting, disturbed = [], [], set[int]()
    grounds = placements(snapshot, scopes.negotiator, plan, pool.policy_number)
    for match, placement in zip(plan.matches, grounds, strict=True):
        queued, seen = records.jobs[match.job], records.slots[match.slot]
        job, job_ad, slot = jobs.get(queued.pk), snapshot.jobs[match.job], slots.get(seen.pk)
        if not (job and slot) or job.version != queued.version or slot.machine_id in disturbed:
            continue
        # Its siblings were judged by the state that this match ends.
        if _reads_siblings(seen.machine, scopes):
            disturbed.add(slot.machine_id)
        if match.preempts is None:
            if claims.add(match, job, job_ad, slot, snapshot.slots[match.slot], placement):
                kept.append(match)
        elif _same_claim(slot, seen):
            preempting.append((match, job, job_ad, slot, placement))
            kept.append(match)
    claims.save()
    preemptions_create(preempting, now)
    return kept


def _reads_siblings(machine: Machine, scopes: Scopes) -> bool:
    return bool(scopes.for_machine(machine.name, machine.reported_hardware).sibling_reads)


def _same_claim(slot: Slot, seen: Slot) -> bool:
    names = ("JobId", "JobStart", "PreemptingUser")
    return bool(slot.claim) and all(slot.claim.get(name) == seen.claim.get(name) for name in names)


def _matchable_jobs(job_ids: list[int]) -> dict[int, Job]:
    narrow = Job.objects.matchable().select_related("submission")
    narrow = narrow.only("version", "proc_id", "submission__cluster_id", "submission__owner")
    return {job.pk: job for ids in batches(job_ids) for job in narrow.filter(pk__in=ids)}


def _open_slots(pool: Pool, slot_ids: set[int], now: datetime) -> dict[int, Slot]:
    slots = Slot.objects.filter(machine__in=Machine.objects.filter(pool=pool).open_for_jobs(now))
    return {slot.pk: slot for ids in batches(slot_ids) for slot in slots.filter(pk__in=ids)}


def reasons_note(records: PoolRecords, plan: Plan) -> None:
    changed: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    reserved = {each.job_id for each in records.reservations}
    for waiting in plan.waiting:
        sentence = storable(waiting.sentence)
        jobs = (
            records.jobs[index] for index in waiting.jobs if records.jobs[index].pk not in reserved
        )
        changed[waiting.cause, sentence] += (job.pk for job in jobs if job.reason != sentence)
    for (cause, sentence), job_ids in changed.items():
        for ids in batches(job_ids):
            idle = Job.objects.filter(pk__in=ids, status=Job.Status.IDLE)
            idle.update(wait_cause=cause, reason=sentence)
