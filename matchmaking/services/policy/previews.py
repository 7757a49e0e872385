"""What an edit would do to the jobs in the pool, by the engine that runs the real cycle."""

from collections.abc import Sequence

from matchmaking.classad import ClassAd
from matchmaking.engine.garbage import gc_paused
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.previews.comparison import compare
from matchmaking.engine.previews.outlook import Outlook
from matchmaking.engine.previews.overlay import Overlay
from matchmaking.engine.previews.preview import Preview
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Pool
from matchmaking.models.ads import slot_ads
from matchmaking.services.accounting.usage import usage_settle
from matchmaking.services.cycle.reservations import reservations_wished
from matchmaking.services.cycle.snapshots import PoolRecords, records_read
from matchmaking.services.policy.edited_records import (
    RunningJobs,
    records_edited,
    slots_wanted,
)
from matchmaking.services.pools import pool_locked


@gc_paused()
def preview_of(pool: Pool, before: Scopes, after: Scopes, warnings: list[str]) -> Preview:
    if pool.runs_jobs:
        # As a cycle does first. The least change of a priority can move a slot between equals.
        with pool_locked(pool.pk) as locked:
            usage_settle(locked, before, pool.now)
    records = records_read(pool, pool.now)
    running = RunningJobs(pool, records.now)
    edited = records_edited(records, before, after, running)
    old, new = _outlook(records, before, running), _outlook(edited, after, running)
    if isinstance(edited.overlay, Overlay):
        warnings = warnings + edited.overlay.warnings(old.snapshot.slots)
    return compare(old, new, warnings)


def _outlook(records: PoolRecords, scopes: Scopes, running: RunningJobs) -> Outlook:
    snapshot, plan = records.plan(scopes)
    is_dump = not records.pool.runs_jobs
    return Outlook(
        snapshot,
        plan,
        scopes.negotiator,
        records.now.timestamp(),
        label=records.jobs.label,
        tenants=running.on_dumped(snapshot.slots) if is_dump else running.on(records.slots),
        wishes=() if is_dump else reservations_wished(records, snapshot, plan, scopes),
        lasting_slots=None if is_dump else _lasting_slots(records, snapshot, scopes),
    )


def _lasting_slots(
    records: PoolRecords, snapshot: Snapshot, scopes: Scopes
) -> Sequence[ClassAd] | None:
    """Whether a job is stranded depends on the slots to come, not on those about to go."""
    closed = (slot for slot in records.slots if slot.machine_id in records.closed_machines)
    changing = {slot.machine_id: slot.machine for slot in closed if slot.machine.layout_is_stale}
    if not changing:
        return None
    coming = [slot for it in changing.values() for slot in slots_wanted(it, scopes, records.now)]
    staying = [
        ad
        for slot, ad in zip(records.slots, snapshot.slots, strict=True)
        if slot.machine_id not in changing
    ]
    return [*staying, *slot_ads(records.pool, coming, scopes, records.now)]
