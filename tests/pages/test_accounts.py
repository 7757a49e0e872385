"""Signing in, the account page, and the admins' page of users."""

import pytest
from django.test import Client

from matchmaking.models import User
from matchmaking.services.accounts.users import (
    console_access,
    password_set,
    token_authenticate,
    token_create,
)
from tests.pages.reading import MAIN, as_user, error_beside, secret_in, words
from tests.support.pool import job, submit

PASSWORD = "correct horse battery"
NEW = {"password": "staple gun kit", "again": "staple gun kit"}


def is_signed_in(client):
    return client.get("/account/").status_code == 200


def can_sign_in(username, password):
    client = Client()
    client.post("/sign-in/", {"username": username, "password": password})
    return is_signed_in(client)


@pytest.fixture(autouse=True)
def ann_has_a_password(ann, pool):
    password_set(user=ann, password=PASSWORD)


def test_signing_in_and_out():
    client = Client()
    wrong = client.post("/sign-in/", {"username": "ann", "password": "guess"})
    assert "The user name or the password is wrong." in words(wrong)
    right = {"username": "Ann", "password": PASSWORD}
    assert client.post("/sign-in/", right | {"next": f"{MAIN}/jobs/"}).url == f"{MAIN}/jobs/"
    assert client.post("/sign-in/", right | {"next": "https://example.invalid/"}).url == "/"
    client.post("/sign-out/")
    assert not is_signed_in(client)


def test_the_consoles_link_signs_in_an_admin_who_can_then_set_a_first_password():
    client = Client()
    assert client.get("/link/guess/").status_code == 404
    assert client.get(f"/link/{console_access()[0]}/").url == "/"
    assert "Present password" not in words(client.get("/account/"))
    client.post("/account/", NEW)
    assert is_signed_in(client)
    assert can_sign_in("admin", NEW["password"])


def test_changing_a_password_needs_the_present_one_and_signs_out_other_browsers(ann):
    client, other = as_user(ann), as_user(ann)
    assert error_beside(client.post("/account/", NEW), "present")
    assert error_beside(client.post("/account/", NEW | {"present": "guess"}), "present")
    assert can_sign_in("ann", PASSWORD)
    client.post("/account/", NEW | {"present": PASSWORD})
    assert (is_signed_in(client), is_signed_in(other)) == (True, False)
    assert can_sign_in("ann", NEW["password"])


def test_a_token_is_shown_once_and_only_its_owner_revokes_it(ann, bob):
    client = as_user(ann)
    made = client.post("/account/", {"name": "laptop"})
    token = secret_in(made)
    assert "no-store" in made["Cache-Control"]
    assert token not in client.get("/account/").text
    revoke = f"/account/tokens/{ann.api_tokens.get().pk}/revoke/"
    assert as_user(bob).post(revoke).status_code == 404
    assert token_authenticate(token) == ann
    client.post(revoke)
    assert token_authenticate(token) is None


def test_an_invitation_asks_for_a_sound_password_and_works_once(admin):
    link = secret_in(as_user(admin).post("/users/", {"username": "cy"}))
    client = Client()
    assert "Your user name is cy" in words(client.get(link))
    assert "too short" in error_beside(
        client.post(link, {"password": "x", "again": "x"}), "password"
    )
    assert "differ" in error_beside(client.post(link, NEW | {"again": "other"}), "again")
    assert not is_signed_in(client)
    client.post(link, NEW)
    assert is_signed_in(client)
    assert not User.objects.get(username="cy").is_admin
    assert Client().get(link).status_code == 404


@pytest.mark.parametrize(("name", "error"), [("ann", "is taken"), ("Ann Lee", "lower-case")])
def test_a_bad_user_name_is_refused_beside_its_field(admin, name, error):
    assert error in error_beside(as_user(admin).post("/users/", {"username": name}), "username")


def test_only_admins_see_or_change_users(ann, bob):
    client, page = as_user(bob), f"/users/{ann.pk}/"
    assert [client.get(url).status_code for url in ("/users/", page)] == [403, 403]
    for url in (
        "/users/",
        page,
        f"{page}reset-password/",
        f"{page}deactivate/",
        f"{page}reactivate/",
    ):
        assert client.post(url, {"username": "cy", "is_admin": "on"}).status_code == 403
    assert can_sign_in("ann", PASSWORD)


def test_an_admin_sets_rights_but_cannot_give_up_their_own(admin, ann):
    client, page = as_user(admin), f"/users/{ann.pk}/"
    assert "Where an agent cannot switch accounts" in words(client.get(page))
    assert "root" in error_beside(client.post(page, {"unix_account": "root"}), "unix_account")
    client.post(page, {"is_admin": "on", "unix_account": "alee"})
    ann.refresh_from_db()
    assert (ann.is_admin, ann.unix_account) == (True, "alee")
    assert "cannot give up" in words(client.post(f"/users/{admin.pk}/", {"unix_account": ""}))
    assert client.post(f"/users/{admin.pk}/deactivate/").status_code == 409


def test_a_reset_ends_the_old_password_and_gives_a_link(admin, ann):
    session = as_user(ann)
    link = secret_in(as_user(admin).post(f"/users/{ann.pk}/reset-password/"))
    assert not is_signed_in(session)
    assert not can_sign_in("ann", PASSWORD)
    Client().post(link, NEW)
    assert can_sign_in("ann", NEW["password"])


def test_a_leaver_is_locked_out_until_reactivated(admin, ann):
    submit(ann)
    session, token, client = as_user(ann), token_create(user=ann, name="laptop"), as_user(admin)
    said = words(client.post(f"/users/{ann.pk}/deactivate/", follow=True))
    assert "Deactivated ann, and held 1 job." in said
    assert not is_signed_in(session)
    assert not can_sign_in("ann", PASSWORD)
    assert token_authenticate(token) is None
    assert job("1.0").get_status_display() == "Held"
    client.post(f"/users/{ann.pk}/reactivate/")
    assert can_sign_in("ann", PASSWORD)
