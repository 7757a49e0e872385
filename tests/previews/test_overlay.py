"""An edit laid over slots that carry their own policy."""

import pytest

from matchmaking.classad import ClassAd, as_expr, parse, unparse
from matchmaking.engine.previews.overlay import Overlay
from matchmaking.engine.previews.tenants import dumped_tenants
from matchmaking.engine.settings.scopes import Scopes, merged

NOW = 1000.0


def ad(**texts):
    return ClassAd({name: parse(str(text)) for name, text in texts.items()})


def slot(**texts):
    usual = {"Name": '"slot1@a"', "SlotID": 1, "Start": "Mine", "Rank": 7, "Requirements": "START"}
    return ad(**usual | texts)


def overlay(changes, config=None, machine=None, jobs=()):
    before = Scopes(config or {})
    after = before.replacing(machine, merged(before.own(machine), changes))
    return Overlay(before, after, NOW, lambda slots: dumped_tenants(slots, jobs, NOW))


def text(slot, name):
    return unparse(as_expr(slot[name]))


@pytest.mark.parametrize(
    ("config", "changes", "name", "expected"),
    [
        ({}, {"START": "New"}, "Start", "New"),
        ({}, {"START": "New"}, "Rank", "7"),
        ({}, {"START": "true"}, "Start", "true"),
        ({}, {"START": "$(START) && New"}, "Start", "Mine && New"),
        ({}, {"start": "$(Start:false) && New"}, "Start", "Mine && New"),
        ({}, {"RANK": "$(START)"}, "Rank", "Mine"),
        ({}, {"RANK": "$(START)", "START": "New"}, "Rank", "New"),
        ({}, {"PREEMPT": "$(PREEMPT) || New"}, "PREEMPT", "false || New"),
        ({}, {"SLOT_TYPE_2_START": "New"}, "Start", "Mine"),
        ({}, {"START": "Cpus == $(DETECTED_CPUS)"}, "Start", "Cpus == 12"),
        ({}, {"STARTD_ATTRS": "Room", "Room": "5"}, "Room", "5"),
        ({"START": "Old"}, {"RANK": "1"}, "Start", "Mine"),
        ({"START": "Old"}, {"START": "$(START) && New"}, "Start", "Mine && New"),
        ({"START": "Old"}, {"START": None}, "Start", "true"),
        (
            {"START": "$(START) && X < $(Most)", "Most": "1"},
            {"Most": "2"},
            "Start",
            "true && X < 2",
        ),
        ({"START": "X < $(Most)", "Most": "1"}, {"Other": "2"}, "Start", "Mine"),
    ],
)
def test_only_what_the_edit_changes_overrides_a_slot(config, changes, name, expected):
    [edited] = overlay(changes, config)([slot(DetectedCpus=12)])
    assert text(edited, name) == expected


def test_each_slot_extends_its_own_start_as_text_and_the_dump_is_untouched():
    slots = [slot(Start="A || B"), slot(Start="C")]
    edited = overlay({"START": "$(START) && New"})(slots)
    assert [text(each, "Start") for each in edited] == ["A || B && New", "C && New"]
    assert text(slots[1], "Start") == "C"


def test_an_edit_of_one_machine_leaves_the_others():
    slots = [slot(), slot(Name='"slot1@b"')]
    edited = overlay({"START": "$(START) && New"}, {"START": "Old"}, machine="b")(slots)
    assert [text(each, "Start") for each in edited] == ["Mine", "Mine && New"]


@pytest.mark.parametrize(
    ("start", "requirements", "expected"),
    [
        ("A && B", "(A && B) && Fits", "Start && Fits"),
        ("A || B", "(A || B) && Fits", "Start && Fits"),
        ("false", "false", "Start"),
        ("true", "false", "Start && false"),
        ("A", "START && Fits", "START && Fits"),
    ],
)
def test_requirements_follow_start(start, requirements, expected):
    [edited] = overlay({"START": "New"})([slot(Start=start, Requirements=requirements)])
    assert text(edited, "Requirements") == expected


def test_a_known_running_job_is_ranked_anew_and_an_unknown_one_is_warned_of():
    claim = {"RemoteUser": '"ann@x"', "CurrentRank": 7.0, "JobStart": 900}
    slots = [slot(**claim, JobId='"1.0"'), slot(**claim, JobId='"2.0"')]
    jobs = [ad(ClusterId=1, ProcId=0, JobStatus=2, Size=3)]
    edit = overlay({"RANK": "TARGET.Size", "MAXJOBRETIREMENTTIME": "500"}, jobs=jobs)
    known, unknown = edit(slots)
    assert (known["CurrentRank"], known["RetirementTimeRemaining"]) == (3.0, 400)
    assert unknown["CurrentRank"] == 7.0
    assert edit.warnings(slots)[0].startswith("The dump lacks the job on 1 claimed slot.")


def test_a_job_of_another_schedd_is_not_taken_for_the_tenant():
    slots = [slot(RemoteUser='"ann@x"', JobId='"1.0"', GlobalJobId='"here#1.0"')]
    jobs = [ad(ClusterId=1, ProcId=0, JobStatus=2, GlobalJobId='"there#1.0"')]
    assert dumped_tenants(slots, jobs, NOW) == []


def test_a_layout_cannot_be_previewed():
    edit, slots = overlay({"NUM_SLOTS": "2"}), [slot()]
    assert edit(slots)[0] is slots[0]
    assert edit.warnings(slots) == [
        "NUM_SLOTS cannot be previewed on a dump: its slots stay as they are."
    ]
