"""Setting attributes of many queued jobs at once, as condor_qedit does."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

from matchmaking.classad import (
    BudgetExceeded,
    ClassAd,
    ClassAdSyntaxError,
    Expr,
    evaluate_or_raise,
    is_true,
    parse,
)
from matchmaking.engine.job_edits import check_name, edited
from matchmaking.engine.job_policy import has_periodic_rules
from matchmaking.engine.pool_settings import PoolSettings
from matchmaking.formats.errors import FormatError
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.ads import PRIVATE_JOB_ATTRIBUTES, job_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.audit import audit
from matchmaking.services.bulk import batches, save_all
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import ConflictError, InvalidError
from matchmaking.services.jobs import jobs_named, jobs_permitted
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.usage import submitters_ensure

MAX_CHANGES = 50
MAX_EXPRESSION_LENGTH = 10_000
MAX_STORED_LENGTH = 64 * 1024 * 1024
CPU_SECONDS = 30
JOBS_NAMED = 20


def jobs_edit(
    *,
    actor: User,
    pool: Pool,
    assignments: Iterable[str],
    names: Iterable[str] = (),
    constraint: str = "",
    dry_run: bool = False,
) -> int:
    """Applies each NAME=EXPR to all the chosen jobs or to none, and returns their number."""
    texts = _texts(assignments)
    changes = {name: _expression(text, name, "assignments") for name, text in texts.items()}
    condition = _expression(constraint or "true", "constraint", "constraint")
    jobs = _candidates(actor, pool, list(names), constraint)
    scopes = scopes_of(pool)
    edits = dict(_edits(jobs, condition, changes, scopes.settings))
    if len(edits) * sum(map(len, [*texts, *texts.values()])) > MAX_STORED_LENGTH:
        raise InvalidError("That is too much text to store in so many jobs.", "assignments")
    if dry_run or not edits:
        return len(edits)
    with pool_locked(pool.pk):
        count = sum(_store(batch, edits) for batch in batches(edits))
        accounts = {ad.text("AccountingGroup") or ad.text("Owner") for ad in edits.values()}
        submitters_ensure(pool, (f"{each}@{pool.domain}" for each in accounts), scopes)
        subject = " ".join(job.label for job in list(edits)[:JOBS_NAMED])
        shown = {k: "(private)" if k.lower() in PRIVATE_JOB_ATTRIBUTES else texts[k] for k in texts}
        subject += " ..." * (len(edits) > JOBS_NAMED)
        audit(actor, "job.edit", subject, pool, jobs=count, constraint=constraint, changes=shown)
        cycle_request(pool)
    return count


def _texts(assignments: Iterable[str]) -> dict[str, str]:
    texts = {}
    for assignment in assignments:
        require_storable(assignment, "assignments", MAX_EXPRESSION_LENGTH)
        name, equals, text = map(str.strip, assignment.partition("="))
        if not equals:
            raise InvalidError(f"{name[:40]!r} is not of the form NAME=EXPR.", "assignments")
        try:
            check_name(name)
        except FormatError as error:
            raise InvalidError(f"{error.message}.", "assignments") from None
        texts[name] = text
    if not 0 < len(texts) <= MAX_CHANGES:
        raise InvalidError(f"Give from 1 to {MAX_CHANGES} of NAME=EXPR.", "assignments")
    return texts


def _expression(text: str, subject: str, field: str) -> Expr:
    require_storable(text, field, MAX_EXPRESSION_LENGTH)
    try:
        return parse(text, old_syntax=True)
    except ClassAdSyntaxError as error:
        raise InvalidError(f"{subject}: {error.message}.", field) from None


def _candidates(actor: User, pool: Pool, names: list[str], constraint: str) -> list[Job]:
    """A constraint is put only to jobs that the actor manages, so it reads nothing private."""
    if names:
        jobs = jobs_named(pool, names)
    elif constraint:
        jobs = Job.objects.all() if actor.is_admin else Job.objects.filter(submission__user=actor)
    else:
        raise InvalidError("Name jobs, or give a constraint; true stands for all.", "constraint")
    queued = jobs_permitted(actor, pool, jobs).queued()
    return list(queued.defer("inputs").prefetch_related("submission"))


def _edits(
    jobs: list[Job], condition: Expr, changes: Mapping[str, Expr], settings: PoolSettings
) -> Iterator[tuple[Job, ClassAd]]:
    deadline = time.thread_time() + CPU_SECONDS
    for job, ad in zip(jobs, job_ads(jobs), strict=True):
        if time.thread_time() > deadline:
            raise InvalidError("This takes too long; simplify it, or name fewer jobs.")
        try:
            if is_true(evaluate_or_raise(condition, ad)):
                yield job, edited(ad, changes, settings)
        except BudgetExceeded:
            raise InvalidError("The constraint is too costly to evaluate.", "constraint") from None
        except FormatError as error:
            raise InvalidError(f"Job {job}: {error.message}.", "assignments") from None


def _store(seen: list[Job], edits: Mapping[Job, ClassAd]) -> int:
    """A job may have started since it was read. One that has ended is left alone."""
    ads = {job: job.ad for job in seen}
    jobs = list(Job.objects.filter(pk__in=[job.pk for job in seen]).queued())
    for job in jobs:
        if job.ad != ads[job]:
            raise ConflictError(f"Job {job} has just been edited by another request. Try again.")
        edit = edits[job]
        job.priority = cast("int", edit.own.get("jobprio", job.priority))
        kept = {name: value for name, value in job.ad.items() if name.lower() not in edit.own}
        job.ad = kept | {k: v for k, v in edit.to_json(own=True).items() if k.lower() != "jobprio"}
        job.version += 1
    save_all(jobs, ["ad", "priority", "version"])
    ruled = {job.submission_id for job in jobs if has_periodic_rules(edits[job])}
    Submission.objects.filter(pk__in=ruled).update(has_periodic_rules=True)
    return len(jobs)
