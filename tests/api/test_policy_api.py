import json

from tests.api.test_api import MAIN
from tests.support.api import post, script_of
from tests.support.pool import set_policy, submit

LAB = f"{MAIN}/machine-groups/lab"


def put(client, path, **body):
    return client.put(path, json.dumps(body), "application/json")


def test_a_group_is_defined_given_policy_and_deleted(admin, ann, node):
    client = script_of(admin)
    assert put(script_of(ann), LAB).status_code == 403
    assert put(client, LAB).json() == {"added": [], "removed": [], "preview": None, "number": None}
    post(client, f"{MAIN}/policy", changes={"START": "false"}, group="lab")
    submit(ann)
    assert put(client, LAB, machines=["node1"], dry_run=True).json()["preview"]["stranded"]
    refused = put(client, LAB, machines=["node1"])
    assert (refused.status_code, refused.json()["preview"]["stranded"]) == (409, ["1.0"])
    assert put(client, LAB, constraint="DetectedCpus > 0", confirmed=True).json()["number"] == 3
    assert client.get(LAB).json()["machines"] == ["node1"]
    in_force = client.get(f"{MAIN}/policy/effective?machine=node1&slot=1").json()
    assert in_force["START"] == {"text": "false", "sources": ["group lab"]}
    assert client.delete(LAB).json()["removed"] == ["node1"]
    assert client.get(f"{MAIN}/machine-groups").json() == {"items": [], "next": None}
    assert client.get(f"{MAIN}/policy").json()["groups"] == {}


def test_history_is_paged_and_a_harmful_restore_needs_confirming(admin, ann, node):
    client, revisions = script_of(admin), f"{MAIN}/policy/revisions"
    set_policy(admin, START="false")
    set_policy(admin, START="Cpus > 0")
    page = script_of(ann).get(f"{revisions}?limit=1").json()
    assert page["items"][0]["differences"] == [{"name": "START", "old": "false", "new": "Cpus > 0"}]
    older = client.get(f"{revisions}?after={page['next']}").json()
    assert ([each["number"] for each in older["items"]], older["next"]) == ([2, 1], None)
    submit(ann)
    assert post(client, f"{revisions}/2/restore").status_code == 409
    assert post(client, f"{revisions}/2/restore", confirmed=True).json()["number"] == 4
    assert post(client, f"{revisions}/{'9' * 30}/restore").status_code == 404
    assert client.get(f"{revisions}?limit=0").status_code == 400


def test_a_preview_and_an_edit_both_give_lints_findings(admin, node):
    for path in ("policy/preview", "policy"):
        answer = post(script_of(admin), f"{MAIN}/{path}", changes={"RANK": "TARGET.RequestMemroy"})
        assert "RequestMemory" in str(answer.json()["findings"]["RANK"])
