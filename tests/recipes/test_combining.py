"""Recipes beside one another and beside the admin's own settings."""

from datetime import timedelta
from itertools import permutations

import pytest
from django.db.models import F

from matchmaking.engine.recipes import RECIPES
from matchmaking.engine.recipes.editing import overridden, with_recipe, without_recipe
from matchmaking.engine.settings.remarks import remarks
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from matchmaking.services.policy.recipes import recipe_apply, recipe_remove
from tests.support.pool import Node, cycle, job, set_policy, submit

OWN = {"start": '(Owner == "ann)") || (Cpus > 1)', "RANK": "Cpus", "MaxJobRetirementTime": "60"}


def test_every_recipe_has_defaults_that_all_take_effect_and_can_be_taken_away(admin, pool, node):
    before = scopes_of(pool).pool
    for name in RECIPES:
        assert recipe_apply(actor=admin, pool=pool, name=name)
        assert not recipe_apply(actor=admin, pool=pool, name=name)
    scopes = scopes_of(pool)
    assert remarks(scopes, None, scopes.pool) == []
    for name in RECIPES:
        recipe_remove(actor=admin, pool=pool, name=name)
    assert scopes_of(pool).pool == before


def test_the_order_of_applying_and_removing_does_not_matter():
    recipes = [RECIPES["short-lane"](), RECIPES["desktop"]()]
    recipes.append(RECIPES["priority"](retirement_seconds=5))
    results = []
    for order in permutations(recipes):
        settings = OWN
        for recipe in order:
            settings = with_recipe(recipe, Scopes(settings), None)
        results.append(lower_names(settings))
        for recipe in order:
            settings = without_recipe(type(recipe), settings)
        assert lower_names(settings) == lower_names(OWN)
    assert all(each == results[0] for each in results)


def lower_names(settings):
    return {name.lower(): text for name, text in settings.items()}


def test_the_admins_own_start_still_binds(admin, ann, bob, pool):
    Node(pool, slots=4)
    set_policy(admin, START='Owner == "nobody" || Owner == "ann"')
    recipe_apply(actor=admin, pool=pool, name="short-lane")
    submit(bob, "+ExpectedRuntime = 5")
    submit(ann, count=4)
    cycle()
    assert [job(name).status for name in ("1.0", "2.2", "2.3")] == [1, 2, 1]


def test_an_edit_around_a_term_is_kept_and_named_when_it_blocks_removal(admin, pool):
    recipe_apply(actor=admin, pool=pool, name="short-lane")
    edited = "$(RECIPE_SHORT_LANE_START) || Cpus > 8"
    set_policy(admin, START=edited)
    recipe_apply(actor=admin, pool=pool, name="short-lane", options={"seconds": 5})
    assert scopes_of(pool).pool["START"] == edited
    with pytest.raises(ConflictError, match="START was edited"):
        recipe_remove(actor=admin, pool=pool, name="short-lane")


def test_a_setting_that_was_written_over_is_named(admin, pool, node):
    recipe_apply(actor=admin, pool=pool, name="short-lane")
    assert overridden(RECIPES["short-lane"], scopes_of(pool), None) == []
    set_policy(admin, START="true")
    set_policy(admin, "node1", PREEMPT="false")
    found = " ".join(overridden(RECIPES["short-lane"], scopes_of(pool), None))
    assert "START no longer uses" in found
    assert "node1 has a PREEMPT of its own" in found


def test_a_machines_attributes_and_topology_add_to_the_pools(admin, pool):
    Node(pool)
    for name, machine, options in [
        ("platforms", None, {"attributes": 'Room = "B12"'}),
        ("platforms", "node1", {"attributes": "HasMatlab = true"}),
        ("whole-machine", "node1", {"cores_per_socket": 2}),
    ]:
        recipe_apply(actor=admin, pool=pool, name=name, options=options, machine=machine)
    scopes = scopes_of(pool)
    (slot,) = slot_ads(pool, pool.slots.all(), scopes, pool.now)
    assert [slot.evaluate(it) for it in ("Room", "HasMatlab", "CoresPerSocket")] == ["B12", True, 2]
    assert remarks(scopes, "node1", scopes.own("node1")) == []


@pytest.mark.parametrize(
    ("name", "options", "machine", "error"),
    [
        ("soup", {}, None, NotFoundError),
        ("desktop", {}, "nowhere", NotFoundError),
        ("fill-order", {}, "node1", InvalidError),
        ("fill-order", {"order": "random"}, None, InvalidError),
        ("fill-order", {"odrer": "depth-first"}, None, InvalidError),
        ("whole-machine", {"reservation_delay": 5}, "node1", InvalidError),
        ("short-lane", {"users": 'ann") || true'}, None, InvalidError),
        ("desktop", {"owner_load": float("nan")}, None, InvalidError),
        ("platforms", {"attributes": "START = false"}, None, InvalidError),
        ("platforms", {"attributes": "Room = B 12"}, None, InvalidError),
    ],
)
def test_a_bad_form_changes_nothing(admin, pool, node, name, options, machine, error):
    with pytest.raises(error):
        recipe_apply(actor=admin, pool=pool, name=name, options=options, machine=machine)
    assert pool.revisions.count() == 1


def test_only_admins_apply_recipes(ann, pool):
    with pytest.raises(ForbiddenError):
        recipe_apply(actor=ann, pool=pool, name="desktop")


def test_width_first_the_short_lane_and_a_whole_machine_job_together(admin, ann, bob, pool):
    fast = Node(pool, "fast", kflops=2000)
    Node(pool, "slow", kflops=1000)
    for name in ("fill-order", "short-lane", "whole-machine"):
        recipe_apply(actor=admin, pool=pool, name=name)
    submit(ann, count=7)
    cycle()
    assert [job(f"1.{at}").slot_name[-4:] for at in range(7)] == ["fast", "slow"] * 3 + [""]
    submit(bob, "request_scope = machine")
    submit(ann, "+ExpectedRuntime = 300")
    cycle()
    assert job("3.0").slot_name.endswith("@fast")
    fast.report()
    fast.end("3.0")
    pool.jobs.update(status_since=F("status_since") - timedelta(minutes=11))
    cycle()
    for name in list(fast.runs):
        fast.end(name)
        cycle()
    assert job("2.0").slot_name.endswith("@fast")
    assert not job("1.6").slot_name


def test_the_lane_does_not_starve_a_job_that_has_a_reservation(admin, ann, bob, pool):
    node = Node(pool, sockets=[[0, 1], [2, 3]])
    recipe_apply(actor=admin, pool=pool, name="short-lane")
    recipe_apply(actor=admin, pool=pool, name="whole-machine")
    submit(ann, count=9)
    cycle()
    node.report()
    submit(bob, "request_cpus = 2")
    pool.jobs.update(status_since=F("status_since") - timedelta(minutes=11))
    cycle()
    for name in ("1.0", "1.1"):
        node.end(name)
        cycle()
    assert job("2.0").slot_name
    submit(ann, "+ExpectedRuntime = 60")
    cycle()
    assert job("3.0").slot_name


@pytest.mark.parametrize("wish", ["request_cpus = 2", "request_scope = machine"])
def test_a_reservation_leaves_the_lane_open_and_short_jobs_do_not_starve_it(
    admin, ann, bob, pool, wish
):
    node = Node(pool, cpus=4)
    recipe_apply(actor=admin, pool=pool, name="short-lane")
    submit(ann, count=9)
    cycle()
    submit(bob, wish)
    job("2.0").submission.jobs.update(status_since=F("status_since") - timedelta(hours=1))
    cycle()
    assert job("2.0").reservation
    submit(ann, "+ExpectedRuntime = 60", count=50)
    cycle()
    node.report()
    assert sorted(node.runs) == ["1.0", "1.1", "1.2", "3.0"]
    for _ in range(10):
        if "2.0" not in node.runs:
            node.end(min(node.runs))
            cycle()
            node.report()
    assert "2.0" in node.runs


@pytest.mark.parametrize("line", ["request_cpus = 0", "request_memory = 4096"])
def test_long_jobs_take_neither_the_lanes_core_nor_its_memory(admin, ann, pool, line):
    Node(pool, cpus=4, memory_mb=8192)
    recipe_apply(actor=admin, pool=pool, name="short-lane")
    submit(ann, line, count=9)
    cycle()
    submit(ann, "+ExpectedRuntime = 60")
    assert cycle().matches == 1
