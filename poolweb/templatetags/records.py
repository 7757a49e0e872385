"""Questions about records that a template cannot ask by itself."""

from datetime import datetime

from django import template
from django.utils import timezone

from matchmaking.classad import ClassAd
from matchmaking.engine.start_conditions import condition_on_jobs
from matchmaking.models import Job, Machine, Pool, Run, Slot, Submission, User

register = template.Library()


@register.filter
def is_managed_by(submission: Submission, user: User) -> bool:
    return submission.is_managed_by(user)


@register.filter
def is_changeable_by(job: Job, user: User) -> bool:
    return job.status not in Job.FINAL and job.submission.is_managed_by(user)


@register.filter
def run_time(job: Job, now: datetime) -> float:
    return job.run_seconds(now)


@register.filter
def waited(job: Job, now: datetime) -> float | None:
    return job.waited_seconds(now)


@register.filter
def attempt_time(run: Run, now: datetime) -> float:
    return run.wall_seconds_at(now)


@register.filter
def is_resting(machine: Machine) -> bool:
    return machine.is_resting(timezone.now())


@register.simple_tag
def only_for(slot: Slot, ad: ClassAd, pool: Pool) -> str:
    """What a free slot asks of a job, if anything."""
    is_free = slot.state in (Slot.State.UNCLAIMED, Slot.State.OWNER) and slot.cpus
    if not is_free or slot.machine.is_absent:
        return ""
    return str(condition_on_jobs(ad, pool.now.timestamp()) or "")


@register.filter
def file_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2]
