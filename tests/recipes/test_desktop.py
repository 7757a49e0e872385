"""Lending an office machine while its owner is away."""

from datetime import timedelta

import pytest
from django.db.models import F

from matchmaking.formats.protocol import Readings
from matchmaking.models import Job, Slot
from matchmaking.services.errors import ConflictError
from matchmaking.services.policy.recipes import recipe_apply
from tests.support.pool import Node, cycle, job, set_policy, submit


def desk(admin, pool, can_suspend=True, **options):
    node = Node(pool, "desk", can_suspend=can_suspend)
    set_policy(admin, MAXJOBRETIREMENTTIME="86400")
    recipe_apply(actor=admin, pool=pool, name="desktop", options=options, machine="desk")
    return node


def wants(node, idle, load=0.0):
    node.readings = Readings(keyboard_idle=idle, load_avg=load)
    node.report()
    cycle()
    node.report()
    return node.wants.get("1.0")


def test_a_job_starts_only_once_the_owner_and_their_programs_are_gone(admin, ann, pool):
    node = desk(admin, pool)
    submit(ann)
    assert wants(node, idle=800) is None
    assert wants(node, idle=1000, load=1.0) is None
    assert pool.slots.get().state == "Owner"
    assert wants(node, idle=1000) == "run"


def test_other_machines_are_not_touched(admin, ann, pool):
    desk(admin, pool)
    server = Node(pool, "server")
    submit(ann)
    assert wants(server, idle=0) == "run"


def test_a_job_is_suspended_continued_and_at_last_evicted(admin, ann, pool):
    node = desk(admin, pool)
    submit(ann)
    seen = [wants(node, idle) for idle in (1000, 2, 200, 400, 2)]
    assert seen == ["run", "suspend", "suspend", "run", "suspend"]
    Slot.objects.update(activity_since=F("activity_since") - timedelta(minutes=11))
    assert wants(node, idle=2) == "vacate"
    node.end("1.0", "stopped")
    assert job("1.0").status == Job.Status.IDLE


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"on_return": "evict"}, "vacate"),
        ({"on_return": "finish"}, "run"),
        ({"can_suspend": False}, "vacate"),
    ],
)
def test_what_happens_when_the_owner_is_back(admin, ann, pool, options, expected):
    node = desk(admin, pool, **options)
    submit(ann)
    assert [wants(node, idle) for idle in (1000, 2)] == ["run", expected]


def test_a_machine_may_differ_from_the_pool_in_numbers_but_not_in_kind(admin, ann, pool):
    recipe_apply(actor=admin, pool=pool, name="desktop")
    node = desk(admin, pool, idle_minutes=2)
    submit(ann)
    assert wants(node, idle=130) == "run"
    options = {"on_return": "finish"}
    for machine, other in ((None, "desk"), ("desk", "the pool")):
        with pytest.raises(ConflictError, match=f"On {other} "):
            recipe_apply(actor=admin, pool=pool, name="desktop", options=options, machine=machine)
