"""A mirror's charts and old history. Its own process does these, so that no worker waits on it."""

from datetime import timedelta

from django.utils import timezone

from matchmaking.models import Pool
from matchmaking.services.accounting.shares import shares_sample
from matchmaking.services.jobs.history import history_expire_before
from matchmaking.services.mirror.htcondor import connection_of
from matchmaking.services.samples import sample_take

REST = timedelta(seconds=30)
REST_WHILE_FILLING = timedelta(seconds=2)


def mirror_chores_run(pool: Pool) -> timedelta:
    """Returns how long to rest. With nothing fresh, the charts get a gap, not a flat line."""
    daemons = list(pool.daemons.all())
    if any(not (each.read_at or each.error) for each in daemons):
        return REST_WHILE_FILLING
    if not all(each.is_stale for each in daemons):
        sample_take(pool=pool)
        shares_sample(pool=pool)
    if days := connection_of(pool).history_days:
        history_expire_before(pool, timezone.now() - timedelta(days=days))
    return REST
