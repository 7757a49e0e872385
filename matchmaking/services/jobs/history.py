"""Forgetting jobs that ended long ago."""

import time
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from matchmaking.models import Job, Pool, Run, Submission, Upload
from matchmaking.models.policy import scopes_of
from matchmaking.services.key_lists import among
from matchmaking.services.pools import any_pool_locked
from matchmaking.services.runs.outputs import runs_expire
from matchmaking.services.submit.uploads import uploads_collect

AT_A_TIME = 500
SECONDS = 3  # The rest waits for the next turn.


def history_expire(*, pool: Pool) -> None:
    """A submission goes as a whole, once its last job is older than HISTORY_RETENTION_DAYS."""
    if not (days := scopes_of(pool).settings.history_days):
        return
    history_expire_before(pool, timezone.now() - timedelta(days=min(days, 36500)))


def history_expire_before(pool: Pool, cutoff: datetime) -> None:
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline and (submissions := _expired(pool, cutoff)):
        _forget_some(pool, submissions)


def _expired(pool: Pool, cutoff: datetime) -> list[int]:
    jobs = Job.objects.filter(submission=OuterRef("pk"))
    # A removed job may still be leaving its slot, and a run is charged only after its end.
    unsettled = pool.runs.filter(Q(ended_at=None) | Q(ended_at__gt=pool.usage_settled_at))
    uncharged = pool.runs.filter(is_uncharged=True)
    old = pool.submissions.filter(
        ~Exists(jobs.queued()),
        ~Exists(jobs.filter(status_since__gte=cutoff)),
        created_at__lt=cutoff,
    )
    old = old.exclude(pk__in=unsettled.values("job__submission"))
    old = old.exclude(pk__in=uncharged.values("job__submission"))
    return list(old.order_by("pk").values_list("pk", flat=True)[:AT_A_TIME])


def _forget_some(pool: Pool, submissions: list[int]) -> None:
    jobs = Job.objects.filter(submission__in=submissions)
    keys = list(jobs.values_list("pk", flat=True)[:AT_A_TIME])
    inputs = Upload.objects.filter(submissions__in=submissions).values_list("pk", flat=True)
    outputs = Upload.objects.filter(outputs__run__job__in=keys).values_list("pk", flat=True)
    fetched = Upload.objects.filter(outputs__retrieval__job__in=keys).values_list("pk", flat=True)
    uploads = {*inputs, *outputs, *fetched}
    runs_expire(Run.objects.filter(job__in=keys))
    with any_pool_locked(pool.pk):
        Job.objects.filter(pk__in=keys).only("pk").delete()
        Submission.objects.filter(pk__in=submissions, jobs=None).only("pk").delete()
    uploads_collect(Upload.objects.filter(pk__in=among(uploads)))
