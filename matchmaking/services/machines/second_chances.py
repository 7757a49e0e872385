"""Queueing again the jobs that a machine may have failed. Callers hold the pool's lock."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Count, F, Q

from matchmaking.models import Job, JobEvent, Machine, Run, Submission
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.bulk import batches
from matchmaking.services.jobs.status import jobs_move
from matchmaking.services.machines.suspects import FAILURES_IN_A_ROW, OWED_FOR, Evidence
from matchmaking.services.mail.batches import batch_watch_again

MOST_SECOND_CHANCES = 3
# Marks the event of a job that is queued again on no more than a doubt.
TRIAL = "trial"
# Its owner has been locked out, or has said `max_retries = 0`.
_UNWANTED = (
    Q(submission__user__is_active=False)
    | Q(ad__JobMaxRetries=0)
    | Q(submission__ad__JobMaxRetries=0) & ~Q(ad__has_key="JobMaxRetries")
)


def jobs_give_back(run_ids: Sequence[int], machine: Machine, now: datetime) -> None:
    """The machine is to blame for these runs."""
    message = f"Queued to run again, since jobs fail on {machine} and not elsewhere."
    chances = Count("runs", filter=Q(runs__showing=Run.Showing.MACHINE_BLAMED))
    for ids in batches(run_ids):
        Run.objects.filter(pk__in=ids).update(showing=Run.Showing.MACHINE_BLAMED)
        jobs = _as_left_by(ids, now).annotate(chances=chances)
        owed = jobs.filter(chances__lte=MOST_SECOND_CHANCES).values_list("pk", flat=True)
        _requeue(list(owed), message, now, {"suspect": machine.name})


def trial_start(doubt: Evidence, machine: Machine, now: datetime) -> bool:
    """Only when the batch has nothing else to run, which would tell as much for nothing."""
    batch = Job.objects.filter(submission=doubt.batch)
    if batch.filter(status__in=(Job.Status.IDLE, *Job.ON_A_SLOT)).exists():
        return False
    tried = JobEvent.objects.filter(
        job__submission=doubt.batch, kind=JobEvent.Kind.REQUEUED, details__has_key=TRIAL
    )
    # A job whose trial has not gone well may fit no other machine, and so may its siblings.
    on_trial = batch.filter(pk__in=tried.values("job"), runs__machine=machine)
    if on_trial.exclude(runs__showing=Run.Showing.GOOD).exists():
        return False
    latest = doubt.failures[: FAILURES_IN_A_ROW if doubt.good else 1]
    untried = _as_left_by(latest, now).exclude(pk__in=tried.values("job"))
    if job_ids := list(untried.values_list("pk", flat=True)):
        message = f"Queued to try another machine, in case {machine} is at fault."
        _requeue(job_ids, message, now, {"suspect": machine.name, TRIAL: True})
    return bool(job_ids)


def _as_left_by(run_ids: Sequence[int], now: datetime) -> JobQuerySet:
    runs = Run.objects.filter(pk__in=run_ids, has_expired=False, ended_at__gt=now - OWED_FOR)
    untouched = runs.filter(job__status_since=F("ended_at")).values("job")
    jobs = Job.objects.filter(pk__in=untouched, status__in=(Job.Status.HELD, Job.Status.COMPLETED))
    # By key, since a plain exclusion would also drop the jobs that lack the attribute.
    return jobs.exclude(pk__in=jobs.filter(_UNWANTED).values("pk"))


def _requeue(job_ids: list[int], message: str, now: datetime, details: dict[str, object]) -> None:
    jobs = Job.objects.filter(pk__in=job_ids)
    unexited = {"exit_code": None, "exit_signal": None, "completions": F("completions") - 1}
    jobs.filter(status=Job.Status.COMPLETED).update(**unexited)
    jobs_move(jobs, Job.Status.IDLE, JobEvent.Kind.REQUEUED, message, now, details, not_before=None)
    for submission in Submission.objects.filter(pk__in=jobs.values("submission"), watch=None):
        batch_watch_again(submission)
