"""Jobs as tables draw them. A template's every step is slow, so the words are chosen here."""

from dataclasses import dataclass
from datetime import datetime

from django import template
from django.db.models import QuerySet
from django.utils.html import format_html

from matchmaking.models import Job, Pool, User
from poolweb.templatetags.display import (
    and_schedd,
    clipped,
    duration,
    megabytes,
    precise_duration,
)
from poolweb.templatetags.records import is_changeable_by

register = template.Library()

LONGEST_DETAIL = 500
STATUS_WORDS = dict(Job.Status.choices)


@dataclass(frozen=True, slots=True)
class JobRow:
    job: Job
    name: str
    full_name: str  # for an action
    address: str  # after that of the list
    batch_address: str
    verbs: tuple[str, ...]  # of its buttons; none if the reader may not change it
    detail: str
    waited: str
    ran: str
    size: str

    @classmethod
    def of(cls, job: Job, pool: Pool, reader: User, now: datetime) -> "JobRow":
        name, schedd = job.label, job.submission.schedd
        waited, ran = job.waited_seconds(now), job.run_seconds(now)
        return cls(
            job=job,
            name=name,
            full_name=f"{name}@{schedd}" if schedd else name,
            address=f"{name}/{and_schedd(schedd).replace('&', '?')}",
            batch_address=f"?submission={job.submission.cluster_id}{and_schedd(schedd)}",
            verbs=quick_verbs(job) if is_changeable_by(job, reader) else (),
            detail=job_detail(job, pool),
            waited="" if waited is None else duration(waited),
            ran=duration(ran) if ran else "",
            size=megabytes(job.memory_mb) if job.memory_mb else "",
        )


@register.simple_tag
def job_table_rows(jobs: list[Job] | QuerySet[Job], pool: Pool, reader: User) -> list[JobRow]:
    now = pool.now
    return [JobRow.of(job, pool, reader, now) for job in jobs]


@register.filter
def quick_verbs(job: Job) -> tuple[str, ...]:
    return "release" if job.status == Job.Status.HELD else "hold", "remove"


@register.filter
def job_status(job: Job) -> str:
    word = STATUS_WORDS[job.status]
    look = "failed" if job.exit_code or job.exit_signal else word.lower()
    return format_html('<span class="state {}">{}</span>', look, word)


@register.filter
def job_detail(job: Job, pool: Pool) -> str:
    if job.status == Job.Status.IDLE:
        return clipped(job.wait_in(pool).sentence, LONGEST_DETAIL)
    if job.reason:
        return clipped(job.reason, LONGEST_DETAIL)
    if job.status in Job.ON_A_SLOT:
        is_starting = pool.takes_actions and not job.started_at
        return f"{'Starting on' if is_starting else 'On'} {job.slot_name}."
    if job.exit_signal is not None:
        return f"Ended by signal {job.exit_signal} after {precise_duration(job.wall_seconds)}."
    if job.exit_code is not None:
        return f"Exit code {job.exit_code} after {precise_duration(job.wall_seconds)}."
    return ""
