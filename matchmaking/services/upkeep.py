"""What happens because time has passed."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.utils import timezone

from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.protocol import Result
from matchmaking.models import Machine, Pool, Preemption, Run
from matchmaking.models.policy import scopes_of
from matchmaking.models.pools import TICK_PATIENCE
from matchmaking.services.cycle.preemptions import preemptions_cancel
from matchmaking.services.machines.health import black_holes_find
from matchmaking.services.machines.retirement import retirements_finish
from matchmaking.services.pools import pool_locked
from matchmaking.services.runs.lifecycle import runs_finish
from matchmaking.services.runs.restore_waits import restore_wait_review
from matchmaking.services.runs.server_pulse import listening_span


def pool_tick(*, pool_id: int) -> bool:
    """Returns whether a cycle is wanted."""
    with pool_locked(pool_id) as pool:
        now = timezone.now()
        if now - pool.ticked_at > TICK_PATIENCE:
            pool.ticking_since = now
        pool.ticked_at = now
        pool.cycle_wanted |= pool.cycle_due_at <= now
        pool.refill_wanted |= bool(pool.lease_token)  # in case its holder has died
        pool.save(update_fields=["ticked_at", "ticking_since", "cycle_wanted", "refill_wanted"])
        scopes = scopes_of(pool)
        _requeue_abandoned(pool, scopes, now)
        black_holes_find(pool, scopes, now)
        retirements_finish(pool, now)
        restore_wait_review(pool, now)
    return pool.cycle_wanted or pool.refill_wanted


def _requeue_abandoned(pool: Pool, scopes: Scopes, now: datetime) -> None:
    """A run that an absent machine never heard of goes back at once; any other after its lease."""
    abandoned = Q(phase=Run.Phase.MATCHED)
    margin = timedelta(seconds=scopes.settings.lease_margin_seconds)
    since, until = listening_span(pool, now)
    if since < until - margin:
        abandoned |= Q(machine__lease_until__lt=until - margin)
    present = Machine.objects.filter(pool=pool).present(now)
    preemptions_cancel(
        Preemption.objects.filter(slot__pool=pool).exclude(slot__machine__in=present)
    )
    runs = Run.objects.live().filter(abandoned, pool=pool).exclude(machine__in=present)
    for run in runs.select_related("pool", "slot", "job", "machine"):
        lost = Result(kind="lost", message=f"{run.machine} stopped reporting.")
        runs_finish([(run, lost)], scopes, now)
