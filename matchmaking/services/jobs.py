"""What users do to queued jobs: hold, release and remove."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from django.db.models import Q
from django.utils import timezone

from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.checks import require_actions, require_managed, require_storable
from matchmaking.services.errors import InvalidError, NotFoundError
from matchmaking.services.htcondor import owner_of
from matchmaking.services.job_changes import JOBS_NAMED, Move, move_audit
from matchmaking.services.job_status import jobs_hold, jobs_release, jobs_remove
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.relay import jobs as relay
from matchmaking.services.relay.seam import relayed
from matchmaking.services.runs import jobs_leave_slots

JOB_NAME = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")
MAX_NAMES = 500


@dataclass(frozen=True, slots=True)
class Outcome:
    changed: int
    unchanged: int  # their status did not allow it


def jobs_named(pool: Pool, names: Iterable[str]) -> JobQuerySet:
    """The jobs called `12.3`, or `12` for a whole submission. Every name must find one.

    Each of an HTCondor pool's schedds numbers its jobs by itself, and `12.3@SCHEDD` says which.
    """
    chosen, jobs = Q(pk__in=[]), Job.objects.filter(pool=pool)
    for count, name in enumerate(names, 1):
        if count > MAX_NAMES:
            raise InvalidError(f"Name at most {MAX_NAMES} jobs or submissions at a time.")
        number, _, schedd = name.partition("@")
        found = JOB_NAME.fullmatch(number)
        if not found or not schedd.isprintable():
            raise InvalidError(f"{name[:40]!r} names no job: write 12.3, or 12 for a submission.")
        named = Q(submission__cluster_id=found[1], **({"proc_id": found[2]} if found[2] else {}))
        named &= Q(submission__schedd=schedd) if schedd else Q()
        if not jobs.filter(named).exists():
            raise NotFoundError(f"There is no {'job' if found[2] else 'submission'} {name[:250]}.")
        chosen |= named
    return jobs.filter(chosen)


def jobs_meant(reader: User, pool: Pool, name: str) -> JobQuerySet:
    """Of one submission. Among schedds, the reader's own goes first, and then the newest."""
    jobs = jobs_named(pool, [name])
    if pool.runs_jobs:
        return jobs
    alike = list(Submission.objects.filter(pk__in=jobs.values("submission")).defer("ad", "source"))
    best = max(alike, key=lambda each: (each.user_id == reader.pk, each.created_at, each.pk))
    return jobs.filter(submission=best)


def names_qualified(actor: User, pool: Pool, names: Sequence[str]) -> Sequence[str]:
    """For an action, which must not guess among the schedds where the actor may act."""
    if not pool.is_mirror or len(names) > MAX_NAMES:
        return names
    qualified = []
    for name in names:
        jobs = jobs_named(pool, [name]).queued().order_by()
        reached = jobs if actor.is_admin else jobs.filter(submission__user=actor)
        schedds = reached.values_list("submission__schedd", flat=True).distinct()
        choices = [f"{name.partition('@')[0]}@{schedd}" for schedd in sorted(schedds)]
        if len(choices) > 1:
            raise InvalidError(f"Several schedds have a {name}: write {' or '.join(choices[:5])}.")
        qualified += choices or [name]
    return qualified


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
