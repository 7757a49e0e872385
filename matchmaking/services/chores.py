"""What is looked after twice a minute. Each chore sees for itself whether it is due."""

import logging

from matchmaking.models import Pool
from matchmaking.services.accounting.shares import shares_sample
from matchmaking.services.jobs.history import history_expire
from matchmaking.services.machines.maintenance import maintenance_advance
from matchmaking.services.mail.alerts import alerts_raise
from matchmaking.services.mail.batches import batches_mail
from matchmaking.services.samples import sample_take

logger = logging.getLogger(__name__)

# A batch is mailed before its jobs can expire.
CHORES = (
    maintenance_advance,
    sample_take,
    shares_sample,
    batches_mail,
    history_expire,
    alerts_raise,
)


def chores_run(*, pool_id: int) -> None:
    """One that fails does not hold up the others."""
    for chore in CHORES:
        try:
            chore(pool=Pool.objects.get(pk=pool_id))
        except Exception:
            logger.exception("%s failed for pool %s", chore.__name__, pool_id)
