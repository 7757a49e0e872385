"""After a restore, machines may be running jobs that the server takes for idle.

So the restore holds the negotiator's lease, and no cycle runs, until every machine has reported
that it has no such job, or any such job's own lease is over.
"""

from datetime import datetime, timedelta

from django.utils import timezone

from matchmaking.models import AwaitedMachine, Machine, Pool, Preemption, User
from matchmaking.models.machines import MachineQuerySet
from matchmaking.models.policy import scopes_of
from matchmaking.models.pools import RESTORE
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin
from matchmaking.services.cycle.preemptions import preemptions_cancel
from matchmaking.services.machines.enrolment import require_agents
from matchmaking.services.pools import cycle_request, pool_locked


def restore_waits_begin() -> None:
    AwaitedMachine.objects.all().delete()
    enrolled = Machine.objects.filter(pool__kind=Pool.Kind.NATIVE).exclude(credential_digest="")
    for pool in Pool.objects.filter(pk__in=enrolled.values("pool")):
        machines, settings = list(enrolled.filter(pool=pool)), scopes_of(pool).settings
        held = (m.lease_until - m.reported_at for m in machines if m.lease_until and m.reported_at)
        lease = max([timedelta(seconds=settings.lease_seconds), *held])
        until = timezone.now() + lease + timedelta(seconds=settings.lease_margin_seconds)
        AwaitedMachine.objects.bulk_create(AwaitedMachine(machine=each) for each in machines)
        # A slot that is handed over starts a job without a cycle.
        preemptions_cancel(Preemption.objects.filter(slot__pool=pool))
        Pool.objects.filter(pk=pool.pk).update(lease_token=RESTORE, lease_until=until)


def restore_wait_end_at(pool: Pool) -> datetime | None:
    """None unless the pool is waiting."""
    return pool.lease_until if pool.waits_after_restore else None


def machines_awaited(pool: Pool) -> MachineQuerySet:
    machines = Machine.objects.filter(pool=pool, awaited__isnull=False)
    return machines if restore_wait_end_at(pool) else machines.none()


def machine_accounted_for(machine: Machine, now: datetime) -> None:
    """It has no run but those that the server knows of. The caller holds the pool's lock."""
    AwaitedMachine.objects.filter(machine=machine).delete()
    restore_wait_review(machine.pool, now)


def restore_wait_review(pool: Pool, now: datetime) -> None:
    until = restore_wait_end_at(pool)
    if until and (until <= now or not machines_awaited(pool).exists()):
        _resume(pool, now)


def restore_wait_end(*, actor: User, pool: Pool) -> None:
    """For an admin who knows that the machines still awaited run nothing."""
    require_admin(actor, "resume matching after a restore")
    require_agents(pool)
    with pool_locked(pool.pk) as present:
        if restore_wait_end_at(present):
            audit(actor, "pool.end-restore-wait", pool, pool)
            _resume(present, timezone.now())


def _resume(pool: Pool, now: datetime) -> None:
    AwaitedMachine.objects.filter(machine__pool=pool).delete()
    pool.lease_token, pool.lease_until = "", now
    pool.save(update_fields=["lease_token", "lease_until"])
    cycle_request(pool)
