"""The text that a real startd is sent, and what is read from its configuration."""

import pytest

from matchmaking.classad import ClassAd, parse, unparse
from matchmaking.engine.mirror.changes import changes_for, own_value
from matchmaking.engine.mirror.config import StartdConfig
from matchmaking.engine.mirror.overlay import LiveOverlay, OwnConfig
from matchmaking.engine.mirror.texts import own_within, require_live, template_of, templates_for
from matchmaking.engine.mirror.words import require_attributes, require_functions
from matchmaking.engine.settings.machine_groups import Group
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import Scopes

OPEN = {
    "ENABLE_RUNTIME_CONFIG": "True",
    "ENABLE_PERSISTENT_CONFIG": "true",
    "PERSISTENT_CONFIG_DIR": "/etc/condor/set",
    "SETTABLE_ATTRS_ADMINISTRATOR": "start, R*",
}


@pytest.mark.parametrize(
    ("name", "typed", "sent"),
    [
        ("START", "$(start) && a", "($(START)) && a"),
        ("START", "($(START)) && a", "($(START)) && a"),
        ("START", "f($(START), $(START))", "f(($(START)), ($(START)))"),
        ("START", "a && // why\n  b < 2 * $(HOUR)", "a && b < 2 * 3600"),
        ("START", r'regexp("^(a\d$)#", Owner)', r'regexp("^(a\d$)#", Owner)'),
        ("START", "VirtualMachineID == 1", "SlotID == 1"),
        ("RANK", "$(RANK) * 2", "($(RANK:0)) * 2"),
    ],
)
def test_what_is_typed_becomes_one_line_with_one_macro(name, typed, sent):
    assert template_of(name, typed) == sent


@pytest.mark.parametrize(
    ("name", "typed", "why"),
    [
        ("START", "", "cannot be empty"),
        ("START", "(a", "START"),
        ("START", "true\nKILL = true", "START"),
        ("START", "a && \\", "START"),
        ("START", "$(RANK) > 1", "would expand $(RANK)"),
        ("START", "$(RECIPE_LANE)", "would expand $(RECIPE_LANE)"),
        ("START", 'a == "$ENV(HOME)"', "would expand $ENV(HOME)"),
        ("START", 'a == "$$(Memory)"', "would expand $$(Memory)"),
        ("START", 'a == "$(START)"', "outside quotes"),
        ("START", "__own__", "whole value"),
        ("START", 'a == "c:\\"', "backslash"),
        ("START", 'a == "x\ny"', "line break"),
        ("PREEMPT", "true", "only START and RANK"),
        ("SLOT_TYPE_1_START", "true", "only START and RANK"),
    ],
)
def test_what_a_config_file_would_read_otherwise_is_refused(name, typed, why):
    with pytest.raises(SettingError) as caught:
        require_live({name: typed})
    assert why in str(caught.value)


def test_functions_and_attributes_must_be_the_pools():
    late = 'stringListSubsetMatch("a", b)'
    require_functions("START", late, 23)
    require_attributes("START", "Sockets > 1", lambda key: key == "sockets")
    for text, release, why in (
        (late, 10, "only to HTCondor 23 or later"),
        ("nosuch(1)", 23, "nosuch"),
        ('versiongt("1", "2")', 23, "spelt versionGT"),
    ):
        with pytest.raises(SettingError, match=why):
            require_functions("START", text, release)
    with pytest.raises(SettingError, match="PlatformSuits exists only"):
        require_attributes("START", "TARGET.PlatformSuits", lambda key: False)


def test_scopes_extend_each_other_within_a_limit():
    scopes = Scopes(
        pool={"START": "$(START) || p", "rank": "$(RANK)"},
        groups={"lab": {"START": "$(START) && g"}},
        slots={"n1": {2: {"START": "s"}}},
        grouping=[Group(name="lab", members=frozenset({"n1"}), constraint="")],
    )
    assert templates_for(scopes, "n2") == {"START": "($(START)) || p"}
    assert templates_for(scopes, "n1") == {
        "START": "MY.SlotID == 2 ? (s) : ((($(START)) || p) && g)"
    }
    wide = {"START": " || ".join(["$(START)"] * 50)}
    with pytest.raises(SettingError, match="over 20,000 characters"):
        templates_for(Scopes(pool=wide, machines={"n1": wide}), "n1")


def test_a_machines_own_value_is_found_within_ours():
    twice = "($(START)) && x || ($(START))"
    assert own_within("START", twice, "(a) && x || (b)") is None
    assert own_value("START", "((a) && x) && x || ((a) && x)", [twice], "old") == "(a) && x"
    assert own_value("START", "false", ["false"], "hidden") == "hidden"
    assert own_value("START", "restarted", ["false", twice], "old") == "restarted"


@pytest.mark.parametrize(
    ("lacking", "forms", "why"),
    [
        ({}, ["runtime"], ""),
        ({"ENABLE_RUNTIME_CONFIG": "false"}, ["lasting", "runtime"], ""),
        (
            {"ENABLE_RUNTIME_CONFIG": ""},
            ["runtime"],
            "It needs ENABLE_RUNTIME_CONFIG = true, then a",
        ),
        ({"PERSISTENT_CONFIG_DIR": ""}, ["lasting"], "PERSISTENT_CONFIG_DIR"),
        ({"SETTABLE_ATTRS_ADMINISTRATOR": "START"}, ["runtime"], "= START, RANK, then condor_rec"),
        ({"STARTD.RANK": "1"}, ["runtime"], "STARTD.RANK hides RANK"),
    ],
)
def test_the_missing_setting_is_named(lacking, forms, why):
    obstacle = StartdConfig(OPEN | lacking).obstacle(["START", "RANK"], forms)
    assert why in obstacle
    assert bool(obstacle) == bool(why)


def test_only_what_differs_is_sent_and_never_at_run_time_over_a_lasting_value():
    def planned(present, wanted, held, has_tool=True):
        changes = changes_for(
            StartdConfig(OPEN | {"START": present}),
            wanted=wanted,
            sent={"START": "($(START)) && a"},
            own={"START": "o", "RANK": "0"},
            held={"START": held},
            has_tool=has_tool,
        )
        return [(each.expected, each.forms) for each in changes]

    same = {"START": "($(START)) && a"}
    assert planned("(o) && a", same, ["runtime"]) == []
    assert planned("o", same, ["runtime"], has_tool=False) == [("(o) && a", ["runtime"])]
    assert planned("(o) && a", {"START": "b"}, ["lasting"]) == [("b", ["lasting"])]
    assert planned("(o) && a", {}, ["runtime"]) == [("o", ["lasting", "runtime"])]


def test_a_preview_starts_from_the_machines_own_value_and_follows_its_slot_types():
    config = StartdConfig(
        {"START": "o", "SLOT_TYPE_2_START": "(o) && short", "SLOT_TYPE_3_START": "long"}
    )
    slots = [
        ClassAd({"Name": f"slot{n}@n1", "Machine": "n1", "SlotTypeID": n, "Start": parse(start)})
        for n, start in ((1, "false"), (-2, "(false) && short"), (3, "long"))
    ]
    before, after = Scopes({"START": "false"}), Scopes({"START": "$(START) && b"})
    startds = {"n1": OwnConfig({"START": "o"}, config.slot_types())}
    edited = LiveOverlay(before, after, 0, lambda _: (), startds)(slots)
    assert [unparse(each["Start"]) for each in edited] == [
        "(o) && b",
        "((o) && b) && short",
        "long",
    ]
