from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Job, Machine, Run
from matchmaking.services.attention import concerns_of
from matchmaking.services.draining import machine_resume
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


def work(node, how, times=1):
    for _ in range(times):
        cycle()
        node.report()
        for name in list(node.runs):
            node.end(name, **how)


def resting():
    return [each.name for each in Machine.objects.filter(resting_until__gt=timezone.now())]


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


def test_single_jobs_of_three_users_tell_against_it(admin, ann, bob, pool, hole):
    for user in (ann, bob, admin, ann, bob):
        submit(user)
        work(hole, {"kind": "failed", "hold_code": 14, "message": "No such folder."})
    assert resting() == []  # It is the only machine, so nothing is known.
    Node(pool, "good")
    pool_tick(pool_id=pool.pk)
    assert (resting(), Job.objects.filter(status=Job.Status.IDLE).count()) == (["hole"], 5)


def test_a_job_that_fills_every_disk_is_held_and_no_machine_blamed(ann, hole):
    submit(ann, "request_disk = 1MB")
    for _ in range(3):
        cycle()
        hole.report()
        hole.runs["1.0"].disk_kb = hole.hardware.disk_kb
        hole.end("1.0", "failed", disk_was_full=True)
    assert (job("1.0").hold_code, job("1.0").hold_subcode, resting()) == (34, 104, [])
