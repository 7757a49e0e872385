"""Listing jobs, reading their timelines, and acting on them."""

from datetime import datetime
from typing import Literal

from ninja import Field, Query, Router, Schema

from matchmaking.models import Job, JobEvent
from matchmaking.models.ads import job_ads
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs import job_hold, job_release, job_remove, jobs_named
from poolweb.api.common import AdPage, Paging, UserRequest, pool_named

router = Router(tags=["jobs"])

ACTIONS = {"hold": job_hold, "release": job_release, "remove": job_remove}


class JobFilter(Paging):
    state: Literal["queued", "finished", "all"] = "queued"
    job: list[str] = Field([], description="12.3, or 12 for a whole submission")
    owner: list[str] = Field([], max_length=100)


class Action(Schema):
    jobs: list[str] = Field(min_length=1, description="12.3, or 12 for a whole submission")
    reason: str = ""


class ActionOutcome(Schema):
    changed: int
    unchanged: int = Field(description="Jobs whose status did not allow the action")


class Event(Schema):
    at: datetime
    kind: str
    message: str


@router.get("pools/{pool}/jobs")
def list_jobs(request: UserRequest, pool: str, wanted: Query[JobFilter]) -> AdPage:
    """As `condor_q -json` and `condor_history -json` print them."""
    found = pool_named(pool)
    jobs = jobs_named(found, wanted.job) if wanted.job else Job.objects.filter(pool=found)
    if wanted.state != "all":
        jobs = jobs.queued() if wanted.state == "queued" else jobs.finished()
    if wanted.owner:
        jobs = jobs.filter(
            submission__owner__in=[name for name in wanted.owner if "\0" not in name]
        )
    page, following = wanted.cut(jobs.prefetch_related("submission"))
    return AdPage(items=[ad.to_json() for ad in job_ads(page, request.auth)], next=following)


@router.post("pools/{pool}/jobs/{verb}")
def act_on_jobs(
    request: UserRequest, pool: str, verb: Literal["hold", "release", "remove"], action: Action
) -> ActionOutcome:
    found = pool_named(pool)
    jobs = jobs_named(found, action.jobs)
    outcome = ACTIONS[verb](actor=request.auth, pool=found, jobs=jobs, reason=action.reason)
    return ActionOutcome(changed=outcome.changed, unchanged=outcome.unchanged)


@router.get("pools/{pool}/jobs/{job}/events", response=list[Event])
def list_events(request: UserRequest, pool: str, job: str) -> list[JobEvent]:
    return list(one_job(pool, job).events.all())


def one_job(pool: str, name: str) -> Job:
    if "." not in name:
        raise InvalidError("Name one job, as in 12.3.", "job")
    return jobs_named(pool_named(pool), [name]).select_related("submission")[0]
