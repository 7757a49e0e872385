"""Taking machines out of service, and putting them back."""

from django.utils import timezone

from matchmaking.models import Machine, MachineGroup, Pool, Preemption, User
from matchmaking.models.machine_events import MachineEvent
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_actions, require_admin, require_storable
from matchmaking.services.cycle.preemptions import preemptions_cancel
from matchmaking.services.machines.events import machines_note
from matchmaking.services.machines.health import machines_pardon
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.relay import administration
from matchmaking.services.relay.seam import relayed


def machine_drain(*, actor: User, machine: Machine, evict: bool = False, reason: str = "") -> None:
    """It takes no new job. With `evict`, its jobs leave when their retirement time is over."""
    _set_drain(actor, machine, _manner(evict), reason)
    machine.refresh_from_db()


def machine_resume(*, actor: User, machine: Machine) -> None:
    _set_drain(actor, machine, "", "")
    machine.refresh_from_db()


def group_drain(*, actor: User, group: MachineGroup, evict: bool = False, reason: str = "") -> int:
    """Drains its present members, and counts them. One that drains already keeps its reason."""
    return _set_drain(actor, group, _manner(evict), reason)


def group_resume(*, actor: User, group: MachineGroup) -> int:
    return _set_drain(actor, group, "", "")


def _manner(evict: bool) -> str:
    return Machine.Drain.EVICT if evict else Machine.Drain.FINISH


def _set_drain(actor: User, target: Machine | MachineGroup, drain: str, reason: str) -> int:
    require_admin(actor, "drain and resume machines")
    require_actions(target.pool)
    require_storable(reason := reason.strip(), "reason")
    return _carry_out(target.pool, actor, target, drain, reason)


@relayed(administration.set_drain)
def _carry_out(
    pool: Pool, actor: User, target: Machine | MachineGroup, drain: str, reason: str
) -> int:
    with pool_locked(pool.pk) as pool:
        if isinstance(target, Machine):
            noun, machines = "machine", pool.machines.filter(pk=target.pk)
        else:
            noun, machines = "machine-group", target.machines().exclude(drain=drain)
            machines = machines.exclude(is_retiring=True)
            if drain == Machine.Drain.FINISH:
                machines = machines.filter(drain="")
        if drain:
            preemptions_cancel(Preemption.objects.filter(slot__machine__in=machines))
            evicts = ", evicting its jobs" * (drain == Machine.Drain.EVICT)
            kind, message = MachineEvent.Kind.DRAINED, f"By {actor}{evicts}. {reason}".strip()
        else:
            machines_pardon(machines.filter(is_out_of_disk=False))
            machines = machines.exclude(drain="")
            machines.update(is_retiring=False)
            kind, message = MachineEvent.Kind.RESUMED, f"By {actor}."
        machines_note(list(machines.values_list("pk", flat=True)), kind, message, timezone.now())
        if isinstance(target, MachineGroup) and drain:
            machines.filter(drain="").update(drain_reason=reason)
        else:
            machines.update(drain_reason=reason)
        # Their agents are called in, and the reports move their slots.
        count = machines.update(drain=drain, has_orders=True)
        action = f"{noun}.{'drain' if drain else 'resume'}"
        audit(actor, action, target, pool, drain=drain, reason=reason)
        cycle_request(pool)
    return count
