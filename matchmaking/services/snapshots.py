"""Reading a pool for the engine. No lock is held: the commit checks each match again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from matchmaking.classad import ClassAd
from matchmaking.engine.negotiate import negotiate
from matchmaking.engine.plan import Plan
from matchmaking.engine.pool_settings import NICE_GROUP
from matchmaking.engine.scopes import Scopes
from matchmaking.engine.snapshot import Snapshot, Standing
from matchmaking.models import Job, Machine, Pool, Reservation, Run, Slot
from matchmaking.models.ads import job_ads, slot_ads
from matchmaking.services.reserved_slots import ReservedSlot


@dataclass(frozen=True)
class PoolRecords:
    """The rows behind a snapshot, in its order."""

    pool: Pool
    now: datetime
    slots: list[Slot]
    jobs: list[Job]
    standings: dict[str, Standing]
    closed_machines: set[int]  # absent, draining, resting or changing their slots
    reservations: list[Reservation]
    tenants: list[Run]  # on the reserved slots
    overlay: Callable[[Sequence[ClassAd]], Sequence[ClassAd]] | None = None  # edits the slots' ads

    def plan(self, scopes: Scopes) -> tuple[Snapshot, Plan]:
        snapshot = self.snapshot(scopes)
        return snapshot, negotiate(snapshot, scopes.negotiator, self.now.timestamp())

    def snapshot(self, scopes: Scopes) -> Snapshot:
        slots = list(slot_ads(self.pool, self.slots, scopes, self.now))
        snapshot = Snapshot(
            slots=self.overlay(slots) if self.overlay else slots,
            jobs=list(job_ads(self.jobs)),
            standings=self.standings,
            domain=self.pool.domain,
            closed=[at for at, slot in enumerate(self.slots) if self._is_closed(slot)],
        )
        for reserved in self.reserved_slots(snapshot):
            reserved.guard(scopes.negotiator.strict_priority)
        return snapshot

    def reserved_slots(self, snapshot: Snapshot) -> list[ReservedSlot]:
        """Those that are open, and whose job still waits and could still use them."""
        if not self.reservations:
            return []
        jobs = {job.pk: ad for job, ad in zip(self.jobs, snapshot.jobs, strict=True)}
        by_slot = {each.slot_id: each for each in self.reservations if each.job_id in jobs}
        found = []
        for slot, ad in zip(self.slots, snapshot.slots, strict=True):
            if (each := by_slot.get(slot.pk)) and not self._is_closed(slot):
                tenants = [
                    run for run in self.tenants if run.slot and run.slot.parent_id == slot.pk
                ]
                found.append(
                    ReservedSlot(each, slot, ad, jobs[each.job_id], tenants, self.now.timestamp())
                )
        return [each for each in found if each.is_of_use()]

    def _is_closed(self, slot: Slot) -> bool:
        return slot.machine_id in self.closed_machines or slot.state == Slot.State.PREEMPTING


def records_read(pool: Pool, now: datetime, jobs: Sequence[Job] | None = None) -> PoolRecords:
    """With `jobs`, those stand in for the queue."""
    queue = Job.objects.filter(pool=pool).matchable().defer("inputs")
    standings = {
        each.name: Standing(each.effective_priority, each.factor, each.floor, each.ceiling)
        for each in pool.submitters.all()
    }
    # Submitting as a nice user is no way round a ceiling.
    for name in [name for name, each in standings.items() if each.ceiling is not None]:
        if nice := standings.get(f"{NICE_GROUP}.{name}"):
            standings[f"{NICE_GROUP}.{name}"] = replace(nice, ceiling=0)
    slots, closed = pool.slots.all(), set()
    if pool.runs_jobs:
        machines = Machine.objects.filter(pool=pool)
        # An absent machine's jobs may still be running, so they count as usage.
        slots = slots.filter(machine__in=machines.present(now)) | slots.exclude(claim={})
        closed = set(
            machines.exclude(pk__in=machines.open_for_jobs(now)).values_list("pk", flat=True)
        )
    rows = list(slots.prefetch_related("machine"))
    reservations = list(
        Reservation.objects.filter(slot__pool=pool).select_related("slot", "submitter")
    )
    tenants = Run.objects.filter(slot__parent__in=[each.slot_id for each in reservations])
    return PoolRecords(
        pool=pool,
        now=now,
        slots=rows,
        jobs=list(queue.prefetch_related("submission") if jobs is None else jobs),
        standings=standings,
        closed_machines=closed,
        reservations=reservations,
        tenants=list(tenants.select_related("slot", "job__submission")),
    )
