"""Holding everyone else's idle jobs in one step, and later releasing exactly those."""

from dataclasses import dataclass

from django.db.models import Count
from django.utils import timezone

from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import AuditRecord, Job, Pool, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin, require_runs_jobs
from matchmaking.services.errors import InvalidError, NotFoundError
from matchmaking.services.jobs.actions import job_release
from matchmaking.services.jobs.status import jobs_hold
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.runs.lifecycle import jobs_leave_slots

ACTION = "job.hold_others"


@dataclass(frozen=True, slots=True)
class BulkHold:
    """Its number is its jobs' HoldReasonSubCode, which any later change of status clears."""

    number: int
    reason: str
    jobs: int


def others_hold(*, actor: User, pool: Pool, username: str) -> BulkHold:
    require_admin(actor, "hold other users' jobs")
    require_runs_jobs(pool)
    favoured = User.objects.filter(username=username).first() if username.isprintable() else None
    if favoured is None:
        raise InvalidError(f"There is no user {username[:40]!r}.", "username")
    reason = f"Held by {actor}, to let {favoured}'s jobs go first."
    with pool_locked(pool.pk):
        now = timezone.now()
        idle = Job.objects.filter(pool=pool, status=Job.Status.IDLE)
        jobs = idle.exclude(submission__user=favoured)
        count = jobs.count()
        audit(actor, ACTION, favoured, pool, jobs=count)
        number = AuditRecord.objects.filter(pool=pool, action=ACTION).latest("pk").pk
        jobs_leave_slots(pool, jobs, reason, now)
        jobs_hold(jobs, reason, HoldCode.USER_REQUEST, number, now)
        cycle_request(pool)
    return BulkHold(number, reason, count)


def others_release(*, actor: User, pool: Pool, number: int) -> int:
    """Returns how many jobs that hold still had."""
    require_admin(actor, "release other users' jobs")
    require_runs_jobs(pool)
    jobs = _held_in_bulk(pool).filter(hold_subcode=number)
    if released := job_release(actor=actor, pool=pool, jobs=jobs).changed:
        return released
    raise NotFoundError(f"No job is held by the hold {number}.")


def bulk_holds(pool: Pool) -> list[BulkHold]:
    """Those that still hold a job."""
    rows = _held_in_bulk(pool).values_list("hold_subcode", "reason").annotate(Count("pk"))
    return [BulkHold(*row) for row in rows.order_by("hold_subcode")]


def _held_in_bulk(pool: Pool) -> JobQuerySet:
    return Job.objects.filter(
        pool=pool, status=Job.Status.HELD, hold_code=HoldCode.USER_REQUEST, hold_subcode__gt=0
    )
