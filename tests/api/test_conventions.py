"""What all routes have in common."""

import re

import pytest

from matchmaking.models import Import, Pool
from matchmaking.services.accounts.users import token_create
from matchmaking.services.jobs.actions import job_hold, job_release
from poolweb.api.root import api
from tests.api.test_api import MAIN
from tests.support.api import script_of
from tests.support.pool import act, cycle, job, submit


@pytest.mark.parametrize(
    ("method", "path", "status", "sentence"),
    [
        ("GET", "/api/nowhere", 404, "There is no such route."),
        ("GET", "/api/", 404, "There is no such route."),
        ("POST", "/api/pools/main/nowhere", 404, "There is no such route."),
        ("DELETE", "/api/account", 405, "This route takes GET, not DELETE."),
        ("GET", "/api/users?limit=0", 400, "limit: "),
        ("GET", "/api/pools/other/recipes", 404, "There is no pool named"),
    ],
)
def test_every_refusal_has_one_form(admin, pool, method, path, status, sentence):
    response = script_of(admin).generic(method, path)
    assert response.status_code == status
    assert response.json()["error"].startswith(sentence)
    assert int(response["Content-Length"]) == len(response.content)


def test_a_fault_and_a_strange_host_have_that_form_too(client, admin, pool):
    headers = {"Authorization": f"Bearer {token_create(user=admin, name='test')}"}
    assert "ALLOWED_HOSTS" in client.get("/api/account", HTTP_HOST="elsewhere").json()["error"]
    Pool.objects.all().delete()
    client.raise_request_exception = False
    response = client.get("/api/account", headers=headers)
    assert response.status_code == 500
    assert response.json() == {"error": "Something failed on the server, whose log has the cause."}


def test_the_schema_describes_answers_and_errors_and_all_lists_are_paged(client, admin):
    client.force_login(admin)
    served = client.get("/api/openapi.json")
    schemas = served.json()["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', served.text)) <= set(schemas)
    answers = {}
    for path, operations in api.get_openapi_schema()["paths"].items():
        for method, operation in operations.items():
            assert "schemas/Error" in str(operation["responses"]["default"]), path
            assert operation.get("description"), f"{path} has no docstring"
            content = operation["responses"].get(200, {}).get("content", {})
            if method == "get" and "application/json" in content:
                answers[path] = content["application/json"]["schema"]
    assert not [path for path in answers if answers[path].get("type") == "array"]
    users = schemas[answers["/api/users"]["$ref"].rpartition("/")[2]]
    assert list(users["properties"]) == ["items", "next"]


def test_lists_are_walked_alike(admin, pool):
    client = script_of(admin)
    for name in "abc":
        Import.objects.create(user=admin, name=name, files=[])
    for url in ["/api/imports", f"{MAIN}/recipes"]:
        walked, after = [], 0
        while after is not None:
            page = client.get(url, {"limit": 2, "after": after}).json()
            walked, after = walked + page["items"], page["next"]
        assert len(walked) > 2
        assert walked == client.get(url).json()["items"]


def test_an_earlier_attempts_output_can_be_read(ann, node):
    submit(ann)
    for text in ("first", "second"):
        cycle()
        node.report()
        stdout = job("1.0").runs.last().stream_path("stdout")
        stdout.parent.mkdir(parents=True, exist_ok=True)
        stdout.write_text(text)
        act(job_hold, ann, "1.0")
        node.end("1.0", exit_signal=15)
        act(job_release, ann, "1.0")
    client, url = script_of(ann), f"{MAIN}/jobs/1.0/output/stdout"
    assert client.get(url).getvalue() == b"second"
    assert client.get(url, {"attempt": 1}).getvalue() == b"first"
    assert client.get(url, {"attempt": 3}).json() == {"error": "Job 1.0 has no attempt 3."}
