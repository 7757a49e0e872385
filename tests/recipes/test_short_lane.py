"""A lane for short jobs, and the other ways to let someone go first."""

from datetime import timedelta

import pytest
from django.db.models import F

from matchmaking.models import Job, Preemption, Run, Slot
from matchmaking.services.errors import ForbiddenError, InvalidError, NotFoundError
from matchmaking.services.jobs.actions import job_hold, job_release
from matchmaking.services.jobs.holds import others_hold, others_release
from matchmaking.services.policy.recipes import recipe_apply
from tests.support.pool import Node, act, cycle, job, set_policy, submit

SHORT = "+ExpectedRuntime = 300"


@pytest.fixture(params=["static", "partitionable"])
def four(request, pool):
    return Node(pool, slots=4) if request.param == "static" else Node(pool, cpus=4)


def apply(admin, pool, name="short-lane", **options):
    recipe_apply(actor=admin, pool=pool, name=name, options=options)


def started(node):
    cycle()
    node.report()
    return sorted(node.runs)


def run_for(node, seconds):
    Slot.objects.update(activity_since=F("activity_since") - timedelta(seconds=seconds))
    node.report()


def held():
    return [each.label for each in Job.objects.filter(status=Job.Status.HELD)]


def test_the_start_from_the_mailing_list_works_as_typed(admin, ann, bob, pool):
    node = Node(pool, slots=4)
    set_policy(admin, START='(VirtualMachineID != 4) || (TARGET.Magic =?= "magick")')
    submit(ann, count=5)
    assert started(node) == ["1.0", "1.1", "1.2"]
    submit(bob, '+Magic = "magick"')
    assert started(node) == ["1.0", "1.1", "1.2", "2.0"]
    assert job("2.0").slot_name == "slot4@node1"


def test_a_short_job_starts_at_once_and_nobody_is_evicted(admin, ann, bob, pool, four):
    apply(admin, pool)
    submit(ann, count=4)
    for declared in ("601", '"soon"', "undefined"):
        submit(ann, f"+ExpectedRuntime = {declared}")
    assert started(four) == ["1.0", "1.1", "1.2"]
    submit(bob, SHORT)
    assert started(four) == ["1.0", "1.1", "1.2", "5.0"]
    assert set(four.wants.values()) == {"run"}


def test_only_the_job_that_overstays_is_held(admin, ann, bob, pool, four):
    set_policy(admin, MAXJOBRETIREMENTTIME="86400", WANT_SUSPEND="true")
    apply(admin, pool)
    submit(ann, count=3)
    started(four)
    submit(bob, SHORT)
    started(four)
    run_for(four, 590)
    assert held() == []
    run_for(four, 20)
    assert held() == ["2.0"]
    assert "over 600 seconds in the lane for short jobs" in job("2.0").wait.sentence
    assert four.wants == {"1.0": "run", "1.1": "run", "1.2": "run", "2.0": "vacate"}


def test_a_short_job_outside_the_lane_may_overrun(admin, ann, pool):
    node = Node(pool, slots=4)
    apply(admin, pool)
    submit(ann, SHORT, count=4)
    started(node)
    run_for(node, 700)
    assert [job(name).slot_name for name in held()] == ["slot4@node1"]


def test_a_job_cannot_leave_the_lanes_rule_by_changing_its_run_time(admin, ann, pool, four):
    apply(admin, pool)
    submit(ann, count=3)
    started(four)
    submit(ann, '+ExpectedRuntime = ifThenElse(TARGET.State == "Unclaimed", 5, 99999)')
    started(four)
    run_for(four, 700)
    assert held() == ["2.0"]


def test_a_long_job_cannot_take_the_lane_by_preemption(admin, ann, bob, pool, four):
    apply(admin, pool)
    apply(admin, pool, "priority")
    submit(ann, count=3)
    started(four)
    submit(ann, SHORT)
    started(four)
    submit(bob, "priority = 5", count=4)
    cycle()
    assert Preemption.objects.count() == 3


def test_a_machine_with_one_slot_has_no_lane(admin, ann, pool):
    Node(pool, "static", slots=1)
    Node(pool, "partitionable", cpus=1)
    apply(admin, pool)
    submit(ann, count=2)
    cycle()
    assert Run.objects.count() == 2


def test_the_lane_can_belong_to_named_users(admin, ann, bob, pool, four):
    apply(admin, pool, users="bob, cy", slots=2)
    submit(ann, SHORT, count=4)
    assert started(four) == ["1.0", "1.1"]
    submit(bob, count=2)
    assert started(four) == ["1.0", "1.1", "2.0", "2.1"]
    run_for(four, 9999)
    assert held() == []


def test_everyone_elses_idle_jobs_are_held_and_exactly_those_released(admin, ann, bob, pool, node):
    submit(ann, count=6)
    started(node)
    act(job_hold, ann, "1.2")
    submit(bob)
    hold = others_hold(actor=admin, pool=pool, username="bob")
    assert (hold.jobs, held()) == (3, ["1.2", "1.3", "1.4", "1.5"])
    node.end("1.0")
    assert started(node) == ["1.1", "2.0"]
    act(job_release, ann, "1.5")
    act(job_hold, ann, "1.5")
    submit(ann)
    others_hold(actor=admin, pool=pool, username="bob")
    assert others_release(actor=admin, pool=pool, number=hold.number) == 2
    assert held() == ["1.2", "1.5", "3.0"]
    with pytest.raises(NotFoundError):
        others_release(actor=admin, pool=pool, number=hold.number)


def test_a_bulk_hold_needs_an_admin_and_a_known_user(admin, ann, pool):
    submit(ann)
    with pytest.raises(ForbiddenError):
        others_hold(actor=ann, pool=pool, username="admin")
    with pytest.raises(InvalidError, match="no user 'anne'"):
        others_hold(actor=admin, pool=pool, username="anne")
    assert held() == []
