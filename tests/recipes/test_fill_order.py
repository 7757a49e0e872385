"""Width-first and depth-first filling, and slots that are free for some jobs only."""

import pytest

from matchmaking.classad import ClassAd, parse
from matchmaking.engine.start_conditions import condition_on_jobs
from matchmaking.models import Run
from matchmaking.services.policy.recipes import recipe_apply
from tests.pages.reading import MAIN, as_user, words
from tests.support.pool import Node, cycle, job, set_policy, submit

UNEVEN = {
    "SLOT_TYPE_1": "cpus=3, ram=75%",
    "NUM_SLOTS_TYPE_1": "1",
    "SLOT_TYPE_2": "cpus=1, ram=25%",
    "NUM_SLOTS_TYPE_2": "1",
}


def fill(admin, pool, order):
    recipe_apply(actor=admin, pool=pool, name="fill-order", options={"order": order})


def places(user, count, at_once):
    for size in [count] if at_once else [1] * count:
        submit(user, count=size)
        cycle()
    return list(Run.objects.order_by("job_id").values_list("slot_name", flat=True))


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("width-first", ["slot1@fast", "slot1@slow", "slot2@fast", "slot2@slow"]),
        ("depth-first", ["slot1@fast", "slot2@fast", "slot1@slow", "slot2@slow"]),
    ],
)
def test_static_slots_of_uneven_size_fill_in_order(admin, ann, pool, order, expected, at_once):
    set_policy(admin, **UNEVEN)
    Node(pool, "slow", kflops=900_000)
    Node(pool, "fast", kflops=5_000_000)
    fill(admin, pool, order)
    assert places(ann, 4, at_once) == expected


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("order", "expected"), [("width-first", "c b a c b a c"), ("depth-first", "c c c b b a a")]
)
def test_partitionable_slots_fill_in_order(admin, ann, pool, order, expected, at_once):
    Node(pool, "a", cpus=8)
    Node(pool, "b", cpus=2, kflops=1000)
    Node(pool, "c", cpus=3, kflops=2000)
    fill(admin, pool, order)
    assert [name[-1] for name in places(ann, 7, at_once)] == expected.split()


def test_depth_first_finishes_one_of_two_equal_machines(admin, ann, pool):
    Node(pool, "a", slots=2)
    Node(pool, "b", slots=2)
    fill(admin, pool, "depth-first")
    assert places(ann, 3, at_once=False) == ["slot1@a", "slot2@a", "slot1@b"]


@pytest.mark.parametrize("order", ["width-first", "depth-first"])
def test_an_idle_slot_is_taken_before_anyone_is_evicted(admin, ann, bob, pool, order):
    Node(pool, "fast", slots=1, kflops=2000)
    Node(pool, "slow", slots=1, kflops=1000)
    set_policy(admin, "fast", RANK='TARGET.Owner == "bob"')
    fill(admin, pool, order)
    places(ann, 1, at_once=True)
    assert places(bob, 1, at_once=True) == ["slot1@fast", "slot1@slow"]


def test_a_slot_in_owner_state_is_matched_and_says_for_whom(admin, ann, pool, node):
    start = 'SlotID == 1 || (Memory > 1 && TARGET.CustomOwner =?= "ann")'
    set_policy(admin, START=start, IS_OWNER="START =?= false")
    node.report()
    assert pool.slots.get(number=2).state == "Owner"
    for url in (f"{MAIN}/slots/", f"{MAIN}/machines/node1/"):
        text = words(as_user(ann).get(url))
        assert text.count("free, only for jobs where") == 1
        assert 'free, only for jobs where TARGET.CustomOwner =?= "ann"' in text
    submit(ann, count=2)
    submit(ann, '+CustomOwner = "ann"')
    cycle()
    assert [job(name).slot_name for name in ("1.1", "2.0")] == ["", "slot2@node1"]
    assert "free, only" not in words(as_user(ann).get(f"{MAIN}/slots/"))


@pytest.mark.parametrize(
    ("start", "left"),
    [
        ("Cpus > 1", None),
        ("Cpus > 9 && TARGET.A", None),
        ("TARGET.A || Cpus > 1", None),
        ("TARGET.A && MY.Absent", None),
        ("CurrentTime > 0 && A <= Cpus - 1", "A <= 3"),
        ("Cpus > 1 && (TARGET.A || TARGET.B) && Inner", "(TARGET.A || TARGET.B) && TARGET.C > 4"),
        ("ifThenElse(Cpus > 1, member(Cpus, TARGET.L), TARGET.B)", "member(4, TARGET.L)"),
        ("Cpus > 9 ? TARGET.A : !(TARGET.B + Cpus > 2)", "!(TARGET.B + 4 > 2)"),
        ("Circle", "Circle || TARGET.A"),
    ],
)
def test_what_is_left_of_start_once_the_slot_is_filled_in(start, left):
    inner = {"Inner": parse("TARGET.C > Cpus"), "Circle": parse("Circle || TARGET.A")}
    found = condition_on_jobs(ClassAd({"Start": parse(start), "Cpus": 4, **inner}), now=1)
    assert (found and str(found)) == left
