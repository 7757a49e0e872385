"""What users do to queued jobs: hold, release and remove."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Q
from django.utils import timezone

from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import Job, Pool, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_actions, require_managed, require_storable
from matchmaking.services.errors import InvalidError, NotFoundError
from matchmaking.services.job_status import jobs_hold, jobs_release, jobs_remove
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.runs import jobs_leave_slots

JOB_NAME = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")
MAX_NAMES = 500


@dataclass(frozen=True, slots=True)
class Outcome:
    changed: int
    unchanged: int  # their status did not allow it


def jobs_named(pool: Pool, names: Iterable[str]) -> JobQuerySet:
    """The jobs called `12.3`, or `12` for a whole submission. Every name must find one."""
    chosen, jobs = Q(pk__in=[]), Job.objects.filter(pool=pool)
    for count, name in enumerate(names, 1):
        if count > MAX_NAMES:
            raise InvalidError(f"Name at most {MAX_NAMES} jobs or submissions at a time.")
        found = JOB_NAME.fullmatch(name)
        if not found:
            raise InvalidError(f"{name[:40]!r} names no job: write 12.3, or 12 for a submission.")
        named = Q(submission__cluster_id=found[1], **({"proc_id": found[2]} if found[2] else {}))
        if not jobs.filter(named).exists():
            raise NotFoundError(f"There is no {'job' if found[2] else 'submission'} {name}.")
        chosen |= named
    return jobs.filter(chosen)


def job_hold(*, actor: User, pool: Pool, jobs: JobQuerySet, reason: str = "") -> Outcome:
    sentence = _sentence("Held", actor, reason)
    with pool_locked(pool.pk):
        now = timezone.now()
        jobs = jobs_permitted(actor, pool, jobs)
        movable = jobs.queued().exclude(status=Job.Status.HELD)
        outcome = _recorded(actor, "job.hold", pool, jobs, movable)
        if outcome.changed:
            jobs_leave_slots(pool, movable, sentence, now)
            jobs_hold(movable, sentence, HoldCode.USER_REQUEST, 0, now)
    return outcome


def job_release(*, actor: User, pool: Pool, jobs: JobQuerySet, reason: str = "") -> Outcome:
    sentence = _sentence("Released", actor, reason)
    with pool_locked(pool.pk):
        jobs = jobs_permitted(actor, pool, jobs)
        movable = jobs.filter(status=Job.Status.HELD)
        outcome = _recorded(actor, "job.release", pool, jobs, movable)
        if outcome.changed:
            jobs_release(movable, sentence, timezone.now())
            cycle_request(pool)
    return outcome


def job_remove(*, actor: User, pool: Pool, jobs: JobQuerySet, reason: str = "") -> Outcome:
    sentence = _sentence("Removed", actor, reason)
    with pool_locked(pool.pk):
        now = timezone.now()
        jobs = jobs_permitted(actor, pool, jobs)
        movable = jobs.queued()
        outcome = _recorded(actor, "job.remove", pool, jobs, movable)
        if outcome.changed:
            jobs_leave_slots(pool, movable, sentence, now)
            jobs_remove(movable, sentence, now)
    return outcome


def _sentence(verb: str, actor: User, reason: str) -> str:
    require_storable(reason, "reason")
    return f"{verb} by {actor}: {reason.strip()}" if reason.strip() else f"{verb} by {actor}."


def jobs_permitted(actor: User, pool: Pool, jobs: JobQuerySet) -> JobQuerySet:
    """One job of someone else's refuses the whole request."""
    require_actions(pool)
    jobs = jobs.filter(pool=pool)
    if not actor.is_admin and (foreign := jobs.exclude(submission__user=actor).first()):
        require_managed(actor, foreign)
    return jobs


def _recorded(
    actor: User, action: str, pool: Pool, jobs: JobQuerySet, movable: JobQuerySet
) -> Outcome:
    count = movable.count()
    if count:
        named = movable.values_list("submission__cluster_id", "proc_id")[:20]
        subject = " ".join(f"{cluster}.{proc}" for cluster, proc in named)
        audit(actor, action, subject + " ..." * (count > len(named)), pool, jobs=count)
    return Outcome(changed=count, unchanged=jobs.count() - count)
