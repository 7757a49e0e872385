"""Priority and tiers instead of fair share."""

from collections import Counter

import pytest

from matchmaking.models import Preemption, Run, User
from matchmaking.services.accounting.submitters import submitter_update
from matchmaking.services.errors import ConflictError, InvalidError
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.jobs.names import jobs_named
from matchmaking.services.policy.recipes import recipe_apply
from tests.support.pool import Node, cycle, job, set_policy, submit


def prioritise(admin, pool, **options):
    recipe_apply(actor=admin, pool=pool, name="priority", options=options, confirmed=True)


def running():
    """How many jobs of each submission have a slot after a cycle."""
    cycle()
    return Counter(Run.objects.live().values_list("job__submission__cluster_id", flat=True))


def start_order(node):
    """Each job's submission, in the order that the jobs start."""
    while cycle() and node.report() and node.runs:
        node.end(next(iter(node.runs)))
    return [int(name.partition(".")[0]) for name in node.launches]


def test_with_the_rank_as_typed_every_high_job_starts_first(admin, ann, node):
    set_policy(admin, RANK="TARGET.JobPrio * 10")
    submit(ann, "priority = -10", count=3)
    submit(ann, "priority = 10", count=3)
    assert start_order(node) == [2, 2, 2, 1, 1, 1]


@pytest.mark.parametrize("as_typed", [True, False])
def test_low_jobs_that_came_first_are_all_preempted_in_one_cycle(admin, ann, pool, node, as_typed):
    if as_typed:
        set_policy(admin, RANK="TARGET.JobPrio * 10")
    else:
        prioritise(admin, pool)
    submit(ann, "priority = -10", count=3)
    cycle()
    node.report()
    submit(ann, "priority = 10", count=3)
    cycle()
    node.report()
    assert node.wants == {"1.0": "vacate", "1.1": "vacate"}
    assert {each.job.label for each in Preemption.objects.all()} == {"2.0", "2.1"}


def test_another_users_high_jobs_preempt_on_a_partitionable_slot_too(admin, ann, bob, pool):
    node = Node(pool)
    prioritise(admin, pool)
    submit(ann, "priority = -10", count=6)
    cycle()
    node.report()
    submit(bob, "priority = 10", count=6)
    cycle()
    node.report()
    for name in list(node.runs):
        node.end(name, "stopped")
    assert running() == {2: 4}


@pytest.mark.parametrize("level", ["JobPrio", "TARGET.JobPrio"])
def test_strict_priority_holds_across_users(admin, ann, bob, node, level):
    set_policy(admin, NEGOTIATOR_STRICT_PRIORITY=level)
    submit(ann, "priority = -10", count=2)
    submit(bob, "priority = 10", count=3)
    submit(ann, count=1)
    assert start_order(node) == [2, 2, 2, 3, 1, 1]


def test_tiers_work_the_same_way_and_none_is_lowest(admin, ann, bob, pool, node):
    prioritise(admin, pool, by="tier")
    submit(ann, "priority = 99", count=2)
    submit(bob, '+TIER = "low"', count=2)
    submit(ann, '+TIER = "HIGH"', count=2)
    submit(ann, "+TIER = 7")
    assert start_order(node) == [3, 3, 2, 2, 1, 1, 4]


def test_fair_share_divides_what_higher_levels_leave(admin, ann, bob, pool):
    Node(pool, slots=12)
    prioritise(admin, pool)
    submit(ann, count=9)
    submit(bob, count=9)
    submit(User.objects.create_user("cy"), "priority = 5", count=8)
    assert running() == running() == {1: 2, 2: 2, 3: 8}
    assert job("1.8").wait.cause == "busy"


def test_ceilings_quotas_and_limits_bind_the_highest_level(admin, ann, bob, pool):
    Node(pool, slots=10)
    set_policy(admin, GROUP_NAMES="bio", GROUP_USERS_bio="*", GROUP_QUOTA_bio="3", DB_LIMIT="1")
    submitter_update(actor=admin, pool=pool, name="ann", changes={"ceiling": 2})
    prioritise(admin, pool)
    submit(ann, "priority = 9", count=9)
    submit(bob, "priority = 8", "accounting_group = bio", count=9)
    submit(bob, "priority = 7", "concurrency_limits = db", count=9)
    submit(bob, count=9)
    assert running() == running() == {1: 2, 2: 3, 3: 1, 4: 4}


@pytest.mark.parametrize("caps", ["user ann = 0", "group bio = 0", "everyone = 0\nuser bob = 5"])
def test_a_cap_survives_custom_attributes_and_later_edits(admin, ann, bob, pool, node, caps):
    set_policy(admin, GROUP_NAMES="bio", GROUP_USERS_bio="ann")
    prioritise(admin, pool, caps=caps)
    submit(ann, "+JobPrio = 50", count=2)
    submit(bob, "priority = 1", count=2)
    edits = ["JobPrio=1000", "RECIPE_PRIORITY_CAP=1000"]
    assert jobs_edit(actor=ann, pool=pool, assignments=edits, jobs=jobs_named(pool, ["1.1"])) == 1
    assert running() == running() == {2: 2}
    assert not Preemption.objects.exists()


def test_a_tier_that_changes_with_the_slot_is_capped_too(admin, ann, bob, pool, node):
    prioritise(admin, pool, by="tier", caps="user ann = low")
    submit(ann, '+TIER = ifThenElse(TARGET.SlotID > 0, "HIGH", "LOW")', count=2)
    submit(ann, '+TIER = "HIGH"', count=2)
    submit(bob, '+TIER = "MEDIUM"', count=2)
    assert running() == running() == {3: 2}
    assert not Preemption.objects.exists()


def test_retirement_time_stops_the_churn(admin, ann, bob, pool, node):
    prioritise(admin, pool, retirement_seconds=3600)
    submit(ann, count=3)
    cycle()
    node.report()
    submit(bob, "priority = 10")
    cycle()
    node.report()
    assert node.wants == {"1.0": "run", "1.1": "run"}
    node.end("1.0")
    assert running() == {1: 1, 2: 1}


@pytest.mark.parametrize(
    ("settings", "options", "error", "named"),
    [
        ({}, {"caps": "ann 5"}, InvalidError, "ann 5"),
        ({}, {"caps": "user ann = HIGH"}, InvalidError, "whole number"),
        ({}, {"by": "tier", "caps": "user ann = TOP"}, InvalidError, "TOP"),
        ({}, {"tiers": 'A", B'}, InvalidError, "tier's name"),
        ({}, {"caps": "group bio = 1"}, ConflictError, "GROUP_NAMES"),
        ({"RANK": "JobPrio"}, {"caps": "everyone = 1"}, ConflictError, "RANK reads JobPrio"),
        ({"NEGOTIATOR_CONSIDER_PREEMPTION": "false"}, {}, ConflictError, "CONSIDER_PREEMPTION"),
    ],
)
def test_what_cannot_work_is_named(admin, pool, settings, options, error, named):
    set_policy(admin, **settings)
    with pytest.raises(error, match=named):
        prioritise(admin, pool, **options)
