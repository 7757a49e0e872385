"""Why a job waits."""

from dataclasses import asdict

from ninja import Field, Router, Schema

from matchmaking.engine.explain import Analysis
from matchmaking.models import Job
from matchmaking.services.explain.job_reasons import job_explain
from poolweb.api.common import UserRequest
from poolweb.api.jobs import one_job

router = Router(tags=["why"])


class JobExplanation(Schema):
    job: str
    status: str
    cause: str = Field(description="Empty unless it is idle")
    sentence: str
    analysis: Analysis | None = Field(description="Only of an idle job")
    can_edit: bool = Field(description="Whether the caller may apply the changes")


@router.get("pools/{pool}/jobs/{job}/why", response=JobExplanation)
def explain_job(request: UserRequest, pool: str, job: str) -> dict[str, object]:
    """Why the job waits, and what would let it start."""
    found, user = one_job(request.auth, pool, job), request.auth
    explanation = job_explain(actor=user, pool=found.pool, job=found)
    is_editable = found.pool.takes_actions and found.status not in Job.FINAL
    return asdict(explanation) | {"can_edit": is_editable and found.submission.is_managed_by(user)}
