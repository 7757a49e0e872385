"""What is looked after twice a minute. Each chore sees for itself whether it is due."""

import logging

from matchmaking.models import Pool
from matchmaking.services.alerts import alerts_raise
from matchmaking.services.batch_mail import batches_mail
from matchmaking.services.job_history import history_expire
from matchmaking.services.maintenance import maintenance_advance
from matchmaking.services.samples import sample_take
from matchmaking.services.shares import shares_sample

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
