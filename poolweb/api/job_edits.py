"""Editing queued jobs in bulk."""

from ninja import Field, Router, Schema

from matchmaking.services.job_edits import jobs_edit
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["jobs"])


class Edit(Schema):
    assignments: list[str] = Field(description="Each is NAME=EXPR")
    jobs: list[str] = Field([], description="12.3, or 12 for a whole submission")
    constraint: str = Field("", description="With `jobs`, it chooses among them")
    dry_run: bool = False


class Edited(Schema):
    jobs: int


@router.post("pools/{pool}/job-edits")
def edit_jobs(request: UserRequest, pool: str, edit: Edit) -> Edited:
    """Admins edit any queued job, and users their own."""
    count = jobs_edit(
        actor=request.auth,
        pool=pool_named(pool),
        assignments=edit.assignments,
        names=edit.jobs,
        constraint=edit.constraint,
        dry_run=edit.dry_run,
    )
    return Edited(jobs=count)
