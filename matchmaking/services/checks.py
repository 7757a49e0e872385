"""Checks that many services share."""

from django.core.exceptions import ValidationError
from django.db import models

from matchmaking.formats.text import storable
from matchmaking.models import Job, Pool, User
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError

MAX_REMARK_LENGTH = 1000


def require_admin(actor: User | None, doing: str) -> None:
    """No actor stands for the server's own console, which may do anything."""
    if actor is not None and not actor.is_admin:
        raise ForbiddenError(f"Only an admin can {doing}.")


def require_managed(actor: User, job: Job) -> None:
    if not job.submission.is_managed_by(actor):
        raise ForbiddenError(f"Job {job} belongs to {job.submission.owner}.")


def require_actions(pool: Pool) -> None:
    if not pool.takes_actions:
        way = " An admin can allow actions on its Connection page." if pool.is_mirror else ""
        raise ConflictError(f"The pool {pool.name} is read-only.{way}")


def require_runs_jobs(pool: Pool) -> None:
    """For what only our own negotiator and agents can do."""
    require_actions(pool)
    if not pool.runs_jobs:
        raise ConflictError(f"HTCondor runs the pool {pool.name}, so that cannot be done here.")


def require_storable(text: str, field: str, limit: int = MAX_REMARK_LENGTH) -> None:
    if len(text) > limit:
        raise InvalidError(f"The {field} is longer than {limit:,} characters.", field)
    if text != storable(text):
        raise InvalidError(f"The {field} holds a character that is not text.", field)


def require_valid(record: models.Model, *, exclude: tuple[str, ...] = ()) -> None:
    try:
        record.full_clean(exclude=exclude)
    except ValidationError as error:
        field, messages = next(iter(error.message_dict.items()))
        raise InvalidError(" ".join(messages), field) from None
