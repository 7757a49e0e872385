"""Leases run out by the web server's clock, and only while it is there to hear from agents."""

from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from matchmaking.models import Machine, Pool
from matchmaking.models.server_pulse import ServerPulse
from matchmaking.services.pools import any_pool_locked

BEAT = timedelta(seconds=2)
LONGEST_GAP = 3 * BEAT
SMALLEST_JUMP = timedelta(seconds=0.5)


@transaction.atomic
def pulse_beat(*, clock_jump: timedelta = timedelta()) -> None:
    """A jump of our clock takes nothing off the leases that machines hold."""
    if clock_jump > SMALLEST_JUMP:
        for pool_id in Pool.objects.values_list("pk", flat=True):
            with any_pool_locked(pool_id):
                machines = Machine.objects.filter(pool=pool_id)
                machines.update(lease_until=F("lease_until") + clock_jump)
    now = timezone.now()
    recent = ServerPulse.objects.filter(beat_at__range=(now - LONGEST_GAP, now + LONGEST_GAP))
    if not recent.update(beat_at=now):
        ServerPulse.objects.update_or_create(pk=1, defaults={"beat_at": now, "unbroken_since": now})


def listening_span(pool: Pool, now: datetime) -> tuple[datetime, datetime]:
    """The latest stretch of time in which the whole server was up."""
    pulse = None if pool.is_simulated else ServerPulse.objects.first()
    if pulse is None:
        return pool.ticking_since, now
    return max(pool.ticking_since, pulse.unbroken_since), min(now, pulse.beat_at)
