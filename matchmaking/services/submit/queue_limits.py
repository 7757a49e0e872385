"""How much one user may have in a pool's queue."""

from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.models import Job, Pool, User
from matchmaking.services.errors import ConflictError

MAX_QUEUED_SUBMISSIONS = 100_000


def require_queue_room(user: User, pool: Pool, jobs: int, settings: PoolSettings) -> None:
    """It takes no lock, so submits that arrive together may each take the last of the room."""
    mine = Job.objects.filter(pool=pool, submission__user=user).queued().order_by()
    queued = mine.count()
    if queued + jobs > settings.jobs_per_owner:
        raise ConflictError(
            f"{user} has {queued:,} jobs queued and may have {settings.jobs_per_owner:,.0f}, so "
            f"{jobs:,} more do not fit. Wait, or ask an admin to raise MAX_JOBS_PER_OWNER."
        )
    submissions = mine.values("submission").distinct()
    if queued >= MAX_QUEUED_SUBMISSIONS and submissions.count() >= MAX_QUEUED_SUBMISSIONS:
        raise ConflictError(
            f"{user} has {MAX_QUEUED_SUBMISSIONS:,} submissions queued, which is the most. "
            "Wait for some to end; one submission can hold many jobs."
        )
