"""Reading a pool for the engine. No lock is held: the commit checks each match again."""

from dataclasses import dataclass, replace
from datetime import datetime

from matchmaking.classad import Binary, as_expr, parse
from matchmaking.engine.negotiate import negotiate
from matchmaking.engine.plan import Plan
from matchmaking.engine.pool_settings import NICE_GROUP
from matchmaking.engine.scopes import Scopes
from matchmaking.engine.snapshot import Snapshot, Standing
from matchmaking.models import Job, Machine, Pool, Reservation, Slot
from matchmaking.models.ads import job_ads, slot_ads

IS_RESERVED_FOR_JOB = parse("TARGET.ReservedSlot =?= MY.Name")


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
    # The job of each slot whose reservation is complete. The others' slots show only the rest.
    ready_slots: dict[int, int]

    def plan(self, scopes: Scopes) -> tuple[Snapshot, Plan]:
        snapshot = Snapshot(
            slots=list(slot_ads(self.pool, self.slots, scopes, self.now)),
            jobs=list(job_ads(self.jobs)),
            standings=self.standings,
            domain=self.pool.domain,
            closed=[at for at, slot in enumerate(self.slots) if self._is_closed(slot)],
        )
        if self.ready_slots:
            self._keep_ready_slots(snapshot)
        return snapshot, negotiate(snapshot, scopes.negotiator, self.now.timestamp())

    def _keep_ready_slots(self, snapshot: Snapshot) -> None:
        """For this one cycle such a slot takes only its job, which quotas and limits still bind."""
        jobs = dict(zip((job.pk for job in self.jobs), snapshot.jobs, strict=True))
        for slot, ad in zip(self.slots, snapshot.slots, strict=True):
            if job := jobs.get(self.ready_slots.get(slot.pk, 0)):
                job["ReservedSlot"] = slot.name
                ad["Requirements"] = Binary("&&", IS_RESERVED_FOR_JOB, as_expr(ad["Requirements"]))

    def _is_closed(self, slot: Slot) -> bool:
        return slot.machine_id in self.closed_machines or slot.state == Slot.State.PREEMPTING


def records_read(pool: Pool, now: datetime) -> PoolRecords:
    jobs = Job.objects.filter(pool=pool).matchable().defer("inputs")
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
    return PoolRecords(
        pool=pool,
        now=now,
        slots=rows,
        jobs=list(jobs.prefetch_related("submission")),
        standings=standings,
        closed_machines=closed,
        reservations=reservations,
        ready_slots=_withhold(reservations, rows),
    )


def _withhold(reservations: list[Reservation], slots: list[Slot]) -> dict[int, int]:
    by_slot, ready = {each.slot_id: each for each in reservations}, {}
    for slot in slots:
        if reservation := by_slot.get(slot.pk):
            if reservation.is_met_by(slot):
                ready[slot.pk] = reservation.job_id
            else:
                reservation.withhold_from(slot)
    return ready
