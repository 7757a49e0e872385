from datetime import timedelta

import pytest
from django.db.models import F

from matchmaking.engine.fair_share.usage import decayed_priority
from matchmaking.models import Job, Pool, Run, Submitter
from tests.support.pool import Node, cycle, set_policy, submit


def let_pass(seconds):
    """Move the past back, which is the same as moving the clock on."""
    shift = timedelta(seconds=seconds)
    Pool.objects.update(usage_settled_at=F("usage_settled_at") - shift)
    Run.objects.update(matched_at=F("matched_at") - shift, ended_at=F("ended_at") - shift)


def test_priority_follows_condor_userprio_to_the_digit():
    assert decayed_priority(0.522579, 2, 5, 30) == pytest.approx(0.683768, abs=1e-6)
    assert decayed_priority(0.964526, 0, 5, 30) == pytest.approx(0.859295, abs=1e-6)
    assert decayed_priority(0.528959, 0, 5, 30) == 0.5


def test_usage_is_charged_by_weight_and_decays_by_half_life(ann, pool):
    node = Node(pool, cpus=8)
    submit(ann, "request_cpus = 8")
    cycle()
    node.report()
    let_pass(86400)
    cycle()
    account = Submitter.objects.get(name="ann@local")
    assert account.in_use == 8
    assert account.real_priority == pytest.approx((0.5 + 8) / 2, rel=1e-3)
    assert account.accumulated_usage == pytest.approx(8 * 86400, rel=1e-3)

    node.end("1.0")
    let_pass(86400)
    cycle()
    account.refresh_from_db()
    assert account.in_use == 0
    assert account.effective_priority == pytest.approx(1000 * (0.5 + 8) / 4, rel=1e-3)
    assert account.accumulated_usage == pytest.approx(8 * 86400, rel=1e-3)


def test_a_run_that_starts_and_ends_between_cycles_is_charged(ann, node):
    submit(ann)
    cycle()
    node.report()
    let_pass(1000)
    node.end("1.0")
    cycle()
    assert Submitter.objects.get().accumulated_usage == pytest.approx(1000, abs=30)


def test_the_heavier_user_of_the_past_gets_less(admin, ann, bob, pool):
    set_policy(admin, PRIORITY_HALFLIFE="60")
    node = Node(pool, slots=9)
    submit(ann, count=4)
    cycle()
    node.report()
    let_pass(3600)
    cycle()
    for name in list(node.runs):
        node.end(name)
    set_policy(admin, PRIORITY_HALFLIFE=None)
    submit(ann, count=9)
    submit(bob, count=9)
    cycle()
    owners = Job.objects.filter(status=Job.Status.RUNNING).values_list("submission__owner")
    assert sorted(owners) == [("ann",)] + [("bob",)] * 8
