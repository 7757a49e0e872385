"""Keeping one machine's resources for a big job as they come free. Callers hold the pool's lock."""

from collections.abc import Sequence
from datetime import datetime

from matchmaking.engine.machines.topology import whole_sockets
from matchmaking.engine.negotiation.plan import BLOCKED, Match, Plan
from matchmaking.engine.negotiation.reservations import Wish, reservations_due
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Machine, Reservation, Slot
from matchmaking.services.cycle.snapshots import PoolRecords
from matchmaking.services.pools import cycle_request

PARTITIONABLE = Slot.Kind.PARTITIONABLE.value  # looked up once, not for each slot


def reservations_update(
    records: PoolRecords, snapshot: Snapshot, plan: Plan, scopes: Scopes, now: datetime
) -> None:
    """After a plan's commit: end those that are done or pointless, and make those that are due."""
    kept = _still_needed(records, snapshot, plan, scopes)
    _end(records, [each for each in records.reservations if each not in kept])
    for wish in reservations_wished(records, snapshot, plan, scopes):
        _reserve(records, wish, now)


def reservations_end(records: PoolRecords, committed: Sequence[Match]) -> None:
    """After a refill, which can tell only that a job has got its slot."""
    started = {records.jobs.key(match.job) for match in committed}
    _end(records, [each for each in records.reservations if each.job_id in started])


def _end(records: PoolRecords, ended: Sequence[Reservation]) -> None:
    if Reservation.objects.filter(pk__in=[each.pk for each in ended]).delete()[0]:
        cycle_request(records.pool)


def reservations_wished(
    records: PoolRecords, snapshot: Snapshot, plan: Plan, scopes: Scopes
) -> list[Wish]:
    if not (delay := scopes.settings.reservation_seconds):
        return []
    reserved = {each.slot_id for each in records.reservations}
    if not any(slot.kind == PARTITIONABLE and slot.cpus for slot in records.slots):
        return []
    return reservations_due(
        snapshot,
        plan,
        level=scopes.negotiator.strict_priority,
        served={each.submitter.name for each in records.reservations},
        reserved_slots=[at for at, slot in enumerate(records.slots) if slot.pk in reserved],
        blocked_since=records.now.timestamp() - delay,
        now=records.now.timestamp(),
    )


def _still_needed(
    records: PoolRecords, snapshot: Snapshot, plan: Plan, scopes: Scopes
) -> list[Reservation]:
    if not records.reservations or not scopes.settings.reservation_seconds:
        return []
    blocked = {at for each in plan.waiting if each.cause in BLOCKED for at in each.jobs}
    useful = (each.reservation for each in records.reserved_slots(snapshot))
    return [each for each in useful if records.reserving[each.job_id] in blocked]


def _reserve(records: PoolRecords, wish: Wish, now: datetime) -> None:
    seen, pool = records.jobs[wish.job], records.pool
    job = Job.objects.matchable().filter(pk=seen.pk, version=seen.version)
    open_machines = Machine.objects.filter(pool=pool).open_for_jobs(now)
    slot = Slot.objects.filter(pk=records.slots[wish.slot].pk, machine__in=open_machines).first()
    if slot is None or not job.exists():
        return
    first, size = slot.ad["FirstCore"], slot.ad["CoresPerSocket"]
    sockets = whole_sockets(range(first, first + slot.ad["TotalSlotCpus"]), size)
    sockets.sort(key=lambda socket: len(set(socket).difference(slot.cores)))
    reservation = Reservation.objects.create(
        slot=slot,
        job_id=seen.pk,
        submitter=pool.submitters.get(name=wish.submitter),
        amounts={name: amount for name, amount in wish.amounts.items() if name != "Sockets"},
        cores=[core for socket in sockets[: wish.amounts.get("Sockets", 0)] for core in socket],
        created_at=now,
    )
    job.update(wait_cause=Reservation.WAIT_CAUSE, reason=reservation.sentence)
