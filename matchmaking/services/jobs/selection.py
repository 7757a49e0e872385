"""Which jobs a page, a route or a command is about."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import Q
from django.db.models.lookups import Exact

from matchmaking.engine.negotiation.plan import HOPELESS
from matchmaking.models import Job, Pool, User
from matchmaking.models.job_columns import HOST
from matchmaking.models.jobs import EXITED_BADLY, HAS_RUN, SHARES_REASON, JobQuerySet
from matchmaking.services.checks import require_storable
from matchmaking.services.jobs.constraints import meeting
from matchmaking.services.jobs.keys import of_batches
from matchmaking.services.jobs.names import called
from matchmaking.services.jobs.text_search import mentioning

MAX_TEXT_LENGTH = 255

QUEUE_STATUSES = {
    "queued": Q(status__in=Job.QUEUED),
    "idle": Q(status=Job.Status.IDLE),
    "running": Q(status__in=Job.ON_A_SLOT),
    "held": Q(status=Job.Status.HELD),
}
HISTORY_STATUSES = {
    "finished": Q(status__in=Job.FINAL),
    "completed": Q(status=Job.Status.COMPLETED),
    "failed": Q(status=Job.Status.COMPLETED) & EXITED_BADLY,
    "removed": Q(status=Job.Status.REMOVED),
}
STATUSES = QUEUE_STATUSES | HISTORY_STATUSES


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A job must meet all that is given."""

    names: Sequence[str] = ()  # 12.3, or 12 for a submission
    owners: Sequence[str] = ()
    submission: int | None = None
    schedd: str = ""  # Each of an HTCondor pool's numbers its submissions by itself.
    status: str = ""  # one of STATUSES
    cause: str = ""  # of waiting, or "hopeless"
    hold_code: int | None = None
    machine: str = ""  # where it runs or last ran
    exit_code: int | None = None
    ended_from: datetime | None = None
    ended_before: datetime | None = None
    text: str = ""
    constraint: str = ""

    @property
    def is_everything(self) -> bool:
        texts = (self.schedd, self.status, self.cause, self.machine)
        typed = (self.text.strip(), self.constraint.strip())
        others = (
            self.submission,
            self.hold_code,
            self.exit_code,
            self.ended_from,
            self.ended_before,
        )
        return not any((self.names, self.owners, *texts, *typed)) and all(
            each is None for each in others
        )

    @property
    def is_within_queue(self) -> bool:
        return self.status in QUEUE_STATUSES or bool(self.cause) or self.hold_code is not None

    @property
    def is_within_history(self) -> bool:
        return self.status in HISTORY_STATUSES or bool(self.ended_from or self.ended_before)

    @property
    def is_broad(self) -> bool:
        """Whether it has most of its owners' ended jobs."""
        status = "" if self.status in ("finished", "completed") else self.status
        return replace(self, owners=(), status=status).is_everything


def jobs_selected(
    reader: User, pool: Pool, selection: Selection, within: Q | None = None
) -> JobQuerySet:
    return Job.objects.filter(condition_of(reader, pool, selection, within))


def condition_of(reader: User, pool: Pool, selection: Selection, within: Q | None = None) -> Q:
    """Nothing that the reader may not see has any effect on the answer."""
    for name in ("schedd", "cause", "machine", "text"):
        require_storable(getattr(selection, name), name, MAX_TEXT_LENGTH)
    for owner in selection.owners:
        require_storable(owner, "owner", MAX_TEXT_LENGTH)
    named = called(pool, selection.names) if selection.names else Q()
    plain = Q(named, within or Q(), *_conditions(pool, selection), pool=pool)
    if not selection.constraint.strip():
        return plain
    is_most = not (within or selection.owners) and replace(selection, constraint="").is_broad
    jobs = Job.objects.filter(plain).order_by()
    return plain & meeting(reader, pool, jobs, selection.constraint, is_most=is_most)


def _conditions(pool: Pool, wanted: Selection) -> Iterator[Q]:
    if wanted.owners:
        yield Q(submission__pool=pool, submission__owner__in=wanted.owners)
    if wanted.submission is not None:
        yield Q(submission__pool=pool, submission__cluster_id=wanted.submission)
    if wanted.schedd:
        yield Q(submission__schedd=wanted.schedd)
    if wanted.status:
        yield STATUSES[wanted.status]
    if wanted.cause:
        yield waiting_for(pool, HOPELESS if wanted.cause == "hopeless" else [wanted.cause])
    if wanted.hold_code is not None:
        yield Q(status=Job.Status.HELD, hold_code=wanted.hold_code)
    if wanted.machine:
        yield _ran_on(wanted.machine)
    if wanted.exit_code is not None:
        yield Q(exit_code=wanted.exit_code)
    if wanted.ended_from:
        yield Q(status__in=Job.FINAL, status_since__gte=wanted.ended_from)
    if wanted.ended_before:
        yield Q(status__in=Job.FINAL, status_since__lt=wanted.ended_before)
    if wanted.text.strip():
        yield mentioning(pool, wanted.text)


def waiting_for(pool: Pool, causes: Sequence[str]) -> Q:
    has_one = Q(wait_cause__in=causes)
    return Q(status=Job.Status.IDLE) & (has_one | SHARES_REASON & of_batches(pool, has_one))


def _ran_on(name: str) -> Q:
    """By a machine's whole name, or a slot's."""
    on_host = HAS_RUN & Q(Exact(HOST, name.rpartition("@")[2]))
    return on_host & (Q(slot_name=name) | Q(slot_name__endswith=f"@{name}"))
