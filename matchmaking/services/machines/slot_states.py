"""Moving one machine's slots through their states. The caller holds the pool's lock."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from matchmaking.classad import UNDEFINED, ClassAd, Value
from matchmaking.engine.jobs.policy import slot_hold_verdict
from matchmaking.engine.machines.readings import latches, owner_shares
from matchmaking.engine.machines.slot_states import Action, Step, Tenancy, is_owners, next_step
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Machine, Run, Slot
from matchmaking.models.ads import job_ad, slot_ads
from matchmaking.services.changed_rows import Changes
from matchmaking.services.cycle.claim_terms import retirement_terms
from matchmaking.services.jobs.status import verdict_apply
from matchmaking.services.pools import cycle_request
from matchmaking.services.runs.lifecycle import JOB_FIELDS, run_vacate

STATE_FIELDS = ["state", "activity", "state_since", "activity_since", "claim"]


def slots_advance(
    machine: Machine,
    slots: Sequence[Slot],
    runs: list[Run],
    loads: Mapping[str, float],
    scopes: Scopes,
    now: datetime,
) -> list[float]:
    """`loads` is each run's, by token. Returns the seconds until each thing that will fall due."""
    policy = scopes.for_machine(machine.name, machine.reported_hardware)
    by_slot = {run.slot_id: run for run in runs}
    # The owner's load falls on free slots first, so that it disturbs as few jobs as it can.
    slots = sorted(slots, key=lambda slot: slot.pk in by_slot)
    changes = Changes(slots)
    owner_load = machine.ad["TotalLoadAvg"] - machine.ad["TotalCondorLoadAvg"]
    for slot, share in zip(
        slots, owner_shares(owner_load, [each.cpus for each in slots]), strict=True
    ):
        own = loads.get(by_slot[slot.pk].token, 0.0) if slot.pk in by_slot else 0.0
        slot.ad |= {"LoadAvg": round(own + share, 2), "CondorLoadAvg": round(own, 2)}

    due = [scopes.settings.polling_seconds] if policy.is_watchful else []
    for slot, ad in zip(slots, slot_ads(machine.pool, slots, scopes, now), strict=True):
        changed = latches(ad, policy.latched, now.timestamp())
        slot.ad |= changed
        ad.update(changed)
        if run := by_slot.get(slot.pk):
            due += _advance_run(machine, run, slot, ad, now)
        else:
            _advance_free(machine, slot, ad, now)
    changes.save()
    return due


def tenancy_of(run: Run, slot: Slot, now: datetime) -> Tenancy:
    displaced = "PreemptingUser" in slot.claim or slot.machine.drain == Machine.Drain.EVICT
    return Tenancy(Action[run.want.upper()], run.run_seconds(now), run.is_evicted, displaced)


def running_ad(run: Run) -> ClassAd:
    return ClassAd(run_usage(run), job_ad(run.job))


def run_usage(run: Run) -> dict[str, Value]:
    """For the slot's rules: what this run uses, not what an earlier one did or the user claims."""
    is_measured = run.started_at is not None
    return {
        "MemoryUsage": run.memory_mb if is_measured else UNDEFINED,
        "DiskUsage": run.disk_kb if is_measured else UNDEFINED,
        **dict.fromkeys(("ImageSize", "ResidentSetSize"), run.memory_mb * 1024),
    }


def _advance_free(machine: Machine, slot: Slot, ad: ClassAd, now: datetime) -> None:
    if machine.drain or machine.maintenance_id:
        state = Slot.State.DRAINED
    else:
        state = Slot.State.OWNER if is_owners(ad, now.timestamp()) else Slot.State.UNCLAIMED
    if state != slot.state:
        slot.enter(state, Slot.Activity.IDLE, now)
        cycle_request(machine.pool)


def _advance_run(machine: Machine, run: Run, slot: Slot, ad: ClassAd, now: datetime) -> list[float]:
    job = running_ad(run)
    if not machine.hardware["can_suspend"]:
        ad["WANT_SUSPEND"] = False
    tenancy = tenancy_of(run, slot, now)
    if machine.maintenance_id:
        ad["MaxJobRetirementTime"], tenancy = 0, replace(tenancy, displaced=True)
    step = next_step(ad, job, tenancy, now.timestamp())
    run.is_evicted = step.evicted
    if step.action in (Action.RUN, Action.SUSPEND):
        _keep(run, slot, step, now)
        terms = retirement_terms(ad, job, run.run_seconds(now), now)
        if abs(terms["JobRetiresAt"] - slot.claim["JobRetiresAt"]) > 1:
            slot.claim |= terms
        return [step.seconds] if step.seconds else []

    if not run.is_stopping:
        run.stop_reason = _why_evicted(machine, run, slot)
        verdict = slot_hold_verdict(ad, job, now.timestamp()) if step.evicted else None
        if verdict:
            verdict_apply(Job.objects.filter(pk=run.job_id), verdict, now)
            run.job.refresh_from_db(fields=JOB_FIELDS)
    if step.action is Action.KILL or not run.kill_at:
        run_vacate(run, timedelta(seconds=step.seconds or 0), now)
    else:
        run_vacate(run, run.kill_at - now, now)
    assert run.kill_at is not None
    return [(run.kill_at - now).total_seconds()] if run.kill_at > now else []


def _keep(run: Run, slot: Slot, step: Step, now: datetime) -> None:
    if step.action is Action.SUSPEND:
        run.want, run.suspended_at = Run.Want.SUSPEND, run.suspended_at or now
        activity = Slot.Activity.SUSPENDED
    else:
        run.suspended_seconds += (now - (run.suspended_at or now)).total_seconds()
        run.want, run.suspended_at = Run.Want.RUN, None
        activity = Slot.Activity.RETIRING if step.retiring else Slot.Activity.BUSY
    slot.enter(Slot.State.CLAIMED, activity, now)


def _why_evicted(machine: Machine, run: Run, slot: Slot) -> str:
    if run.is_evicted:
        return "The slot's PREEMPT is true."
    if window := machine.maintenance:
        return f"{machine} went into maintenance: {window.reason}"
    if "PreemptingUser" not in slot.claim:
        return f"{machine} is being drained."
    successor = slot.preemption
    why = "the slot ranks it higher" if successor.cause == "rank" else "of its user's priority"
    return f"Job {successor.job} of {slot.claim['PreemptingUser']} took the slot, because {why}."
