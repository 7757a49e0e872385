"""Taking a machine out of service, and putting it back."""

from matchmaking.models import Machine, Preemption, User
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_actions, require_admin, require_storable
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.preemptions import preemptions_cancel


def machine_drain(*, actor: User, machine: Machine, evict: bool = False, reason: str = "") -> None:
    """It takes no new job. With `evict`, its jobs leave when their retirement time is over."""
    require_storable(reason, "reason")
    _set_drain(actor, machine, Machine.Drain.EVICT if evict else Machine.Drain.FINISH, reason)


def machine_resume(*, actor: User, machine: Machine) -> None:
    _set_drain(actor, machine, "", "")


def _set_drain(actor: User, machine: Machine, drain: str, reason: str) -> None:
    require_admin(actor, "drain and resume machines")
    require_actions(machine.pool)
    with pool_locked(machine.pool_id) as pool:
        # Its agent is called in, and the report moves its slots.
        machine.drain, machine.drain_reason, machine.has_orders = drain, reason.strip(), True
        machine.save(update_fields=["drain", "drain_reason", "has_orders"])
        if drain:
            preemptions_cancel(Preemption.objects.filter(slot__machine=machine))
        action = "machine.drain" if drain else "machine.resume"
        audit(actor, action, machine, pool, drain=drain, reason=reason)
        cycle_request(pool)
