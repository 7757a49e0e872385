"""Counting the jobs that an action would reach, and later finding those and no others."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from django.core import signing
from django.db.models import Q

from matchmaking.models import Job, Pool, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs.actions import jobs_permitted, require_standing
from matchmaking.services.jobs.changes import MOVABLE
from matchmaking.services.jobs.names import names_qualified
from matchmaking.services.jobs.selection import Selection, jobs_selected
from matchmaking.services.key_lists import among

SALT = "counted jobs"


@dataclass(frozen=True)
class Tally:
    keys: list[int]  # of the jobs that the action reaches
    running: int  # of those
    unchanged: int  # selected, but their status does not allow it
    not_yours: int
    lapsed: int  # counted earlier, and no longer selected or movable

    @property
    def count(self) -> int:
        return len(self.keys)

    @property
    def jobs(self) -> JobQuerySet:
        return Job.objects.filter(pk__in=among(self.keys))

    @property
    def receipt(self) -> str:
        """Names these jobs. The steps between keys compress to almost nothing."""
        steps = [key - before for before, key in pairwise([0, *self.keys])]
        return signing.dumps(steps, salt=SALT, compress=True)


def jobs_tally(
    actor: User, pool: Pool, verb: str, selection: Selection, receipt: str = ""
) -> Tally:
    """With an earlier tally's receipt, only jobs that it counted.

    To name someone else's job is refused. Those that a filter finds are left out and counted.
    """
    require_standing(actor, pool)
    selection = replace(selection, names=names_qualified(actor, pool, selection.names))
    counted = _counted(receipt) if receipt else None
    within = Q() if selection.names else Q(status__in=Job.QUEUED)
    if counted is not None:
        within &= Q(pk__in=among(counted))
    jobs = jobs_selected(actor, pool, selection, within)
    if selection.names:
        jobs_permitted(actor, pool, jobs)
    mine = jobs if actor.is_admin else jobs.filter(submission__user=actor.pk)
    own = sorted(mine.order_by().values_list("pk", "status"))
    statuses, on_a_slot = frozenset(MOVABLE[verb]), frozenset(Job.ON_A_SLOT)
    movable = {key: status for key, status in own if status in statuses}
    return Tally(
        keys=list(movable),
        running=sum(status in on_a_slot for status in movable.values()),
        unchanged=len(own) - len(movable) if counted is None else 0,
        not_yours=0 if actor.is_admin else jobs.exclude(submission__user=actor.pk).count(),
        lapsed=0 if counted is None else len(counted) - len(movable),
    )


def _counted(receipt: str) -> list[int]:
    try:
        return list(accumulate(signing.loads(receipt, salt=SALT)))
    except signing.BadSignature:
        raise InvalidError("The receipt is damaged. Count the jobs again.", "receipt") from None
