"""The editor on a snapshot pool, and what the policy form gives it."""

import re

import pytest

from matchmaking.services.imports.requests import import_start
from matchmaking.services.imports.run import imports_run
from tests.pages.reading import MAIN, as_user
from tests.support.dumps import WHOLE_POOL, odd_ads, upload


@pytest.mark.parametrize("dumps", [WHOLE_POOL, [odd_ads()]], ids=["sound", "odd"])
def test_a_snapshot_gives_words_and_findings_but_no_link_to_a_recipe(admin, dumps):
    import_start(actor=admin, name="old", files=[upload(dump) for dump in dumps])
    imports_run()
    client = as_user(admin)
    found = client.get("/pools/old/editor/words/").json(parse_constant=pytest.fail)
    assert "GlobalJobId" in [each["name"] for each in found["job"]]
    question = {"kind": "setting", "texts": {"RANK": "7 - SlotID"}}
    answer = client.post("/pools/old/editor/check/", question, "application/json").json()
    [finding] = answer["findings"]["RANK"]
    assert finding["code"] == "rank-ignores-job"
    assert "url" not in finding["fix"]


def test_the_form_tells_lint_its_slot_and_every_kind_of_box(admin, node):
    client = as_user(admin)
    assert 'data-slot="1"' in client.get(f"{MAIN}/policy/?machine=node1&slot=1").text
    sections = ("negotiator", "preemption")
    page = "".join(client.get(f"{MAIN}/policy/?section={each}").text for each in sections)
    linted = re.findall(r'<(\w+) [^>]*data-editor="setting"', page)
    assert set(linted) == {"input", "select", "textarea"}


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        ({"NUM_CPUS": "8", "NUM_SLOTS": "2", "MEMORY": ""}, {}),
        ({"NUM_CPUS": "many", "NUM_SLOTS": "64"}, {"NUM_CPUS": "must be a number"}),
        ({"NUM_CPUS": "2", "NUM_SLOTS": "3"}, {"NUM_SLOTS": "the slots need 3 Cpus of 2"}),
        ({"NUM_SLOTS_TYPE_1": "1", "SLOT_TYPE_1": "rom=1"}, {"SLOT_TYPE_1": "'rom' is not one"}),
        (
            {"PRIORITY_HALFLIFE": "0", "NEGOTIATOR_INTERVAL": "1 +", "GROUP_NAMES": "a.b"},
            {
                "PRIORITY_HALFLIFE": "must be a number from 1",
                "NEGOTIATOR_INTERVAL": "NEGOTIATOR_INTERVAL: ",
                "GROUP_NAMES": "not its parent",
            },
        ),
    ],
)
def test_plain_boxes_are_checked_as_the_review_would(admin, node, texts, expected):
    question = {"kind": "setting", "texts": texts}
    answer = as_user(admin).post(f"{MAIN}/editor/check/", question, "application/json").json()
    assert answer["findings"].keys() == expected.keys()
    for name, [finding] in answer["findings"].items():
        assert finding["severity"] == "error"
        assert expected[name] in finding["message"]
