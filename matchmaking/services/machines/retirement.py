"""Shutting a machine out, and taking it out of the pool for good. Neither cuts a lease short."""

from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from matchmaking.models import Job, Machine, Pool, Preemption, Run, User
from matchmaking.models.machine_events import MachineEvent
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin
from matchmaking.services.cycle.preemptions import preemptions_cancel
from matchmaking.services.machines.enrolment import require_agents
from matchmaking.services.machines.events import machines_note
from matchmaking.services.machines.names import machine_named
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.runs.lifecycle import jobs_leave_slots


def machine_revoke(*, actor: User, pool: Pool, name: str) -> Machine:
    """Its agent is refused from now on. Its jobs go back to the queue when their lease is over."""
    require_admin(actor, "revoke a machine's credential")
    require_agents(pool)
    with pool_locked(pool.pk) as pool:
        machine, now = machine_named(pool, name), timezone.now()
        if machine.revoked_at is None:
            machine.credential_digest, machine.revoked_at, machine.has_left = "", now, True
            machine.has_orders = True  # Ends its long poll.
            machine.save()
            machines_note([machine.pk], MachineEvent.Kind.REVOKED, f"By {actor}.", now)
            audit(actor, "machine.revoke", machine, pool)
            cycle_request(pool)
    return machine


def machine_retire(*, actor: User, pool: Pool, name: str, at_once: bool = False) -> Machine:
    """It drains, and retires when it has no run. `at_once` stops its jobs, to run elsewhere."""
    require_admin(actor, "retire machines")
    require_agents(pool)
    with pool_locked(pool.pk) as pool:
        machine, now = machine_named(pool, name), timezone.now()
        machine.is_retiring = machine.has_orders = True
        machine.drain = Machine.Drain.EVICT if at_once else machine.drain or Machine.Drain.FINISH
        machine.save()
        preemptions_cancel(Preemption.objects.filter(slot__machine=machine))
        machines_note([machine.pk], MachineEvent.Kind.DRAINED, f"By {actor}, to retire it.", now)
        if at_once:
            jobs = Job.objects.filter(pk__in=machine.runs.filter(ended_at=None).values("job"))
            jobs_leave_slots(pool, jobs, f"{machine} was retired.", now)
        audit(actor, "machine.retire", machine, pool, at_once=at_once)
        retirements_finish(pool, now)
        cycle_request(pool)
    return Machine.with_retired.get(pk=machine.pk)


def retirements_finish(pool: Pool, now: datetime) -> None:
    """The caller holds the pool's lock."""
    busy = Run.objects.live().filter(pool=pool).values("machine")
    for machine in pool.machines.filter(is_retiring=True).exclude(pk__in=busy):
        machine.slots.all().delete()
        machine.retired_at, machine.credential_digest, machine.maintenance = now, "", None
        machine.is_retiring, machine.has_orders = False, True  # Ends its long poll.
        machine.save()
        for group in pool.machine_groups.all():
            if machine.name in group.members:
                group.members.remove(machine.name)
                group.save(update_fields=["members"])
        machines_note([machine.pk], MachineEvent.Kind.RETIRED, "It has left the pool.", now)
        cycle_request(pool)


def retired_machines(pool: Pool) -> QuerySet[Machine]:
    """The latest first."""
    return Machine.with_retired.filter(pool=pool).exclude(retired_at=None).order_by("-retired_at")
