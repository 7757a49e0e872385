"""Users, passwords and tokens through the API."""

from django.test import Client

from matchmaking.services.machines.enrolment import machine_join
from tests.api.test_api import MAIN
from tests.support.api import bearing, post, script_of
from tests.support.pool import job, submit

JSON = "application/json"


def test_an_admin_invites_changes_and_deactivates(admin, ann, pool):
    client = script_of(admin)
    link = post(client, "/api/users", username="cy", email="cy@example.org").json()["link"]
    assert "New password" in Client().get(link).text
    assert post(client, "/api/users", username="cy").json()["field"] == "username"

    client.patch("/api/users/cy", {"unix_account": "cy"}, JSON)
    cy = client.patch("/api/users/cy", {"is_admin": True}, JSON).json()
    assert (cy["is_admin"], cy["unix_account"], cy["has_password"]) == (True, "cy", False)
    assert client.get("/api/users/cy").json() == cy
    first = client.get("/api/users", {"limit": 2}).json()
    assert [each["username"] for each in first["items"]] == ["admin", "ann"]
    assert client.get("/api/users", {"after": first["next"]}).json() == {
        "items": [cy],
        "next": None,
    }

    submit(ann)
    anns = script_of(ann)
    assert post(client, "/api/users/ann/deactivate").json() == {"held_jobs": 1}
    assert job("1.0").get_status_display() == "Held"
    assert anns.get("/api/account").status_code == 401
    assert post(client, "/api/users/ann/reactivate").json()["is_active"]
    assert "/link/" in post(client, "/api/users/ann/reset-password").json()["link"]
    assert not client.get("/api/users/ann").json()["has_password"]
    assert client.get("/api/users/a%00b").status_code == 404


def test_only_admins_manage_users_machines_and_imports(ann, bob, pool):
    client = script_of(ann)
    for path in ["users", "users/bob", "users/nobody", "imports"]:
        assert client.get(f"/api/{path}").status_code == 403, path
    for path in ["", "/bob/deactivate", "/bob/reactivate", "/bob/reset-password"]:
        assert post(client, f"/api/users{path}", username="cy").status_code == 403, path
    assert client.patch("/api/users/ann", {"is_admin": True}, JSON).status_code == 403
    assert post(client, f"{MAIN}/join-tokens").status_code == 403


def test_a_user_manages_their_own_tokens_and_password(ann, bob, pool):
    client = script_of(ann)
    second = bearing(post(client, "/api/account/tokens", name="cron").json()["token"])
    assert second.get("/api/account").json()["username"] == "ann"
    listed = client.get("/api/account/tokens").json()["items"]
    assert [each["name"] for each in listed] == ["test", "cron"]
    url = f"/api/account/tokens/{listed[1]['id']}"
    assert script_of(bob).delete(url).status_code == 404
    assert client.delete(f"/api/account/tokens/{'9' * 30}").status_code == 404
    assert client.delete(url).status_code == 204
    assert second.get("/api/account").status_code == 401

    change = {"present": "wrong", "password": "battery staple"}
    assert client.put("/api/account/password", change, JSON).json()["field"] == "present"
    change["present"] = "correct horse"
    assert client.put("/api/account/password", change, JSON).status_code == 204
    assert Client().login(username="ann", password="battery staple")


def test_a_join_token_lets_a_machine_in(admin, pool):
    machine_join(
        join_token=post(script_of(admin), f"{MAIN}/join-tokens").json()["token"], name="new"
    )
    assert pool.machines.get().name == "new"
