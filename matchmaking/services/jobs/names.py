"""Finding jobs by their numbers, as in 12.3."""

import re
from collections.abc import Iterable, Sequence

from django.db.models import Q

from matchmaking.formats.text import storable
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.errors import InvalidError, NotFoundError

JOB_NAME = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,9}))?")
MAX_NAMES = 500


def jobs_named(pool: Pool, names: Iterable[str]) -> JobQuerySet:
    return Job.objects.filter(called(pool, names), pool=pool)


def called(pool: Pool, names: Iterable[str]) -> Q:
    """The jobs called `12.3`, or `12` for a whole submission. Every name must find one.

    Each of an HTCondor pool's schedds numbers its jobs by itself, and `12.3@SCHEDD` says which.
    """
    chosen, jobs = Q(pk__in=[]), Job.objects.filter(pool=pool)
    for count, name in enumerate(names, 1):
        if count > MAX_NAMES:
            raise InvalidError(f"Name at most {MAX_NAMES} jobs or submissions at a time.")
        number, _, schedd = name.partition("@")
        found = JOB_NAME.fullmatch(number)
        if not found or schedd != storable(schedd):
            raise InvalidError(f"{name[:40]!r} names no job: write 12.3, or 12 for a submission.")
        named = Q(submission__cluster_id=found[1], **({"proc_id": found[2]} if found[2] else {}))
        named &= Q(submission__schedd=schedd) if schedd else Q()
        if not jobs.filter(named).exists():
            raise NotFoundError(f"There is no {'job' if found[2] else 'submission'} {name[:250]}.")
        chosen |= named
    return chosen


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
