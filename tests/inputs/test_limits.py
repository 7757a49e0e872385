import io

import pytest
from django.test import Client

from matchmaking.models import Pool, User
from matchmaking.services.accounts import users as accounts
from matchmaking.services.errors import ConflictError
from matchmaking.services.jobs.actions import job_remove
from matchmaking.services.submit import queue_limits
from poolweb.web.turn_gate import CALLER
from tests.pages.reading import MAIN, as_user
from tests.support.api import bearing, script_of
from tests.support.pool import act, set_policy, submit

MIB = 2**20


class Unread(io.RawIOBase):
    def read(self, size=-1):
        raise AssertionError("the body was read")

    readline = read


def test_a_body_that_is_too_large_is_refused_unread(admin, ann, pool):
    set_policy(admin, STORAGE_QUOTA_MB="100")
    stranger = Client(enforce_csrf_checks=True)
    stranger.get("/sign-in/")
    for client, path, size, sentence in [
        (stranger, "/sign-in/", MIB, "64 KiB"),
        (stranger, "/imports/", MIB, "64 KiB"),
        (bearing("guess"), "/api/agent/join", MIB, "64 KiB"),
        (as_user(ann), "/imports/", 33 * MIB, "32 MiB"),
        (as_user(ann), f"{MAIN}/submit/", 133 * MIB, "132 MiB"),
        (as_user(admin), "/imports/", 17 * 1024 * MIB, "16,416 MiB"),
        (script_of(ann), f"/api{MAIN}/submissions", 33 * MIB, "32 MiB"),
    ]:
        head = {"CONTENT_LENGTH": str(size), "CONTENT_TYPE": "multipart/form-data; boundary=b"}
        response = client.generic("POST", path, **head, **{"wsgi.input": Unread()})
        assert response.status_code == 413, path
        assert sentence in response.content.decode()


def test_json_is_bounded_in_depth_and_holds_only_what_json_can(ann, pool):
    client = script_of(ann)
    for text, cause in [
        ("[" * 100_000, "nested over 200 deep"),
        ('{"text": NaN}', "column 10"),
        ('{"text": "", "overrides": {"a": "\\ud800"}}', "column"),
        ('{"text": "", "overrides": {"a": "\\u0000"}}', "not text"),
    ]:
        response = client.post(f"/api{MAIN}/submissions", text, "application/json")
        assert response.status_code == 400
        assert cause in response.json()["error"]
    assert "1,000 fields" in client.get("/api/pools?" + "a=1&" * 1001).json()["error"]


def test_a_refusal_does_not_repeat_a_huge_name(ann, pool):
    sentence = script_of(ann).get(f"/api/pools/{'a' * 50_000}/jobs").json()["error"]
    assert len(sentence) < 4100
    assert sentence.endswith("The pools are: main.")


def test_the_turn_gate_is_told_who_called(ann, pool):
    for client, path, caller in [
        (script_of(ann), "/api/pools", (User, ann.pk)),
        (as_user(ann), "/account/", (User, ann.pk)),
        (bearing("guess"), "/api/pools", None),
        (Client(), "/account/", None),
    ]:
        scope = {}
        client.get(path, **{"asgi.scope": scope})
        assert scope.get(CALLER) == caller


def test_a_users_queue_is_limited_in_jobs_and_submissions(admin, ann, bob, pool, monkeypatch):
    set_policy(admin, MAX_JOBS_PER_OWNER="5")
    monkeypatch.setattr(queue_limits, "MAX_QUEUED_SUBMISSIONS", 2)
    submit(ann, count=3)
    with pytest.raises(ConflictError, match="has 3 jobs queued and may have 5, so 3 more"):
        submit(ann, count=3)
    assert Pool.objects.get().last_cluster_id == 1
    submit(ann)
    with pytest.raises(ConflictError, match="2 submissions queued"):
        submit(ann)
    submit(bob, count=5)
    act(job_remove, ann, "1")
    assert submit(ann, count=4).jobs.count() == 4


def test_tokens_are_limited_but_the_server_can_always_start(admin, monkeypatch):
    monkeypatch.setattr(accounts, "MAX_TOKENS", 1)
    accounts.token_create(user=admin, name="one")
    with pytest.raises(ConflictError, match="at most 1 tokens"):
        accounts.token_create(user=admin, name="two")
    assert accounts.token_authenticate(accounts.console_access()[1]) == admin
