import hashlib
import re

import pytest
from django.test import Client

from matchmaking.models import Run
from poolweb.api.root import api
from tests.support.api import bearing, post, script_of
from tests.support.pool import Node, cycle, submit

MAIN = "/api/pools/main"


def routes():
    for path, methods in api.get_openapi_schema()["paths"].items():
        yield from ((method, re.sub(r"{\w+}", "1", path)) for method in methods)


def test_no_route_answers_without_its_own_kind_of_token(ann, node):
    user, machine = script_of(ann), bearing(node.credential)
    for method, path in routes():
        wrong_kind = user if path.startswith("/api/agent/") else machine
        for client in (Client(), bearing("guess"), wrong_kind):
            response = client.generic(method, path, '{"name": "x"}', "application/json")
            assert response.status_code == 401, path
            assert list(response.json()) == ["error"]


def test_a_browsers_session_is_no_api_token(client, admin, pool):
    client.force_login(admin)
    assert client.get(f"{MAIN}/jobs").status_code == 401


def test_submit_list_and_hold(ann, node):
    client = script_of(ann)
    submitted = post(client, f"{MAIN}/submissions", text="executable = /bin/true\nqueue 3")
    assert submitted.json() == {"cluster_id": 1, "schedd": "", "jobs": 3, "warnings": []}
    assert post(client, f"{MAIN}/jobs/hold", jobs=["1.1"]).json()["changed"] == 1
    first = client.get(f"{MAIN}/jobs", {"limit": 2}).json()
    second = client.get(f"{MAIN}/jobs", {"limit": 2, "after": first["next"]}).json()
    assert [ad["JobStatus"] for ad in first["items"] + second["items"]] == [1, 5, 1]
    assert second["next"] is None
    events = client.get(f"{MAIN}/jobs/1.1/events").json()["items"]
    assert [event["kind"] for event in events] == ["held"]


def test_output_and_environment_are_for_the_owner_and_admins(admin, ann, bob, node):
    submit(ann, 'environment = "KEY=hunter2"')
    cycle()
    path = f"/api/agent/runs/{Run.objects.get().token}/stdout"
    assert bearing(node.credential).put(path, b"<b>result</b>").status_code == 200
    for user in (ann, admin):
        output = script_of(user).get(f"{MAIN}/jobs/1.0/output/stdout")
        assert output.getvalue() == b"<b>result</b>"
        assert output["Content-Type"] == "application/octet-stream"
        assert "hunter2" in script_of(user).get(f"{MAIN}/jobs").text
    assert script_of(bob).get(f"{MAIN}/jobs/1.0/output/stdout").status_code == 403
    assert "hunter2" not in script_of(bob).get(f"{MAIN}/jobs").text


def test_an_agent_reaches_only_its_own_runs_and_their_files(ann, pool, node):
    submit(ann)
    cycle()
    run = f"/api/agent/runs/{Run.objects.get().token}"
    sha256 = hashlib.sha256(b"private").hexdigest()
    script_of(ann).put(f"/api/uploads/{sha256}", b"private")
    assert bearing(Node(pool, "other").credential).put(f"{run}/stdout", b"x").status_code == 404
    assert bearing(node.credential).get(f"{run}/files/{sha256}").status_code == 404


def test_an_upload_is_checked_and_is_its_senders_alone(ann, bob):
    sha256 = hashlib.sha256(b"data").hexdigest()
    assert script_of(ann).put(f"/api/uploads/{sha256}", b"dat").status_code == 400
    assert script_of(ann).put(f"/api/uploads/{sha256}", b"data").json()["size"] == 4
    assert post(script_of(ann), "/api/uploads/missing", sha256=[sha256]).json() == {"sha256": []}
    assert post(script_of(bob), "/api/uploads/missing", sha256=[sha256]).json()["sha256"] == [
        sha256
    ]


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        ("/api/pools/other/jobs/hold", {"jobs": ["1"]}, 404, "The pools are: main"),
        (f"{MAIN}/jobs/hold", {"jobs": "1"}, 400, "jobs: "),
        (f"{MAIN}/jobs/hold", {"jobs": ["1"]}, 404, "no submission 1"),
        (f"{MAIN}/submissions", {"text": "queue"}, 400, "job.sub:1: "),
        (f"{MAIN}/submissions", {"text": "a\0"}, 400, "not text"),
        (f"{MAIN}/policy", {"changes": {"START": "("}}, 400, "START: "),
    ],
)
def test_a_refusal_is_one_sentence(admin, pool, path, body, status, said):
    response = post(script_of(admin), path, **body)
    assert response.status_code == status
    assert said in response.json()["error"]


def test_files_events_and_discarding_are_for_the_owner_and_admins(ann, bob, node):
    submit(ann)
    cycle()
    node.report()
    sha256 = hashlib.sha256(b"result").hexdigest()
    bearing(node.credential).put(
        f"/api/agent/runs/{Run.objects.get().token}/files/{sha256}", b"result"
    )
    node.end("1.0", outputs=[{"path": "a/b", "sha256": sha256}])
    paths = ["jobs/1/outputs", f"jobs/1.0/files/{sha256}", "submissions/1/events"]
    owner, other = script_of(ann), script_of(bob)
    assert [other.get(f"{MAIN}/{path}").status_code for path in paths] == [403] * 3
    assert other.delete(f"{MAIN}/jobs/1/outputs").status_code == 403
    listing, file, events = (owner.get(f"{MAIN}/{path}") for path in paths)
    assert (listing.json()["items"][0]["files"][0]["path"], file.getvalue()) == ("a/b", b"result")
    assert events.json()["items"][-1]["details"]["exit_code"] == 0
