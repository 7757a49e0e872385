"""An agent can touch only its own machine and runs."""

import hashlib

import pytest

from matchmaking.formats.protocol import OutputFile, Result, RunReport
from matchmaking.formats.submit import Manifest
from matchmaking.models import Job, Machine, Run, Slot
from matchmaking.services.machines.enrolment import join_token_create
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.machines.retirement import machine_retire, machine_revoke
from matchmaking.services.submit.submissions import SubmitRequest, submission_create
from matchmaking.services.submit.uploads import upload_received
from poolweb.api.root import api
from tests.pages.reading import MAIN, as_user, words
from tests.support.api import bearing
from tests.support.pool import Node, cycle, job, submit

DATA = b"ann's data"
SHA256 = hashlib.sha256(DATA).hexdigest()


def send(node, body):
    return bearing(node.credential).post("/api/agent/report", body, "application/json")


def transfers(secret, token):
    client, run = bearing(secret), f"/api/agent/runs/{token}"
    return [
        client.get(f"{run}/files/{SHA256}").status_code,
        client.put(f"{run}/files/{SHA256}", DATA).status_code,
        client.put(f"{run}/stdout", b"x").status_code,
        client.put(f"{run}/stderr", b"x").status_code,
    ]


def records_of(node):
    name = node.machine.name
    return [
        *Machine.objects.filter(name=name).values(),
        *Slot.objects.filter(machine__name=name).values(),
        *Run.objects.filter(machine__name=name).values(),
        *Job.objects.filter(runs__machine__name=name).values(),
    ]


@pytest.fixture
def other(ann, bob, pool, node):
    """node1 runs ann's job 1.0, which has an input file; `other` runs bob's 2.0."""
    with upload_received(ann, [DATA], SHA256, len(DATA)):
        pass
    text = "executable = /bin/true\ntransfer_input_files = data\nqueue"
    request = SubmitRequest(text, Manifest.of_uploads({"data": DATA}))
    submission_create(actor=ann, pool=pool, request=request)
    cycle()
    node.report()
    other = Node(pool, "other")
    submit(bob, 'requirements = Machine == "other"')
    cycle()
    other.report()
    return other


def test_these_tests_know_every_agent_route():
    paths = api.get_openapi_schema()["paths"]
    routes = {path.removeprefix("/api/agent/") for path in paths if "/api/agent/" in path}
    runs = {"runs/{token}/files/{sha256}", "runs/{token}/{stream}"}
    assert routes == {"join", "package", "report", *runs}


def test_another_machines_run_token_and_files_are_of_no_use(node, other):
    token = node.runs["1.0"].token
    assert transfers(other.credential, token) == [404] * 4
    own_run = f"/api/agent/runs/{other.runs['2.0'].token}"
    assert bearing(other.credential).get(f"{own_run}/files/{SHA256}").status_code == 404
    assert transfers(node.credential, token) == [200] * 4
    node.end("1.0")
    assert transfers(node.credential, token) == [404] * 4


def test_a_report_cannot_speak_for_another_machine_or_its_runs(admin, pool, node, other):
    group_change(actor=admin, pool=pool, name="lab", definition=GroupDefinition(["node1"]))
    before, token = records_of(node), node.runs["1.0"].token
    other.runs["1.0"] = RunReport(token=token, state="ended", result=Result(kind="exited"))
    body, claims = other.facts().model_dump(), {"name": "node1", "Machine": "node1", "group": "lab"}
    answer = send(other, body | claims | {"hardware": body["hardware"] | claims})
    assert [order["token"] for order in answer.json()["runs"]] == [other.runs["2.0"].token]
    assert records_of(node) == before
    assert Machine.objects.get(name="other").ad["Machine"] == "other"
    assert pool.machine_groups.get().members == ["node1"]


def test_a_result_cannot_name_a_file_that_the_machine_never_sent(other):
    other.end("2.0", outputs=[OutputFile(path="loot", sha256=SHA256)])
    assert job("2.0").status == Job.Status.HELD
    assert not job("2.0").runs.get().outputs.exists()


def test_a_token_and_a_credential_each_open_only_their_own_routes(admin, pool, node, other):
    token = join_token_create(actor=admin, pool=pool)
    assert transfers(token, node.runs["1.0"].token) == [401] * 4
    joining = bearing(node.credential).post("/api/agent/join", {"name": "x"}, "application/json")
    assert joining.status_code == 401
    for secret in (token, node.credential):
        assert bearing(secret).get("/api/pools/main/jobs").status_code == 401
        assert bearing(secret).get("/api/agent/package").status_code == 200
    pool.join_tokens.update(max_uses=1, uses=1)
    assert bearing(token).get("/api/agent/package").status_code == 401


def test_a_revoked_or_retired_machine_is_refused_everywhere(admin, pool, node, other):
    tokens = {node: node.runs["1.0"].token, other: other.runs["2.0"].token}
    machine_revoke(actor=admin, pool=pool, name="node1")
    other.end("2.0")
    machine_retire(actor=admin, pool=pool, name="other")
    for each, token in tokens.items():
        assert transfers(each.credential, token) == [401] * 4
        assert send(each, each.facts().model_dump()).status_code == 401
        assert bearing(each.credential).get("/api/agent/package").status_code == 401


def test_older_and_newer_agents_are_understood_and_their_version_is_shown(ann, node):
    body = node.facts().model_dump(exclude_defaults=True)
    assert "agent_version" not in body["hardware"]
    assert send(node, body).status_code == 200
    later = {"agent_version": "99.1", "qubits": 3}
    assert send(node, body | later | {"hardware": body["hardware"] | later}).status_code == 200
    assert "Agent 99.1 (the server is" in words(as_user(ann).get(f"{MAIN}/machines/node1/"))
