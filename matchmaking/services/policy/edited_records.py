"""A pool's records as they would be after an edit. It does in memory what applying one writes."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, cached_property

from matchmaking.classad import ClassAd, as_number
from matchmaking.engine.machines.layout import lay_out
from matchmaking.engine.negotiation.snapshot import Standing
from matchmaking.engine.previews.overlay import layout_settings
from matchmaking.engine.previews.tenants import Tenant, dumped_tenants
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Machine, Pool, Run, Slot
from matchmaking.models.ads import job_ads, slot_ads
from matchmaking.services.bulk import batches
from matchmaking.services.cycle.claim_terms import retirement_terms
from matchmaking.services.cycle.preemptions import promises_broken, without_promise
from matchmaking.services.cycle.snapshots import PoolRecords
from matchmaking.services.machines.slot_states import run_usage, tenancy_of
from matchmaking.services.machines.slots import machine_describe, new_slot
from matchmaking.services.policy.overlays import overlay_for


@dataclass
class RunningJobs:
    """Read once, and only if they are asked for."""

    pool: Pool
    now: datetime

    def on(self, slots: Sequence[Slot]) -> list[Tenant]:
        """In a pool that runs its own jobs."""
        can_suspend: dict[int, bool] = {}
        tenants = []
        for at, slot in enumerate(slots):
            if slot.claim and slot.pk in self._runs:
                run, ad, queued = self._runs[slot.pk]
                if slot.machine_id not in can_suspend:
                    can_suspend[slot.machine_id] = slot.machine.hardware["can_suspend"]
                tenancy = tenancy_of(run, slot, self.now)
                tenants.append(
                    Tenant(at, run.job.label, ad, queued, tenancy, can_suspend[slot.machine_id])
                )
        return tenants

    def on_dumped(self, slots: Sequence[ClassAd]) -> list[Tenant]:
        return dumped_tenants(slots, self._dumped, self.now.timestamp())

    @cached_property
    def _runs(self) -> dict[int | None, tuple[Run, ClassAd, ClassAd]]:
        live = Run.objects.live().filter(pool=self.pool).select_related("job")
        runs = list(live.prefetch_related("job__submission"))
        ads = job_ads(run.job for run in runs)
        return {
            run.slot_id: (run, ClassAd(run_usage(run), ad), ad)
            for run, ad in zip(runs, ads, strict=True)
        }

    @cached_property
    def _dumped(self) -> list[ClassAd]:
        running = Job.objects.filter(pool=self.pool, status__in=Job.ON_A_SLOT)
        return list(job_ads(running.defer("inputs").prefetch_related("submission")))


def records_edited(
    records: PoolRecords, before: Scopes, after: Scopes, running: RunningJobs | None = None
) -> PoolRecords:
    """For `after` to plan on. A busy machine with a new layout keeps its old slots, closed."""
    running = running or RunningJobs(records.pool, records.now)
    records = replace(records, standings=_standings(records, before, after))
    if not records.pool.runs_jobs:
        overlay = overlay_for(records.pool, before, after, records.now, running.on_dumped)
        return replace(records, overlay=overlay)
    records = _promises_reviewed(_laid_out(records, before, after), after)
    slots = [copy(slot) if slot.claim else slot for slot in records.slots]
    claims_review(records.pool, slots, after, records.now, running)
    return replace(records, slots=slots)


def claims_review(
    pool: Pool, slots: list[Slot], scopes: Scopes, now: datetime, running: RunningJobs | None = None
) -> None:
    """Rank the running jobs anew, in memory.

    Left at their old rank, they would be preempted by jobs just like them.
    """
    tenants = (running or RunningJobs(pool, now)).on(slots)
    held = [slots[tenant.slot] for tenant in tenants]
    for tenant, slot, ad in zip(tenants, held, slot_ads(pool, held, scopes, now), strict=True):
        rank = as_number(ad.evaluate("Rank", tenant.job, now=now.timestamp())) or 0.0
        terms = retirement_terms(ad, tenant.job, tenant.tenancy.run_seconds, now)
        slot.claim = slot.claim | ClassAd({"CurrentRank": rank}).to_json() | terms


def slots_wanted(machine: Machine, scopes: Scopes, now: datetime) -> list[Slot]:
    """Unsaved: the slots that the settings ask for, once the machine is empty."""
    hardware = machine.reported_hardware
    try:
        specs = lay_out(scopes.for_machine(machine.name, hardware).macros, hardware)
    except SettingError:
        return []
    return [new_slot(machine, spec, now) for spec in specs]


def _standings(records: PoolRecords, before: Scopes, after: Scopes) -> dict[str, Standing]:
    """A factor that is nobody's own choice follows the settings."""
    standings = dict(records.standings)
    for each in records.pool.submitters.filter(factor_is_own=False):
        was, factor = (it.settings.default_factor(each.name) for it in (before, after))
        if factor != was and (old := standings.get(each.name)):
            standings[each.name] = replace(old, priority=each.real_priority * factor, factor=factor)
    return standings


def _laid_out(records: PoolRecords, before: Scopes, after: Scopes) -> PoolRecords:
    if not (relaid := _relaid_machines(records.pool, before, after)):
        return records
    by_machine: defaultdict[int, list[Slot]] = defaultdict(list)
    for slot in records.slots:
        by_machine[slot.machine_id].append(slot)
    closed, now = set(records.closed_machines), records.now
    present = set(records.pool.machines.present(now).values_list("pk", flat=True))
    for machine in relaid:
        specs, slots = machine_describe(machine, after), by_machine[machine.pk]
        layout = [spec.describe() for spec in specs]
        machine.layout_is_stale = layout != machine.layout
        if machine.layout_is_stale and not any(slot.claim for slot in slots):
            machine.layout, machine.layout_is_stale = layout, False
            slots = [new_slot(machine, it, now) for it in specs] if machine.pk in present else []
        by_machine[machine.pk] = [_moved_to(machine, slot) for slot in slots]
        is_resting = machine.is_resting(now)
        if machine.layout_is_stale or machine.drain or is_resting or machine.pk not in present:
            closed.add(machine.pk)
        else:
            closed.discard(machine.pk)
    slots = [slot for key in sorted(by_machine) for slot in by_machine[key]]
    keys = {slot.pk for slot in slots}
    gone = {slot.pk for slot in records.slots if slot.pk not in keys}
    reservations = [each for each in records.reservations if each.slot_id not in gone]
    return replace(records, slots=slots, closed_machines=closed, reservations=reservations)


def _relaid_machines(pool: Pool, before: Scopes, after: Scopes) -> list[Machine]:
    """Those on which the edit changes a setting of the layout."""
    settings_of, keys = cache(layout_settings), []
    for machine in pool.machines.exclude(hardware={}).only("pool", "name", "hardware"):
        hardware = machine.reported_hardware
        old, new = (each.for_machine(machine.name, hardware).macros for each in (before, after))
        if settings_of(old) != settings_of(new):
            keys.append(machine.pk)
    return [machine for ids in batches(keys) for machine in pool.machines.filter(pk__in=ids)]


def _moved_to(machine: Machine, slot: Slot) -> Slot:
    slot = copy(slot)
    slot.machine = machine
    return slot


def _promises_reviewed(records: PoolRecords, scopes: Scopes) -> PoolRecords:
    """A job that loses its promised slot is back in the queue."""
    promised = [slot for slot in records.slots if "PreemptingUser" in slot.claim]
    broken = {
        it.slot_id: it.job for it in promises_broken(records.pool, promised, scopes, records.now)
    }
    if not broken:
        return records
    slots = [copy(slot) if slot.pk in broken else slot for slot in records.slots]
    for slot in slots:
        if slot.pk in broken:
            slot.claim = without_promise(slot.claim)
    return replace(records, slots=slots, jobs=records.jobs.adding(list(broken.values())))
