"""What an edit would do to the jobs in the pool, by the engine that runs the real cycle."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import groupby

from django.utils import timezone

from matchmaking.classad import ClassAd, as_number
from matchmaking.engine.layout import lay_out
from matchmaking.engine.plan import HOPELESS
from matchmaking.engine.scopes import Scopes
from matchmaking.engine.slot_states import next_step
from matchmaking.models import Pool, Run, Slot
from matchmaking.models.ads import slot_ads
from matchmaking.services.claims import retirement_terms
from matchmaking.services.slot_states import running_ad, tenancy_of
from matchmaking.services.slots import new_slot
from matchmaking.services.snapshots import PoolRecords, records_read


@dataclass(frozen=True, slots=True)
class Preview:
    """What would happen with the edit, and would not happen without it."""

    starting: list[str]  # jobs
    evicted: list[str]
    stranded: list[str]  # idle jobs that lose their last possible machine
    warnings: list[str] = field(default_factory=list)

    @property
    def does_harm(self) -> bool:
        return bool(self.evicted or self.stranded)


@dataclass(frozen=True, slots=True)
class _Outlook:
    starting: set[str]
    evicted: set[str]
    hopeless: set[str]


def preview_of(pool: Pool, before: Scopes, after: Scopes, warnings: list[str]) -> Preview:
    records = records_read(pool, timezone.now())
    old = _outlook(records, before)
    claims_review(pool, records.slots, after, records.now)
    new = _outlook(_laid_out(records, after), after)
    return Preview(
        starting=_in_order(new.starting - old.starting),
        evicted=_in_order(new.evicted - old.evicted),
        stranded=_in_order(new.hopeless - old.hopeless),
        warnings=warnings,
    )


def claims_review(pool: Pool, slots: list[Slot], scopes: Scopes, now: datetime) -> None:
    """Rank the running jobs anew, in memory.

    Left at their old rank, they would be preempted by jobs just like them.
    """
    for run, slot, slot_ad, job_ad in _tenants(pool, slots, scopes, now):
        rank = as_number(slot_ad.evaluate("Rank", job_ad, now=now.timestamp())) or 0.0
        slot.claim |= ClassAd({"CurrentRank": rank}).to_json()
        slot.claim |= retirement_terms(slot_ad, job_ad, run.run_seconds(now), now)


def _laid_out(records: PoolRecords, scopes: Scopes) -> PoolRecords:
    """With the slots that the settings ask for. On a busy machine they stay closed for now."""
    if not records.pool.runs_jobs:
        return records
    slots: list[Slot] = []
    closed = set(records.closed_machines)
    for machine, group in groupby(records.slots, lambda slot: slot.machine):
        present, hardware = list(group), machine.reported_hardware
        specs = lay_out(scopes.for_machine(machine.name, hardware).macros, hardware)
        if [spec.describe() for spec in specs] != machine.layout:
            claimed = [slot for slot in present if slot.claim]
            for slot in claimed:  # It ends with its job, so no other can hope for it.
                slot.ad |= {"Requirements": False}
            closed |= {machine.pk} if claimed else set()
            present = claimed + [new_slot(machine, spec, records.now) for spec in specs]
        slots += present
    return replace(records, slots=slots, closed_machines=closed)


def _outlook(records: PoolRecords, scopes: Scopes) -> _Outlook:
    _, plan = records.plan(scopes)
    now, jobs = records.now, records.jobs
    evicted = {records.slots[each.slot].claim["JobId"] for each in plan.matches if each.preempts}
    for run, slot, slot_ad, job_ad in _tenants(records.pool, records.slots, scopes, now):
        if next_step(slot_ad, job_ad, tenancy_of(run, slot, now), now.timestamp()).evicted:
            evicted.add(run.job.label)
    hopeless = (each for each in plan.waiting if each.cause in HOPELESS)
    return _Outlook(
        starting={jobs[match.job].label for match in plan.matches},
        evicted=evicted,
        hopeless={jobs[index].label for each in hopeless for index in each.jobs},
    )


def _tenants(
    pool: Pool, slots: list[Slot], scopes: Scopes, now: datetime
) -> Iterator[tuple[Run, Slot, ClassAd, ClassAd]]:
    by_id: dict[int | None, Slot] = {slot.pk: slot for slot in slots if slot.claim}
    live = (
        Run.objects.live()
        .filter(pool=pool)
        .select_related("job")
        .prefetch_related("job__submission")
    )
    runs = [run for run in live if run.slot_id in by_id]
    held = [by_id[run.slot_id] for run in runs]
    ads = slot_ads(pool, held, scopes, now), map(running_ad, runs)
    return zip(runs, held, *ads, strict=True)


def _in_order(labels: set[str]) -> list[str]:
    return sorted(labels, key=lambda label: [(len(part), part) for part in label.split(".")])
