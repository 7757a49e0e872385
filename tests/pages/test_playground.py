"""The playground's page and API route, and what the editor asks of the server."""

from datetime import UTC, datetime

import pytest
from django.test import Client

from matchmaking.models import Pool
from matchmaking.services.accounts.users import token_create
from matchmaking.services.imports.requests import import_start
from matchmaking.services.imports.run import imports_run
from matchmaking.services.policy.playground import CHOICES, pair_read
from tests.pages.reading import MAIN, as_user, error_beside, words
from tests.support.dumps import WHOLE_POOL, upload
from tests.support.pool import Node, set_policy, submit

PLAYGROUND = f"{MAIN}/playground/"
JSON = {"Accept": "application/json"}


@pytest.fixture
def queued(ann, node):
    submit(ann, "request_memory = 100", 'environment = "KEY=hunter2"', '+Note = "<img src=x>"')


def evaluated(user, **trial):
    headers = {"Authorization": f"Bearer {token_create(user=user, name=trial['expr'][:50])}"}
    return Client().post("/api/pools/main/evaluations", trial, "application/json", headers=headers)


def checked(client, kind, texts, **scope):
    question = {"kind": kind, "texts": texts, **scope}
    return client.post(f"{MAIN}/editor/check/", question, "application/json", headers=JSON)


def test_a_link_shows_each_part_with_either_side_as_my(ann, queued):
    link = {"slot": "slot1@node1", "job": "1.0", "expr": "MY.RequestMemory > 5 && Note"}
    page = as_user(ann).get(PLAYGROUND, link | {"side": "job"})
    assert "MY.RequestMemory job (MY) is 100" in words(page)
    assert "<img" not in page.text
    page = as_user(ann).get(PLAYGROUND, link)
    assert "MY.RequestMemory found nowhere is undefined" in words(page)
    assert 'Note job (TARGET) is "<img src=x>"' in words(page)


def test_a_quick_pick_leads_to_a_link_with_the_expression_in_force(admin, queued):
    set_policy(admin, START="TARGET.RequestMemory < 50")
    page = as_user(admin).get(PLAYGROUND, {"pick": "start", "side": "job"}, follow=True)
    assert "side=slot&expr=TARGET.RequestMemory" in page.redirect_chain[0][0]
    assert "Value false" in words(page)


@pytest.mark.parametrize(
    ("query", "field", "sentence"),
    [
        ({"slot": "slot1"}, "slot", "There is no slot named slot1. Try slot1@node1."),
        ({"slot": "a\0"}, "slot", "Null characters"),
        ({"job": "9.0"}, "job", "There is no job 9.0."),
        ({"job": "9" * 30}, "job", "names no job"),
        ({"job": "", "pick": "requirements"}, "job", "Choose a job first."),
        ({"expr": "1 +"}, "expr", "Expected"),
        ({"expr": "1" * 10_001}, "expr", "longer than 10,000"),
    ],
)
def test_bad_input_is_named_beside_its_field(ann, queued, query, field, sentence):
    assert sentence in error_beside(as_user(ann).get(PLAYGROUND, query), field)


def test_an_empty_pool_can_still_evaluate(ann, pool):
    assert "Value 3 For no slot and no job" in words(as_user(ann).get(PLAYGROUND, {"expr": "1+2"}))


def test_a_value_with_half_a_character_is_shown_escaped(ann, pool):
    page = as_user(ann).get(PLAYGROUND, {"expr": 'substr("é", 0, 1)'})
    assert 'Value "\\303"' in words(page)


@pytest.mark.parametrize(
    "expr",
    ["Environment", 'eval(strcat("Envir", "onment"))', 'MY["environment"]', "unparse(Environment)"],
)
def test_no_expression_shows_anothers_environment(ann, bob, queued, expr):
    trial = {"expr": expr, "job": "1.0", "side": "job"}
    assert "hunter2" in evaluated(ann, **trial).json()["value"]
    for response in (evaluated(bob, **trial), as_user(bob).get(PLAYGROUND, trial)):
        assert response.status_code == 200
        assert "hunter2" not in response.text


def test_the_api_gives_the_tree_or_points_at_the_fault(ann, queued):
    root = evaluated(ann, expr="Cpus > 0 || RequestMemory", slot="node1", job="1.0").json()
    assert root["value"] == "true"
    assert [(it["found"], it["skipped"]) for it in root["parts"]] == [
        (None, False),
        ("target", True),
    ]
    refusal = evaluated(ann, expr="1 + * 2")
    assert (refusal.status_code, refusal.json()["offset"]) == (400, 4)


def test_a_snapshot_is_evaluated_at_its_own_time(admin, pool):
    import_start(actor=admin, name="old", files=[upload(dump) for dump in WHOLE_POOL])
    imports_run()
    Pool.objects.filter(name="old").update(taken_at=datetime.fromtimestamp(1_700_000_000, UTC))
    old = Pool.objects.get(name="old")
    pair = pair_read(reader=admin, pool=old, slot=old.slots.first().name)
    assert pair.breakdown("{time(), CurrentTime}", "slot").value == "{1700000000, 1700000000}"
    page = as_user(admin).get("/pools/old/playground/", {"pick": "requirements"}, follow=True)
    assert "slot (TARGET)" in words(page)


def test_the_pickers_search_and_list_only_a_few(ann, bob, pool):
    Node(pool, "wide", cpus=30, slots=30)
    submit(ann, count=30)
    submit(bob, "batch_name = folding")

    def options(**query):
        return as_user(bob).get(f"{PLAYGROUND}choices/", query).text.split('value="')[1:]

    assert len(options(slot="")) == len(options(job="")) == CHOICES
    for query, first in [
        ({"slot": "T29@"}, "slot29@wide"),
        ({"job": ""}, "2.0"),
        ({"job": "1.27"}, "1.27"),
        ({"job": "FOLD"}, "2.0"),
        ({"job": "ann"}, "1.0"),
    ]:
        assert options(**query)[0].startswith(f'{first}"')


def test_the_editor_is_given_the_pools_words_but_no_environment(bob, queued):
    response = as_user(bob).get(f"{MAIN}/editor/words/")
    found = response.json()
    assert '"LINUX"' in next(it for it in found["slot"] if it["name"] == "OpSys")["values"]
    assert "Note" in [it["name"] for it in found["job"]]
    assert "substr" in [it["name"] for it in found["functions"]]
    assert "hunter2" not in response.text


def test_a_forms_settings_are_checked_together(admin, queued):
    texts = {"START": "$(Mine) || RequestMemroy > 1", "Mine": "RequestCpus < 2"}
    texts |= {"RANK": "7 - SlotID"}
    found = checked(as_user(admin), "setting", texts, machine="node1").json()["findings"]
    (typo,) = found["START"]
    assert texts["START"][typo["start"] : typo["end"]] == "RequestMemroy"
    assert found["RANK"][0]["fix"]["url"] == f"{MAIN}/policy/recipes/fill-order/?machine=node1"


def test_a_refused_check_gets_a_sentence(admin, pool):
    client = as_user(admin)
    for response, status, sentence in [
        (checked(Client(), "job", {"expr": "1"}), 401, "Your sign-in has expired."),
        (checked(client, "other", {}), 400, "malformed"),
        (checked(client, "job", {"a": "1", "b": "2"}), 400, "one expression"),
        (checked(client, "job", {"expr": "1" * 100_001}), 413, "longer than 100,000"),
        (checked(client, "setting", {"START": "true"}, machine="gone"), 404, "no machine"),
    ]:
        assert response.status_code == status
        assert sentence in response.json()["error"]
