"""Changing queued jobs in bulk. Admins reach any job, and users their own."""

from typing import Literal

from ninja import Field, Router

from matchmaking.services.jobs.actions import job_hold, job_release, job_remove
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.jobs.memory import (
    MAX_MB,
    jobs_raise_memory,
    memory_advice,
    memory_warning,
)
from poolweb.api.common import UserRequest, pool_named
from poolweb.api.job_selection import ActionOutcome, Target

router = Router(tags=["jobs"])

ACTIONS = {"hold": job_hold, "release": job_release, "remove": job_remove}


class Action(Target):
    reason: str = ""


class Edit(Target):
    assignments: list[str] = Field(description="Each is NAME=EXPR. JobPrio=5 reprioritises")


class MemoryRise(Target):
    memory_mb: int | None = Field(None, ge=1, le=MAX_MB, description="Else the proposal")


class MemoryOutcome(ActionOutcome):
    memory_mb: int
    warning: str = Field(description="Set if no machine has that much")


@router.post("pools/{pool}/jobs/{verb}")
def act_on_jobs(
    request: UserRequest, pool: str, verb: Literal["hold", "release", "remove"], action: Action
) -> ActionOutcome:
    """Hold, release or remove the jobs that meet all the filters."""
    found = pool_named(pool)
    tally = action.tally(request.auth, found, verb)
    if action.dry_run:
        return ActionOutcome.of(action, tally, tally.count)
    outcome = ACTIONS[verb](actor=request.auth, pool=found, jobs=tally.jobs, reason=action.reason)
    return ActionOutcome.of(action, tally, outcome.changed)


@router.post("pools/{pool}/job-edits")
def edit_jobs(request: UserRequest, pool: str, edit: Edit) -> ActionOutcome:
    """Set attributes of all the matching jobs, or of none if one refuses."""
    found = pool_named(pool)
    tally = edit.tally(request.auth, found, "edit")
    count = jobs_edit(
        actor=request.auth,
        pool=found,
        jobs=tally.jobs,
        assignments=edit.assignments,
        constraint=edit.constraint,
        dry_run=edit.dry_run,
    )
    return ActionOutcome.of(edit, tally, count)


@router.post("pools/{pool}/job-holds/raise-memory")
def raise_memory(request: UserRequest, pool: str, rise: MemoryRise) -> MemoryOutcome:
    """Raise the memory request of the matching held jobs, and release them."""
    found = pool_named(pool)
    tally = rise.tally(request.auth, found, "raise-memory")
    advice = memory_advice(found, tally.jobs)
    memory_mb = rise.memory_mb or advice.proposed_mb
    outcome = jobs_raise_memory(
        actor=request.auth, pool=found, jobs=tally.jobs, memory_mb=memory_mb, dry_run=rise.dry_run
    )
    return MemoryOutcome(
        **ActionOutcome.of(rise, tally, outcome.changed).dict(),
        memory_mb=memory_mb,
        warning=memory_warning(memory_mb, advice.largest_slot_mb),
    )
