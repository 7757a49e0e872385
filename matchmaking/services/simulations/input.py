"""Reading a pool for a simulation: its slots under both policies, and the workload."""

from dataclasses import replace
from datetime import timedelta

from django.db.models import QuerySet

from matchmaking.classad import ClassAd
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.engine.simulation.run_times import RunTimes
from matchmaking.engine.simulation.setup import Setup
from matchmaking.engine.simulation.workload import Workload, past_hours, present_queue
from matchmaking.models import Job, Simulation
from matchmaking.models.ads import job_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.cycle.snapshots import PoolRecords, records_read
from matchmaking.services.errors import ConflictError, TooLargeError
from matchmaking.services.key_lists import among
from matchmaking.services.policy.edited_records import records_edited, slots_wanted
from matchmaking.services.policy.edits import policy_edited

MOST_JOBS = 250_000
HISTORY_READ = 20_000  # completed jobs, the latest, for estimating run times


def simulation_input(record: Simulation) -> tuple[Setup, Setup, Workload]:
    pool, before = record.pool, scopes_of(record.pool)
    after = policy_edited(
        pool=pool,
        changes=record.changes,
        machine=record.machine or None,
        group=record.group or None,
        slot=record.slot,
    )
    records = records_read(pool, pool.now, jobs=[])
    present = _setup(records, before)
    if not present.slots:
        raise ConflictError("The pool has no slots to simulate.")
    workload = _workload(record, present)
    if not workload.tasks:
        raise ConflictError("No job was queued then." if record.since else "The queue is empty.")
    return present, _setup(records_edited(records, before, after), after), workload


def _setup(records: PoolRecords, scopes: Scopes) -> Setup:
    """A machine that waits for a new layout gets it when its last job ends."""
    changing = {
        slot.machine_id: slot.machine
        for slot in records.slots
        if slot.machine.layout_is_stale and slot.machine_id not in records.absent_machines
    }
    slots = [slot for slot in records.slots if slot.claim or slot.machine_id not in changing]
    outgoing = [at for at, slot in enumerate(slots) if slot.machine_id in changing]
    for key in sorted(changing):
        slots += slots_wanted(changing[key], scopes, records.now)
    undrained = records.pool.machines.filter(pk__in=among(changing), drain="")
    closed = records.closed_machines.difference(undrained.values_list("pk", flat=True))
    return Setup(
        slots=replace(records, slots=slots, reservations=[]).snapshot(scopes).slots,
        standings=records.standings,
        domain=records.pool.domain,
        policy=scopes.negotiator,
        settings=scopes.settings,
        seen_at=int(records.now.timestamp()),
        closed=[at for at, slot in enumerate(slots) if slot.machine_id in closed],
        outgoing=outgoing,
    )


def _workload(record: Simulation, present: Setup) -> Workload:
    jobs, now = (
        Job.objects.filter(pool=record.pool).exclude(status=Job.Status.HELD),
        present.seen_at,
    )
    if since := record.since:
        until = since + timedelta(hours=record.hours)
        chosen = jobs.filter(submission__created_at__lt=until)
        ads = _ads(chosen.exclude(status__in=Job.FINAL, status_since__lte=since))
    else:
        ads = _ads(jobs.queued())
    completed = jobs.filter(status=Job.Status.COMPLETED).order_by("-status_since")
    times = RunTimes(_ads(completed[:HISTORY_READ]), 60 * record.default_minutes, now)
    if since:
        return past_hours(ads, times, int(since.timestamp()), record.hours, now)
    return present_queue(present.slots, ads, times, now, record.hours)


def _ads(jobs: QuerySet[Job]) -> list[ClassAd]:
    if (count := jobs.count()) > MOST_JOBS:
        raise TooLargeError(f"That is {count:,} jobs, and a simulation takes {MOST_JOBS:,}.")
    return list(job_ads(jobs.defer("inputs").prefetch_related("submission")))
