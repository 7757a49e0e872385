"""Forgetting old jobs."""

from datetime import timedelta

from django.utils import timezone

from matchmaking.models import Job, Run, Submission, User
from matchmaking.services.accounting.usage_totals import charges_close
from matchmaking.services.jobs import history as job_history
from matchmaking.services.jobs.actions import job_hold, job_remove
from matchmaking.services.jobs.history import history_expire
from matchmaking.services.runs.outputs import stream_store
from tests.support.pool import act, cycle, job, set_policy, submit


def test_only_wholly_ended_and_charged_batches_are_forgotten(admin, ann, pool, node, monkeypatch):
    monkeypatch.setattr(job_history, "AT_A_TIME", 2)
    submit(ann)
    submit(ann)
    cycle()
    node.report()
    run = job("1.0").runs.last()
    stream_store(run=run, stream="stdout", chunks=[b"abc"], offset=0, length=3)
    node.end("1.0")
    for _ in range(3):
        submit(ann, count=3)
    act(job_hold, ann, "3.0")
    act(job_remove, ann, "2", "3.1", "3.2", "4", "5")
    cycle()
    long_ago = timezone.now() - timedelta(days=8)
    Submission.objects.update(created_at=long_ago)
    Job.objects.exclude(pk=job("4.2").pk).update(status_since=long_ago)
    pool.refresh_from_db()
    charges_close(pool=pool)

    history_expire(pool=pool)
    assert Job.objects.count() == 11
    set_policy(admin, HISTORY_RETENTION_DAYS="7")
    pool.refresh_from_db()
    history_expire(pool=pool)
    # 2 is still leaving its slot, 3 has a held job, and 4 a recent one.
    assert [each.cluster_id for each in Submission.objects.all()] == [4, 3, 2]
    assert (Job.objects.count(), Run.objects.count()) == (7, 1)
    assert not run.stream_path("stdout").exists()
    assert User.objects.get(pk=ann.pk).stored_bytes == 0
    assert submit(ann).cluster_id == 6
