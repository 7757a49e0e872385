"""Holding, releasing, removing and editing jobs at their schedds."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

from matchmaking.classad import ClassAd, Expr, unparse
from matchmaking.engine.mirror.schedd_jobs import edited_for_schedd
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import Job, JobEvent, Pool, User
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.bulk import rows_insert
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs.changes import EditPlan, Move, edit_audit, move_audit, subject_of
from matchmaking.services.key_lists import among
from matchmaking.services.mirror.htcondor import (
    HTCondorError,
    connection_of,
    htcondor_call,
    owner_of,
)
from matchmaking.services.mirror.jobs import jobs_store
from matchmaking.services.pools import any_pool_locked
from matchmaking.services.relay.seam import SECONDS, asking
from matchmaking.services.relay.timelines import hold_details

MAX_JOBS = 10_000
SECONDS_A_JOB = 0.02
EVENTS = {
    "hold": JobEvent.Kind.HELD,
    "release": JobEvent.Kind.RELEASED,
    "remove": JobEvent.Kind.REMOVED,
}

Changes = Mapping[Job, Mapping[str, str]]


def carry_out(pool: Pool, actor: User, jobs: JobQuerySet, move: Move) -> int:
    count = 0
    movable = jobs.filter(status__in=move.statuses).select_related("submission")
    rows = _few(movable.defer("ad", "submission__ad", "submission__source"))
    for schedd, chosen in _by_schedd(rows).items():
        request: dict[str, object] = {
            "schedd": schedd,
            "verb": move.verb,
            "statuses": move.statuses,
        }
        request["reason"] = move.sentence
        request["batches"] = _batches(pool, actor, {job: {} for job in chosen})
        with asking(actor, pool, f"{move.verb} {subject_of(chosen)}"):
            answer = htcondor_call(pool, "queues.move", request, _seconds(chosen))
            jobs_store(pool, schedd, answer["jobs"])
            names = set(answer["moved"])
            moved = [job for job in chosen if job.label in names]
            _note(pool, moved, move)
            move_audit(actor, pool, move, subject_of(moved), len(moved))
            count += len(moved)
            if answer["refused"]:
                raise HTCondorError(_refusal(pool, schedd, answer["refused"], count))
    return count


def _note(pool: Pool, jobs: list[Job], move: Move) -> None:
    """The mirror may have dropped some while HTCondor was asked."""
    details = hold_details(HoldCode.USER_REQUEST, 0) if move.verb == "hold" else {}
    kind, message = EVENTS[move.verb], move.sentence
    with any_pool_locked(pool.pk):
        kept = Job.objects.filter(pk__in=among(job.pk for job in jobs)).values_list("pk", flat=True)
        pattern = JobEvent(kind=kind, message=message, details=details)
        rows_insert(pattern, ({"job_id": key} for key in kept))


def edited(
    pool: Pool, job: ClassAd, changes: Mapping[str, Expr], settings: PoolSettings
) -> ClassAd:
    return edited_for_schedd(job, changes, settings)


def edit(pool: Pool, actor: User, plan: EditPlan) -> int:
    count = 0
    for schedd, chosen in _by_schedd(_few(list(plan.edits))).items():
        changes = {job: _texts(plan.edits[job]) for job in chosen}
        request = {"schedd": schedd, "batches": _batches(pool, actor, changes)}
        with asking(actor, pool, f"edit {subject_of(chosen)}"):
            answers = htcondor_call(pool, "queues.edit", request, _seconds(chosen))
            jobs_store(pool, schedd, [each["ad"] for each in answers])
            lacks = {"{ClusterId}.{ProcId}".format_map(it["ad"]): it["lacking"] for it in answers}
            touched = [
                job
                for job in chosen
                if job.label in lacks and len(lacks[job.label]) < len(changes[job])
            ]
            edit_audit(actor, pool, plan, touched, len(touched))
            count += len(touched)
            if refused := [names for names in lacks.values() if names]:
                lacking = ", ".join(sorted({name for names in refused for name in names}))
                raise HTCondorError(
                    f"HTCondor did not store {lacking}; any other change stands. "
                    f"{_refusal(pool, schedd, len(refused), count)} "
                    "Or its IMMUTABLE_JOB_ATTRS forbids the change."
                )
    return count


def edit_and_move(pool: Pool, actor: User, plan: EditPlan, jobs: JobQuerySet, move: Move) -> int:
    edit(pool, actor, plan)
    return carry_out(pool, actor, jobs, move)


def _texts(edit: ClassAd) -> dict[str, str]:
    return {name: unparse(value, old_syntax=True) for name, value in edit.own_items()}


def _few(jobs: JobQuerySet | list[Job]) -> list[Job]:
    if len(found := list(jobs[: MAX_JOBS + 1])) > MAX_JOBS:
        raise InvalidError(f"In an HTCondor pool, choose at most {MAX_JOBS:,} jobs at a time.")
    return found


def _by_schedd(jobs: Iterable[Job]) -> dict[str, list[Job]]:
    groups = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (job.submission.cluster_id, job.proc_id)):
        groups[job.submission.schedd].append(job)
    return groups


def _batches(pool: Pool, actor: User, changes: Changes) -> list[dict[str, object]]:
    """A user's request names their own owner, whatever our copy says of the jobs."""
    own = None if actor.is_admin else owner_of(pool, actor)
    groups: defaultdict[tuple[str, str], list[list[int]]] = defaultdict(list)
    for job, texts in changes.items():
        spans = groups[own or job.submission.owner, json.dumps(texts)]
        cluster_id = job.submission.cluster_id
        if spans and (spans[-1][0], spans[-1][2] + 1) == (cluster_id, job.proc_id):
            spans[-1][2] += 1
        else:
            spans.append([cluster_id, job.proc_id, job.proc_id])
    return [
        {"owner": owner, "spans": spans, "changes": json.loads(texts)}
        for (owner, texts), spans in groups.items()
    ]


def _seconds(jobs: list[Job]) -> float:
    return round(SECONDS + len(jobs) * SECONDS_A_JOB)


def _refusal(pool: Pool, schedd: str, refused: int, changed: int) -> str:
    return (
        f"Jobs changed: {changed:,}; refused: {refused:,}. The schedd {schedd} must have "
        f"{connection_of(pool).identity} in QUEUE_SUPER_USERS, and a user record for it."
    )
