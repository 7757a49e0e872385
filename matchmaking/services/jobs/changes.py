"""A change that is wanted in queued jobs, and its audit record, whoever carries it out."""

from collections.abc import Sequence
from dataclasses import dataclass

from matchmaking.classad import ClassAd
from matchmaking.engine.jobs.privacy import PRIVATE_JOB_ATTRIBUTES
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Pool, User
from matchmaking.services.audit import audit

JOBS_NAMED = 20
# The statuses from which each action moves a job.
MOVABLE = {
    "hold": (Job.Status.IDLE, *Job.ON_A_SLOT),
    "release": (Job.Status.HELD,),
    "remove": Job.QUEUED,
    "edit": Job.QUEUED,
    "prioritise": Job.QUEUED,
    "raise-memory": (Job.Status.HELD,),
}


@dataclass(frozen=True)
class Move:
    verb: str  # hold, release or remove
    sentence: str

    @property
    def statuses(self) -> Sequence[int]:
        return MOVABLE[self.verb]


@dataclass(frozen=True)
class EditPlan:
    texts: dict[str, str]
    edits: dict[Job, ClassAd]
    scopes: Scopes
    constraint: str = ""  # the one that chose the jobs


def subject_of(jobs: Sequence[Job]) -> str:
    return " ".join(job.label for job in jobs[:JOBS_NAMED]) + " ..." * (len(jobs) > JOBS_NAMED)


def move_audit(actor: User, pool: Pool, move: Move, subject: str, count: int) -> None:
    if count:
        audit(actor, f"job.{move.verb}", subject, pool, jobs=count)


def edit_audit(actor: User, pool: Pool, plan: EditPlan, jobs: Sequence[Job], count: int) -> None:
    texts = plan.texts
    shown = {k: "(private)" if k.lower() in PRIVATE_JOB_ATTRIBUTES else texts[k] for k in texts}
    if jobs:
        details = {"jobs": count, "constraint": plan.constraint, "changes": shown}
        audit(actor, "job.edit", subject_of(jobs), pool, **details)
