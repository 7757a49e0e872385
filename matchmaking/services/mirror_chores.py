"""A mirror's part of what is looked after twice a minute."""

from matchmaking.models import Pool
from matchmaking.services.samples import sample_take
from matchmaking.services.shares import shares_sample


def mirror_sample(*, pool: Pool) -> None:
    """With nothing fresh, the charts get a gap rather than a flat line."""
    daemons = list(pool.daemons.all())
    is_filling = any(not (each.read_at or each.error) for each in daemons)
    if not is_filling and not all(each.is_stale for each in daemons):
        sample_take(pool=pool)
        shares_sample(pool=pool)
