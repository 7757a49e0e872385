import re
from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Job, Pool, Run
from matchmaking.services.jobs import periodic_rules
from matchmaking.services.jobs.actions import job_hold
from matchmaking.services.jobs.periodic_rules import periodic_rules_run
from tests.support.pool import act, cycle, job, set_policy, submit


def apply_rules():
    Pool.objects.update(rules_due_at=timezone.now())
    periodic_rules_run(pool_id=Pool.objects.get().pk)


def run_once(node, **result):
    cycle()
    node.report()
    node.end("1.0", **result)
    return job("1.0")


def test_periodic_hold_stops_a_running_job_with_its_own_reason(ann, node):
    lines = [
        "periodic_hold = MemoryUsage > 100",
        'periodic_hold_reason = strcat("at ", MemoryUsage)',
    ]
    submit(ann, *lines, "periodic_hold_subcode = 7")
    cycle()
    node.report()
    apply_rules()
    assert job("1.0").status == Job.Status.RUNNING
    node.runs["1.0"].memory_mb = 200
    node.report()
    apply_rules()
    node.report()
    held = job("1.0")
    assert (held.reason, held.hold_code, held.hold_subcode) == ("at 200", 3, 7)
    assert node.wants == {"1.0": "vacate"}


def test_periodic_release_leaves_a_persons_hold_alone(ann, pool):
    submit(ann, "periodic_hold = NumHolds == 0", "periodic_release = true", count=2)
    act(job_hold, ann, "1.1")
    apply_rules()
    assert job("1.0").status == Job.Status.HELD
    apply_rules()
    assert (job("1.0").status, job("1.1").status) == (Job.Status.IDLE, Job.Status.HELD)


def test_periodic_remove_quotes_its_rule(ann, pool):
    submit(ann, "periodic_remove = ProcId == 1", count=2)
    apply_rules()
    assert [each.reason for each in Job.objects.finished()] == [
        "The job's PeriodicRemove is true: ProcId == 1"
    ]


def test_the_pools_rules_apply_to_every_job_and_can_be_named(admin, ann, pool):
    submit(ann, count=3)
    set_policy(
        admin,
        SYSTEM_PERIODIC_REMOVE="ProcId == 0",
        SYSTEM_PERIODIC_HOLD_NAMES="odd",
        SYSTEM_PERIODIC_HOLD_odd="ProcId % 2 == 1",
        SYSTEM_PERIODIC_HOLD_odd_REASON='"Odd."',
    )
    apply_rules()
    assert [each.status for each in Job.objects.all()] == [3, 5, 1]
    assert (job("1.1").reason, job("1.1").hold_code) == ("Odd.", 26)


def test_rules_wait_for_their_interval(ann, pool):
    apply_rules()
    submit(ann, "periodic_remove = true")
    periodic_rules_run(pool_id=pool.pk)
    assert job("1.0").status == Job.Status.IDLE


def test_a_failing_job_is_retried_as_often_as_it_asks(ann, node):
    submit(ann, "max_retries = 2")
    assert [run_once(node, exit_code=1).status for _ in range(3)] == [1, 1, 4]
    assert job("1.0").starts == 3


@pytest.mark.parametrize(
    ("lines", "exit_code", "status"),
    [
        (["max_retries = 5"], 0, Job.Status.COMPLETED),
        (["max_retries = 5", "retry_until = 9"], 9, Job.Status.COMPLETED),
        (["on_exit_remove = ExitCode == 0"], 1, Job.Status.IDLE),
        (["on_exit_remove = NoSuchAttribute"], 1, Job.Status.COMPLETED),
        (["on_exit_hold = ExitCode != 0"], 1, Job.Status.HELD),
        (["on_exit_hold = ExitCode != 0"], 0, Job.Status.COMPLETED),
    ],
)
def test_on_exit_rules(ann, node, lines, exit_code, status):
    submit(ann, *lines)
    assert run_once(node, exit_code=exit_code).status == status


def test_the_pools_on_exit_rule(admin, ann, node):
    set_policy(admin, SYSTEM_ON_EXIT_HOLD="ExitBySignal")
    submit(ann)
    assert run_once(node, exit_signal=9).hold_code == 26


@pytest.mark.parametrize(
    "rule",
    [
        "RemoteWallClockTime > 50",
        "RemoteUserCpu > 50",
        "time() - JobStartDate > 50",
        "time() - JobCurrentStartExecutingDate > 50",
        "JobRunCount + NumShadowStarts == 2",
    ],
)
def test_rules_see_the_present_run(ann, node, rule):
    submit(ann, f"periodic_remove = {rule}")
    cycle()
    node.report()
    earlier = timezone.now() - timedelta(seconds=60)
    Run.objects.update(started_at=earlier, cpu_seconds=60)
    Job.objects.update(started_at=earlier, first_started_at=earlier)
    apply_rules()
    assert job("1.0").status == Job.Status.REMOVED


def test_a_job_that_keeps_coming_straight_back_rests_ever_longer(ann, node):
    submit(ann, "on_exit_remove = false")
    rests = []
    for _ in range(10):
        Job.objects.update(not_before=None)
        rests += re.findall(r"rests for (\d+)", run_once(node).reason)
    assert rests == ["2", "4", "8", "16", "32", "64", "128"]
    assert cycle().matches == 0


def test_costly_rules_hold_their_job_and_spare_other_users(ann, bob, pool, monkeypatch):
    monkeypatch.setattr(periodic_rules, "OWNER_SECONDS", 0.02)
    doubling = ";".join(f"a{n}=a{n + 1}+a{n + 1}" for n in range(30))
    submit(ann, f"periodic_remove = [{doubling};a30=ProcId].a0 < 0", count=3)
    submit(bob, "periodic_remove = true")
    apply_rules()
    assert [each.status for each in Job.objects.all()] == [5, 1, 1, 3]
