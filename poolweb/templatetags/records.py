"""Questions about records that a template cannot ask by itself."""

from django import template
from django.utils import timezone

from matchmaking.models import Job, Machine, Submission, User

register = template.Library()


@register.filter
def is_managed_by(submission: Submission, user: User) -> bool:
    return submission.is_managed_by(user)


@register.filter
def is_changeable_by(job: Job, user: User) -> bool:
    return job.status not in Job.FINAL and job.submission.is_managed_by(user)


@register.filter
def is_resting(machine: Machine) -> bool:
    return machine.resting_until is not None and machine.resting_until > timezone.now()
