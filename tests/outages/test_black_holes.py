import hashlib
from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.formats.event_log import EventLog
from matchmaking.formats.job_records import Event
from matchmaking.models import Job, Machine, Run, Upload
from matchmaking.models.mail import Mail
from matchmaking.services.accounts.users import user_deactivate
from matchmaking.services.attention import concerns_of
from matchmaking.services.machines.draining import machine_resume
from matchmaking.services.mail.batches import batches_mail
from matchmaking.services.submit.uploads import upload_store, uploads_collect
from matchmaking.services.upkeep import pool_tick
from tests.support.pool import Node, cycle, job, submit

WELL = {"exit_code": 0}
BADLY = {"exit_code": 1}


@pytest.fixture
def good(pool):
    return Node(pool, "good", slots=1)


@pytest.fixture
def hole(pool):
    return Node(pool, "hole", slots=1)


def work(node, how, times=1, seconds=0):
    for _ in range(times):
        cycle()
        node.report()
        for name in list(node.runs):
            node.runs[name].wall_seconds = seconds
            node.end(name, **how)


def resting():
    return [
        each.name for each in Machine.objects.failing().filter(resting_until__gt=timezone.now())
    ]


def ends():
    return set(Job.objects.values_list("status", "exit_code", "completions"))


def work_off(*pairs):
    """Each machine ends whatever it is given in its own way, until nothing is left to run."""
    for _ in range(40):
        for node, how in pairs:
            work(node, how)
        pool_tick(pool_id=node.machine.pool_id)
        if not Job.objects.queued().exclude(status=Job.Status.HELD):
            return
    pytest.fail("The jobs run again and again.")


def rest_seconds():
    return round((Machine.objects.get(name="hole").resting_until - timezone.now()).seconds, -1)


def wake():
    Machine.objects.exclude(resting_until=None).update(resting_until=timezone.now())


@pytest.mark.parametrize(
    "how",
    [
        {"exit_code": 127},
        {"exit_signal": 9},
        {"kind": "failed", "hold_code": 6, "message": "No interpreter."},
        {"kind": "failed", "hold_code": 23, "message": "No account."},
        {"kind": "failed", "message": "Cannot fork."},
        {"kind": "lost", "message": "The job's supervisor was killed."},
    ],
)
def test_a_black_hole_rests_and_costs_no_job(admin, ann, pool, good, hole, how):
    submit(ann, count=9)
    for _ in range(6):
        Job.objects.update(not_before=None)
        work(hole, how)
    work(good, WELL, 2)
    work(hole, how)  # A job may have been on its way there.
    assert resting() == ["hole"]
    (concern,) = concerns_of(pool, admin)
    assert (concern.kind, concern.machines) == ("failing_machines", ["hole"])
    Job.objects.update(not_before=None)
    work(good, WELL, 7)
    assert set(Job.objects.values_list("status", "exit_code", "completions")) == {(4, 0, 1)}


def test_it_backs_off_and_comes_back_by_itself_or_on_resume(admin, ann, pool, good, hole):
    submit(ann, count=20)
    work(good, WELL, 2)
    work(hole, BADLY, 5)
    assert rest_seconds() == 60
    wake()
    work(hole, BADLY)
    assert rest_seconds() == 120
    wake()
    work(hole, WELL)
    assert not Machine.objects.failing()
    work(hole, BADLY, 5)
    machine_resume(actor=admin, machine=hole.machine)
    assert (resting(), cycle().matches) == ([], 1)


def test_jobs_that_are_still_running_elsewhere_tell_against_it(ann, pool, hole):
    busy = Node(pool, "busy", slots=2)
    submit(ann, count=9)
    work(hole, BADLY, 7)
    busy.report()
    assert resting() == []
    Run.objects.live().update(started_at=timezone.now() - timedelta(seconds=11))
    pool_tick(pool_id=pool.pk)
    assert (resting(), Job.objects.filter(status=Job.Status.IDLE).count()) == (["hole"], 7)


def test_a_broken_batch_rests_no_machine_and_runs_once(ann, pool, good, hole):
    submit(ann, count=14)
    for _ in range(7):
        work(good, BADLY)
        work(hole, BADLY)
    pool_tick(pool_id=pool.pk)
    assert (resting(), Run.objects.count()) == ([], 14)
    assert set(Job.objects.values_list("status", "exit_code")) == {(4, 1)}


def test_a_batch_that_often_fails_everywhere_rests_no_machine(ann, good, hole):
    submit(ann, count=14)
    for how in (WELL, BADLY, WELL, WELL):
        work(good, how)
    work(hole, BADLY, 7)
    assert resting() == []


def test_a_machine_is_cleared_when_its_job_fails_elsewhere_too(ann, good, hole):
    submit(ann, count=20)
    work(good, WELL, 2)
    work(hole, BADLY, 5)
    work(good, WELL)
    assert resting() == ["hole"]
    work(good, BADLY)
    assert resting() == []
    work(hole, BADLY, 6)
    assert resting() == []


def test_jobs_that_fail_only_after_hours_are_not_lost(ann, good, hole):
    submit(ann, count=12)
    work(hole, BADLY, 4, seconds=7200)
    work(good, WELL, 2, seconds=9000)
    work(hole, BADLY, seconds=7200)
    assert resting() == ["hole"]
    work_off((good, WELL))
    assert ends() == {(4, 0, 1)}


def test_a_job_elsewhere_that_is_younger_than_the_failures_proves_nothing(ann, pool, hole):
    busy = Node(pool, "busy", slots=2)
    submit(ann, count=9)
    work(hole, BADLY, 6, seconds=600)
    busy.report()
    Run.objects.live().update(started_at=timezone.now() - timedelta(seconds=700))
    pool_tick(pool_id=pool.pk)
    assert resting() == []


def test_one_failure_is_tried_elsewhere_before_anyone_sees_its_batch_end(ann, good, hole):
    submit(ann, count=2)
    work(hole, BADLY)
    work(good, WELL)
    assert (Job.objects.queued().count(), resting()) == (1, [])
    work_off((hole, BADLY), (good, WELL))
    assert ends() == {(4, 0, 1)}


def test_a_job_that_fails_by_itself_runs_twice_at_most_and_rests_nothing(ann, good, hole):
    submit(ann, count=2)
    work(hole, BADLY)
    work(good, WELL)
    work_off((hole, BADLY), (good, BADLY))
    assert (Run.objects.count(), ends()) == (3, {(4, 0, 1), (4, 1, 1)})
    assert not Machine.objects.failing()


def test_the_log_and_the_mail_say_why_a_job_ran_twice(settings, ann, pool, good, hole):
    settings.EMAIL_HOST, ann.email = "127.0.0.1", "ann@lab.test"
    ann.save()
    submit(ann, "notification = complete", count=2)
    work(hole, BADLY)
    work_off((good, WELL))
    batches_mail(pool=pool)
    why = "Queued to try another machine, in case hole is at fault."
    assert f"1  {why}" in Mail.objects.get().body
    log, events = EventLog(1), Job.objects.get(starts=2).events.values()
    entries = [it for each in events for it in log.entries(Event(proc_id=0, **each))]
    assert [each[:3] for each in entries] == ["001", "005", "008", "001", "005"]
    assert why in entries[2]


@pytest.mark.parametrize(
    ("retries", "starts"),
    [("0", [1, 1, 1]), ("$(Process) % 2", [1, 2, 1]), ("1 - $(Process) % 2", [2, 1, 2])],
)
def test_a_job_that_allows_no_retry_is_not_run_again(ann, pool, hole, retries, starts):
    batch = submit(ann, f"max_retries = {retries}", "on_exit_remove = true", count=7)
    work(hole, BADLY, 5)
    hole.report(leaving=True)
    work_off((Node(pool, "good", slots=1), WELL))
    assert Run.objects.filter(showing=Run.Showing.MACHINE_BLAMED).count() == 5
    assert [each.starts for each in batch.jobs.all()[:3]] == starts


def test_nothing_runs_again_for_a_user_who_has_been_locked_out(admin, ann, pool, hole):
    submit(ann, count=6)
    work_off((hole, BADLY))
    user_deactivate(actor=admin, user=ann)
    work_off((Node(pool, "good", slots=1), WELL), (hole, BADLY))
    assert (Run.objects.count(), ends()) == (6, {(4, 1, 1)})


def test_a_failure_stands_once_its_machine_has_run_a_job_well(ann, good, hole):
    submit(ann, count=4)
    work(hole, BADLY)
    work_off((hole, WELL), (good, WELL))
    assert (Run.objects.count(), ends()) == (4, {(4, 0, 1), (4, 1, 1)})


def test_a_jobs_own_code_of_success_is_no_failure(ann, hole):
    submit(ann, "success_exit_code = 1")
    work(hole, BADLY)
    assert Run.objects.get().showing == Run.Showing.GOOD


def test_a_batch_that_it_ate_whole_runs_again_and_is_mailed_again(settings, ann, pool, hole):
    settings.EMAIL_HOST, ann.email = "127.0.0.1", "ann@lab.test"
    ann.save()
    batch = submit(ann, "notification = complete", count=8)
    upload = upload_store(
        user=ann, chunks=[b"in"], sha256=hashlib.sha256(b"in").hexdigest(), size=2
    )
    batch.uploads.add(upload)
    work_off((hole, BADLY))  # It is the only machine, so nothing can be known.
    batches_mail(pool=pool)
    Upload.objects.update(kept_until=timezone.now())
    uploads_collect(Upload.objects.all())
    assert (Run.objects.count(), Upload.objects.count()) == (8, 1)

    work_off((Node(pool, "good", slots=1), WELL), (hole, BADLY))
    batches_mail(pool=pool)
    assert (resting(), ends()) == (["hole"], {(4, 0, 1)})
    first, second = Mail.objects.order_by("pk").values_list("subject", flat=True)
    assert (first.endswith("has ended, 8 failed"), second.endswith("has ended")) == (True, True)
    uploads_collect(Upload.objects.all())
    assert not Upload.objects.exists()


@pytest.mark.parametrize("elsewhere", [WELL, BADLY])
def test_five_single_jobs_are_judged_by_a_trial(admin, ann, bob, pool, hole, elsewhere):
    for user in (ann, bob, admin, ann, bob):
        submit(user)
        work(hole, BADLY)
    work_off((hole, BADLY), (Node(pool, "good", slots=1), elsewhere))
    if elsewhere == WELL:
        assert (resting(), ends()) == (["hole"], {(4, 0, 1)})
    else:
        assert (resting(), Run.objects.count()) == ([], 6)


def test_a_broken_batch_that_fits_one_machine_costs_one_more_run(ann, pool, good, hole):
    submit(ann, 'requirements = Machine == "hole"', count=7)
    work(hole, BADLY, 7)
    wake()
    work_off((hole, BADLY), (good, WELL))
    assert (resting(), Run.objects.count()) == ([], 8)


def test_a_longer_streak_tells_against_it_though_the_batch_often_fails(ann, good, hole):
    submit(ann, count=20)
    for how in (WELL, BADLY, WELL, WELL):
        work(good, how)
    work(hole, BADLY, 9)
    assert resting() == ["hole"]


def test_a_job_that_meets_a_full_disk_wherever_it_runs_is_held_in_the_end(ann, hole):
    submit(ann)
    for _ in range(10):
        wake()
        Job.objects.update(not_before=None)
        work(hole, {"kind": "failed", "disk_was_full": True})
    assert (job("1.0").hold_code, job("1.0").hold_subcode, Run.objects.count()) == (34, 104, 10)


def test_a_job_that_fills_every_disk_is_held_and_no_machine_blamed(ann, hole):
    submit(ann, "request_disk = 1MB")
    for _ in range(3):
        cycle()
        hole.report()
        hole.runs["1.0"].disk_kb = hole.hardware.disk_kb
        hole.end("1.0", "failed", disk_was_full=True)
    assert (job("1.0").hold_code, job("1.0").hold_subcode, resting()) == (34, 104, [])
