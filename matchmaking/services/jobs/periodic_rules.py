"""Applying the periodic hold, release, remove and vacate rules of jobs and of the pool."""

import time
from collections import defaultdict
from datetime import timedelta

from django.utils import timezone

from matchmaking.engine.jobs.policy import PERIODIC, Fate, Verdict, periodic_verdict
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import Job, Pool, Run
from matchmaking.models.ads import job_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.bulk import batches
from matchmaking.services.jobs.status import verdict_apply
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.runs.lifecycle import jobs_leave_slots

# However long the queue, the rules take at most this share of a worker's time.
TIME_SHARE = 0.1
# The CPU time that one user's jobs may take in a round, and how much more for each job.
OWNER_SECONDS = 3.0
JOB_SECONDS = 0.002
TOO_COSTLY = Verdict(
    Fate.HOLD, "Its periodic rules take too long to evaluate; simplify them.", HoldCode.JOB_POLICY
)


def periodic_rules_run(*, pool_id: int) -> None:
    """Rules are read outside the lock; a job that changed meanwhile waits for the next round."""
    pool, now, started = Pool.objects.get(pk=pool_id), timezone.now(), time.monotonic()
    settings = scopes_of(pool).settings
    due_at = now + timedelta(seconds=settings.periodic_seconds)
    if not Pool.objects.filter(pk=pool_id, rules_due_at__lte=now).update(rules_due_at=due_at):
        return
    queued = Job.objects.filter(pool=pool).queued()
    if not any(settings.job_rules[name] for name in PERIODIC):
        queued = queued.filter(submission__has_periodic_rules=True)
    jobs = list(queued.prefetch_related("submission"))
    verdicts: defaultdict[Verdict, list[Job]] = defaultdict(list)
    running = {run.job_id: run for run in Run.objects.live().filter(pool=pool)}
    allowances = defaultdict[str, float](lambda: OWNER_SECONDS)
    for job, ad in zip(jobs, job_ads(jobs), strict=True):
        owner, before = job.submission.owner, time.thread_time()
        if allowances[owner] < 0:
            continue
        if (run := running.get(job.pk)) and run.started_at:
            # As in HTCondor, the rules count the present run too.
            ad["RemoteWallClockTime"] = job.wall_seconds + (now - run.started_at).total_seconds()
            ad["RemoteUserCpu"] = job.cpu_seconds + run.cpu_seconds
        verdict = periodic_verdict(ad, settings.job_rules, now.timestamp())
        allowances[owner] += JOB_SECONDS - (time.thread_time() - before)
        if verdict := verdict or (
            TOO_COSTLY if allowances[owner] < 0 and job.status != Job.Status.HELD else None
        ):
            verdicts[verdict].append(job)
    for verdict, judged in verdicts.items():
        for batch in batches(judged):
            _apply(pool_id, verdict, batch)
    rest_until = now + timedelta(seconds=(time.monotonic() - started) / TIME_SHARE)
    Pool.objects.filter(pk=pool_id, rules_due_at__lt=rest_until).update(rules_due_at=rest_until)


def _apply(pool_id: int, verdict: Verdict, judged: list[Job]) -> None:
    with pool_locked(pool_id) as pool:
        now = timezone.now()
        seen = {job.pk: job.version for job in judged}
        versions = Job.objects.filter(pk__in=seen).values_list("pk", "version")
        jobs = Job.objects.filter(pk__in=[pk for pk, version in versions if version == seen[pk]])
        if verdict.fate is Fate.RELEASE:
            cycle_request(pool)
        else:
            jobs_leave_slots(pool, jobs, verdict.sentence, now)
        verdict_apply(jobs, verdict, now)
