"""Carrying out a plan, where it still holds. The caller holds the pool's lock."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from matchmaking.engine.negotiation.placements import placements
from matchmaking.engine.negotiation.plan import Match, Plan
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Machine, Slot
from matchmaking.models.prepared import NOW, Given, Prepared
from matchmaking.services.accounting.usage import submitters_ensure
from matchmaking.services.cycle.claims import Claims
from matchmaking.services.cycle.preemptions import preemptions_create
from matchmaking.services.cycle.snapshots import PoolRecords
from matchmaking.services.key_lists import among_given, listed


def _still_open() -> QuerySet[Slot]:
    machines = Machine.objects.filter(pool=Given("pool")).open_for_jobs(NOW)
    return Slot.objects.filter(pk__in=among_given("keys"), machine__in=machines).order_by()


_OPEN = Prepared(_still_open)
_FREE = Prepared(lambda: _still_open().filter(claim={}).values_list("pk"))
_VERSIONS = Prepared(
    lambda: (
        Job.objects.matchable(NOW)
        .filter(pk__in=among_given("keys"))
        .order_by()
        .values_list("pk", "version")
    )
)


def plan_commit(
    records: PoolRecords, snapshot: Snapshot, plan: Plan, scopes: Scopes, now: datetime
) -> list[Match]:
    """Returns the matches that became runs or preemptions."""
    if not plan.matches:
        return []
    pool = records.pool
    versions = _matchable_versions(records.jobs.key(match.job) for match in plan.matches)
    slots = _slots_to_be_had(records, plan, now)
    submitters = submitters_ensure(pool, (match.submitter for match in plan.matches), scopes)
    claims, watchful = Claims(pool, now, submitters), _reading_siblings(records, plan, scopes)
    kept, preempting, disturbed = [], [], set[int]()
    grounds = placements(snapshot, scopes.negotiator, plan, pool.policy_number)
    for match, placement in zip(plan.matches, grounds, strict=True):
        job, seen = records.jobs[match.job], records.slots[match.slot]
        slot = slots.get(seen.pk)
        if not slot or versions.get(job.pk) != job.version or slot.machine_id in disturbed:
            continue
        # Its siblings were judged by the state that this match ends.
        if slot.machine_id in watchful:
            disturbed.add(slot.machine_id)
        if match.preempts is None:
            if claims.add(match, job, slot, snapshot.slots[match.slot], placement):
                kept.append(match)
        elif _same_claim(slot, seen):
            preempting.append((match, job, slot, placement))
            kept.append(match)
    claims.save()
    preemptions_create(preempting, now)
    return kept


def _reading_siblings(records: PoolRecords, plan: Plan, scopes: Scopes) -> set[int]:
    """The matched machines whose policy reads their other slots."""
    slots = {slot.machine_id: slot for slot in (records.slots[it.slot] for it in plan.matches)}
    found = set()
    for key, slot in slots.items():
        _, hardware = records.facts.of_machine(records.pool, slot.machine)
        if hardware and scopes.for_machine(slot.machine.name, hardware).sibling_reads:
            found.add(key)
    return found


def _same_claim(slot: Slot, seen: Slot) -> bool:
    names = ("JobId", "JobStart", "PreemptingUser")
    return bool(slot.claim) and all(slot.claim.get(name) == seen.claim.get(name) for name in names)


def _matchable_versions(job_ids: Iterable[int]) -> dict[int, int]:
    return dict(_VERSIONS.rows(keys=listed(job_ids), now=timezone.now()))


def _slots_to_be_had(records: PoolRecords, plan: Plan, now: datetime) -> dict[int, Slot]:
    """A slot that goes whole need only still be free. The others are read again, to be changed."""

    def given(slots: Iterable[Slot]) -> dict[str, object]:
        return {"pool": records.pool.pk, "now": now, "keys": listed({slot.pk for slot in slots})}

    whole = [records.slots[it.slot] for it in plan.matches if it.takes is None and not it.preempts]
    others = [records.slots[it.slot] for it in plan.matches if it.takes is not None or it.preempts]
    free = {key for (key,) in _FREE.rows(**given(whole))} if whole else set()
    found = [slot for slot in whole if slot.pk in free]
    found += _OPEN.records(**given(others)) if others else []
    return {slot.pk: slot for slot in found}
