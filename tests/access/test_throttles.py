"""Guessing passwords and links, and what is stored of secrets."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone

from matchmaking.models import FailureCount
from matchmaking.services.accounts.throttles import guess, password_throttles
from matchmaking.services.accounts.users import admin_recover, console_access, token_create
from matchmaking.services.errors import InvalidError, ServiceError
from tests.pages.reading import as_user, words

RIGHT = "correct horse"
IN, WRONG, THROTTLED = 302, 200, 429


def attempt(username, password="guess", address="10.0.0.1", client=None):
    form = {"username": username, "password": password}
    return (client or Client()).post("/sign-in/", form, REMOTE_ADDR=address)


def test_five_wrong_passwords_stop_an_address_for_a_while_whoever_is_named(ann):
    seen = {}
    for name in ("ann", "nobody"):
        answers = [attempt(each) for each in [name, name.upper()] * 3]
        seen[name] = [(each.status_code, words(each)) for each in answers]
    assert seen["ann"] == seen["nobody"]
    assert [status for status, _ in seen["ann"]] == [WRONG] * 5 + [THROTTLED]
    refused = attempt("ann", RIGHT)
    assert "Try again in 15 minutes." in words(refused)
    assert 0 < int(refused["Retry-After"]) <= 900
    assert attempt("ann", RIGHT, "10.0.0.2").status_code == IN
    FailureCount.objects.update(expires_at=timezone.now())
    assert attempt("ann", RIGHT).status_code == IN
    assert not FailureCount.objects.exists()


def test_one_network_cannot_try_many_accounts_nor_hide_behind_a_header(ann):
    for n in range(50):
        client = Client(headers={"X-Forwarded-For": f"10.1.0.{n}"})
        assert attempt(f"user{n}", address=f"2001:db8::{n}", client=client).status_code == WRONG
    assert attempt("ann", RIGHT, "2001:db8::beef").status_code == THROTTLED
    assert attempt("ann", RIGHT, "2001:db8:0:1::1").status_code == IN


def test_many_addresses_stop_an_account_but_not_its_own_browser_or_the_console(admin, bob):
    own, bobs = Client(), Client()
    attempt("admin", RIGHT, client=own)
    attempt("bob", RIGHT, client=bobs)
    own.post("/sign-out/")
    for n in range(20):
        assert attempt("admin", address=f"10.0.0.{n % 4}").status_code == WRONG
    assert attempt("admin", RIGHT, "10.9.9.9").status_code == THROTTLED
    assert attempt("admin", RIGHT, "10.9.9.9", bobs).status_code == THROTTLED
    assert attempt("admin", RIGHT, client=own).status_code == IN
    assert [attempt("admin", client=own).status_code for _ in range(6)][4:] == [WRONG, THROTTLED]
    admin_recover(username="admin")
    assert attempt("admin", RIGHT).status_code == IN


@pytest.mark.django_db(transaction=True)
def test_guesses_at_the_same_moment_share_the_limit():
    together = threading.Barrier(10)

    def one(_):
        together.wait()
        try:
            with guess(password_throttles(username="ann", address="10.0.0.1")):
                raise InvalidError("Wrong.")
        except ServiceError as error:
            return error.status
        finally:
            connection.close()

    with ThreadPoolExecutor(10) as threads:
        assert sorted(threads.map(one, range(10))) == [400] * 5 + [THROTTLED] * 5


def test_the_present_password_is_no_way_round_in_the_page_or_the_api(ann, pool):
    new = {"password": "staple gun kit", "again": "staple gun kit"}
    api = Client(headers={"Authorization": f"Bearer {token_create(user=ann, name='laptop')}"})
    for _ in range(5):
        as_user(ann).post("/account/", new | {"present": "guess"})
    new |= {"present": RIGHT}
    assert as_user(ann).post("/account/", new).status_code == THROTTLED
    refused = api.put("/api/account/password", new, "application/json")
    assert refused.status_code == THROTTLED
    assert 0 < int(refused["Retry-After"]) <= 900
    assert attempt("ann", RIGHT).status_code == IN


def test_the_consoles_link_works_once_and_guessing_links_is_stopped(pool):
    link = f"/link/{console_access()[0]}/"
    assert [Client().get("/link/guess/").status_code for _ in range(21)][19:] == [404, THROTTLED]
    assert Client().get(link).status_code == THROTTLED
    elsewhere = Client(REMOTE_ADDR="10.0.0.2")
    assert elsewhere.head(link).status_code == 405
    assert elsewhere.get(link).status_code == IN
    assert "This link was used" in words(elsewhere.get(link))
