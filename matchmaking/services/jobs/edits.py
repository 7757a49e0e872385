"""Setting attributes of many queued jobs at once, as condor_qedit does."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import cast

from matchmaking.classad import ClassAd, ClassAdSyntaxError, Expr, parse
from matchmaking.engine.jobs.edits import check_name, edited
from matchmaking.engine.jobs.policy import has_periodic_rules
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.formats.errors import FormatError
from matchmaking.models import Job, Pool, Submission, User
from matchmaking.models.ads import job_ads
from matchmaking.models.jobs import JobQuerySet
from matchmaking.models.policy import scopes_of
from matchmaking.services.accounting.usage import submitters_ensure
from matchmaking.services.bulk import batches, save_all
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import ConflictError, InvalidError
from matchmaking.services.jobs.actions import jobs_permitted
from matchmaking.services.jobs.changes import EditPlan, edit_audit
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.relay import jobs as relay
from matchmaking.services.relay.seam import relayed

MAX_CHANGES = 50
MAX_EXPRESSION_LENGTH = 10_000
MAX_STORED_LENGTH = 64 * 1024 * 1024
CPU_SECONDS = 30


def jobs_edit(
    *,
    actor: User,
    pool: Pool,
    jobs: JobQuerySet,
    assignments: Iterable[str],
    constraint: str = "",
    dry_run: bool = False,
) -> int:
    """Applies each NAME=EXPR to all the queued jobs or to none, and returns their number.

    `constraint` is the one that chose the jobs, for the audit record.
    """
    plan = edits_plan(actor=actor, pool=pool, jobs=jobs, assignments=assignments)
    if dry_run:
        return len(plan.edits)
    return edits_carry_out(pool, actor, replace(plan, constraint=constraint))


def edits_plan(
    *, actor: User, pool: Pool, jobs: JobQuerySet, assignments: Iterable[str]
) -> EditPlan:
    """The slow part, which needs no lock."""
    texts = _texts(assignments)
    changes = {name: _expression(text, name) for name, text in texts.items()}
    queued = jobs_permitted(actor, pool, jobs).queued()
    chosen = list(queued.defer("inputs").prefetch_related("submission"))
    if len(chosen) * sum(map(len, [*texts, *texts.values()])) > MAX_STORED_LENGTH:
        raise InvalidError("That is too much text to store in so many jobs.", "assignments")
    scopes = scopes_of(pool)
    return EditPlan(texts, dict(_edits(pool, chosen, changes, scopes.settings)), scopes)


@relayed(relay.edit)
def edits_carry_out(pool: Pool, actor: User, plan: EditPlan) -> int:
    if not (edits := plan.edits):
        return 0
    with pool_locked(pool.pk):
        count = sum(_store(batch, edits) for batch in batches(edits))
        accounts = {ad.text("AccountingGroup") or ad.text("Owner") for ad in edits.values()}
        submitters_ensure(pool, (f"{each}@{pool.domain}" for each in accounts), plan.scopes)
        edit_audit(actor, pool, plan, list(edits), count)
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


def _expression(text: str, name: str) -> Expr:
    try:
        return parse(text, old_syntax=True)
    except ClassAdSyntaxError as error:
        raise InvalidError(f"{name}: {error.message}.", "assignments") from None


def _edits(
    pool: Pool, jobs: list[Job], changes: Mapping[str, Expr], settings: PoolSettings
) -> Iterator[tuple[Job, ClassAd]]:
    deadline = time.thread_time() + CPU_SECONDS
    for job, ad in zip(jobs, job_ads(jobs), strict=True):
        if time.thread_time() > deadline:
            raise InvalidError("This takes too long; simplify it, or choose fewer jobs.")
        try:
            yield job, _edited(pool, ad, changes, settings)
        except FormatError as error:
            raise InvalidError(f"Job {job}: {error.message}.", "assignments") from None


@relayed(relay.edited)
def _edited(
    pool: Pool, job: ClassAd, changes: Mapping[str, Expr], settings: PoolSettings
) -> ClassAd:
    return edited(job, changes, settings)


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
