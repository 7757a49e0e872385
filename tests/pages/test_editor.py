"""The editor on a snapshot pool, and what the policy form gives it."""

import re

import pytest

from matchmaking.services.imports import import_start
from matchmaking.services.imports_run import imports_run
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
