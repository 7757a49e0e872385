"""Policy for machine groups and single slots, and going back to a revision."""

import pytest
from django.utils import timezone

from matchmaking.classad import ClassAd, evaluate, parse, unparse
from matchmaking.engine.settings.config_import import sort_config
from matchmaking.engine.settings.scopes import BASE, PolicyScope, Scopes
from matchmaking.formats.config.reader import read_config
from matchmaking.formats.macros import Macros
from matchmaking.models import Job
from matchmaking.models.ads import slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import ForbiddenError, InvalidError, NotFoundError
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.policy.config_files import config_export
from matchmaking.services.policy.edits import UnconfirmedError, policy_apply
from matchmaking.services.policy.history import policy_restore
from matchmaking.services.policy.recipes import recipe_apply, recipe_remove
from tests.support.pool import Node, cycle, job, set_policy, submit


@pytest.fixture
def define(admin, pool):
    def define(name, confirmed=False, **parts):
        definition = GroupDefinition(**parts)
        return group_change(
            actor=admin, pool=pool, name=name, definition=definition, confirmed=confirmed
        )

    return define


@pytest.fixture
def edit(admin, pool):
    return lambda changes, **scope: policy_apply(
        actor=admin, pool=pool, changes=changes, confirmed=True, **scope
    )


def ads(pool):
    slots = list(pool.slots.all())
    return {ad["Name"]: ad for ad in slot_ads(pool, slots, scopes_of(pool), timezone.now())}


def ranks(pool):
    return {name: ad.evaluate("Rank") for name, ad in ads(pool).items()}


def test_each_scope_extends_the_wider_and_groups_go_by_order(pool, node, define, edit):
    Node(pool, "node2")
    define("a", machines=["node1"], order=2)
    define("b", constraint='regexp("^node", Machine)', order=1)
    edit({"RANK": "1"})
    scopes = [{"group": "a"}, {"group": "b"}, {"machine": "node1"}, {"machine": "node1", "slot": 1}]
    for digit, scope in zip((3, 2, 4, 5), scopes, strict=True):
        edit({"RANK": f"($(RANK)) * 10 + {digit}"}, **scope)
    assert ranks(pool) == {"slot1@node1": 12345, "slot2@node1": 1234, "slot1@node2": 12}
    assert len(scopes_of(pool).layers("node1")) == 5


def test_a_machine_joins_and_leaves_a_group_as_it_reports_its_hardware(pool, define, edit):
    define("big", constraint="DetectedCpus >= 8")
    edit({"NUM_SLOTS": "2", "NUM_CPUS": "2"}, group="big")
    big, _ = Node(pool, "big1", cpus=8), Node(pool, "small1")
    for _ in range(2):  # Its NUM_CPUS does not take it out again.
        assert sorted(ads(pool)) == ["slot1@big1", "slot1@small1", "slot2@big1"]
        assert list(pool.machine_groups.get().machines()) == [big.machine]
        big.report()
    big.hardware.cpus = 4
    big.report()
    assert not pool.machine_groups.get().machines()
    assert len(ads(pool)) == 2


@pytest.mark.parametrize(
    ("name", "parts", "said"),
    [
        ("g", {"constraint": "TotalCpus > 1"}, "cannot read TotalCpus, only Machine"),
        ("g", {"constraint": "TARGET.Machine > 1"}, "cannot read TARGET.Machine"),
        ("g", {"constraint": "time() > 1"}, "cannot read the clock"),
        ("g", {"constraint": "Arch =="}, "cannot be read"),
        ("g", {"constraint": "true", "machines": ["a"]}, "not both"),
        ("g", {"machines": ["a\0"]}, "not the name of a machine"),
        ("g", {"order": 10**30}, "less than"),
        ("a b", {}, "letters, numbers"),
        ("a\0", {}, "not text"),
    ],
)
def test_a_bad_group_is_refused(pool, define, name, parts, said):
    with pytest.raises(InvalidError, match=said):
        define(name, **parts)
    assert not pool.machine_groups.exists()


def test_a_change_of_members_is_checked_and_confirmed_like_an_edit(pool, ann, node, define, edit):
    with pytest.raises(ForbiddenError):
        group_change(actor=ann, pool=pool, name="closed", definition=GroupDefinition())
    assert define("closed").revision is None
    edit({"START": "false", "NUM_SLOTS": "64"}, group="closed")
    with pytest.raises(InvalidError, match="need 64 Cpus"):
        define("closed", machines=["node1"])
    edit({"NUM_SLOTS": None}, group="closed")
    submit(ann)
    with pytest.raises(UnconfirmedError) as refusal:
        define("closed", machines=["node1"])
    assert refusal.value.preview.stranded == ["1.0"]
    assert "Added node1." in define("closed", machines=["node1"], confirmed=True).revision.comment
    cycle()
    assert job("1.0").status == Job.Status.IDLE


def test_a_deleted_group_takes_its_settings_along(admin, pool, node, define, edit):
    define("lab", machines=["node1"])
    made = edit({"RANK": "5"}, group="lab")
    group_change(actor=admin, pool=pool, name="lab", definition=None)
    with pytest.raises(NotFoundError, match="no machine group named lab"):
        policy_restore(actor=admin, pool=pool, number=made.number)
    define("lab", machines=["node1"])
    assert set(ranks(pool).values()) == {0}
    policy_restore(actor=admin, pool=pool, number=made.number)
    assert set(ranks(pool).values()) == {5}


def test_a_group_and_a_machine_of_one_name_keep_their_own_history(admin, pool, node, define, edit):
    define("node1", machines=["node1"])
    edit({"RANK": "5"}, group="node1")
    made = edit({"RANK": "$(RANK) + 1"}, machine="node1")
    assert set(ranks(pool).values()) == {6}
    policy_restore(actor=admin, pool=pool, number=made.number, before=True)
    assert set(ranks(pool).values()) == {5}


def test_a_slot_has_its_own_start_and_shows_only_that(admin, ann, pool, node, edit):
    set_policy(admin, NUM_SLOTS="2", START="Cpus > 0")
    edit({"START": "false"}, machine="node1", slot=1)
    assert [unparse(ad["Start"]) for ad in list(ads(pool).values())[1:]] == ["Cpus > 0"]
    submit(ann)
    cycle()
    assert job("1.0").slot_name == "slot2_1@node1"


@pytest.mark.parametrize(
    ("changes", "said"),
    [({"NUM_CPUS": "1"}, "cannot be set for one slot"), ({"START": "a) || (b"}, "START: ")],
)
def test_a_slot_takes_only_whole_slot_expressions(node, edit, changes, said):
    with pytest.raises(InvalidError, match=said):
        edit(changes, machine="node1", slot=1)


def test_an_exported_slot_scope_means_the_same_as_a_plain_config(admin, pool, edit):
    node = Node(pool)
    set_policy(admin, RANK="1", NUM_SLOTS_TYPE_1="2", NUM_SLOTS_TYPE_2="2")
    set_policy(admin, SLOT_TYPE_2_RANK="$(RANK) + 100")
    for slot in (2, 3):
        edit({"RANK": "$(RANK) + 10"}, machine="node1", slot=slot)
    assert list(ranks(pool).values()) == [1, 11, 111, 101]

    text = config_export(pool, node.machine)
    config = sort_config(read_config(text, "export", Macros(BASE), lambda *_: None), Scopes(), None)
    assert (config.left_out, config.warnings) == ([], [])
    macros = Scopes(config.taken).macros()
    names = ["RANK", "RANK", "SLOT_TYPE_2_RANK", "SLOT_TYPE_2_RANK"]
    texts = enumerate(map(macros.lookup, names), 1)
    assert [evaluate(parse(it), ClassAd({"SlotID": n})) for n, it in texts] == [1, 11, 111, 101]


def test_a_recipe_is_applied_to_a_group_and_taken_away(admin, pool, node, define):
    define("lab", machines=["node1"])
    recipe_apply(actor=admin, pool=pool, name="short-lane", group="lab")
    scopes = scopes_of(pool)
    assert scopes.macros("node1").lookup("START") != scopes.macros().lookup("START")
    recipe_remove(actor=admin, pool=pool, name="short-lane", group="lab")
    assert scopes_of(pool).own(PolicyScope(group="lab")) == {}
