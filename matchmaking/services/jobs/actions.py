"""What users do to queued jobs: hold, release and remove."""

from dataclasses import dataclass

from django.utils import timezone

from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import Pool, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.checks import require_actions, require_managed, require_storable
from matchmaking.services.jobs.changes import JOBS_NAMED, Move, move_audit
from matchmaking.services.jobs.status import jobs_hold, jobs_release, jobs_remove
from matchmaking.services.mirror.htcondor import owner_of
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.relay import jobs as relay
from matchmaking.services.relay.seam import relayed
from matchmaking.services.runs.lifecycle import jobs_leave_slots


@dataclass(frozen=True, slots=True)
class Outcome:
    changed: int
    unchanged: int  # their status did not allow it


def job_hold(*, actor: User, pool: Pool, jobs: JobQuerySet, reason: str = "") -> Outcome:
    return _act(actor, pool, jobs, Move("hold", _sentence("Held", actor, reason)))


def job_release(*, actor: User, pool: Pool, jobs: JobQuerySet, reason: str = "") -> Outcome:
    return _act(actor, pool, jobs, release_by(actor, reason))


def job_remove(*, actor: User, pool: Pool, jobs: JobQuerySet, reason: str = "") -> Outcome:
    return _act(actor, pool, jobs, Move("remove", _sentence("Removed", actor, reason)))


def release_by(actor: User, reason: str) -> Move:
    return Move("release", _sentence("Released", actor, reason))


def _act(actor: User, pool: Pool, jobs: JobQuerySet, move: Move) -> Outcome:
    jobs = jobs_permitted(actor, pool, jobs)
    total = jobs.count()
    changed = move_carry_out(pool, actor, jobs, move)
    return Outcome(changed=changed, unchanged=max(0, total - changed))


@relayed(relay.carry_out)
def move_carry_out(pool: Pool, actor: User, jobs: JobQuerySet, move: Move) -> int:
    with pool_locked(pool.pk):
        movable, now = jobs.filter(status__in=move.statuses), timezone.now()
        if not (count := movable.count()):
            return 0
        named = movable.values_list("submission__cluster_id", "proc_id")[:JOBS_NAMED]
        subject = " ".join(f"{cluster}.{proc}" for cluster, proc in named)
        move_audit(actor, pool, move, subject + " ..." * (count > len(named)), count)
        if move.verb == "release":
            jobs_release(movable, move.sentence, now)
            cycle_request(pool)
            return count
        jobs_leave_slots(pool, movable, move.sentence, now)
        if move.verb == "hold":
            jobs_hold(movable, move.sentence, HoldCode.USER_REQUEST, 0, now)
        else:
            jobs_remove(movable, move.sentence, now)
    return count


def _sentence(verb: str, actor: User, reason: str) -> str:
    require_storable(reason, "reason")
    return f"{verb} by {actor}: {reason.strip()}" if reason.strip() else f"{verb} by {actor}."


def require_standing(actor: User, pool: Pool) -> None:
    """To act on jobs at all."""
    require_actions(pool)
    if pool.is_mirror and not actor.is_admin:
        owner_of(pool, actor)


def jobs_permitted(actor: User, pool: Pool, jobs: JobQuerySet) -> JobQuerySet:
    """One job of someone else's refuses the whole request."""
    require_standing(actor, pool)
    jobs = jobs.filter(pool=pool)
    if not actor.is_admin and (foreign := jobs.exclude(submission__user=actor).first()):
        require_managed(actor, foreign)
    return jobs
