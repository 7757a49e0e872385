"""Every route, as every kind of caller, against the table in rules.py."""

from dataclasses import replace

import pytest
from django.db import transaction
from django.test import override_settings

from matchmaking.models import Machine
from poolweb.api.long_poll import WaitingRoom
from poolweb.asgi import application
from tests.access.rules import ANYONE, API, LONG_POLL, PAGES
from tests.access.walk import Walker, routes
from tests.access.world import World
from tests.support.clock import steady_clock

pytestmark = pytest.mark.django_db


@pytest.fixture(scope="module")
def walker(django_db_setup, django_db_blocker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    mail = {"EMAIL_HOST": "127.0.0.1", "DEFAULT_FROM_EMAIL": "pool@example.org"}
    with (
        django_db_blocker.unblock(),
        override_settings(DATA_DIR=folder, PUBLIC_URL="https://testserver", **mail),
        steady_clock(),
        transaction.atomic(),
    ):
        yield Walker(World(folder))
        transaction.set_rollback(True)


def told(rule, caller, faults):
    return [f"{rule.method} {rule.path} as {caller} {fault}" for fault in faults]


def assert_none(faults):
    assert not faults, "\n".join(faults)


def test_every_route_has_a_rule(walker):
    assert set(routes()) - {walker.route(rule) for rule in PAGES + API} == set()


def test_a_method_with_no_rule_is_refused_or_only_reads(walker):
    """So a method that is added to a route fails here until it has a rule."""
    ruled = {(rule.method, walker.route(rule)) for rule in PAGES + API}
    faults = []
    for route, rule in {walker.route(rule): rule for rule in PAGES + API}.items():
        is_api = rule in API
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE") if is_api else ("GET", "POST"):
            if (method, route) in ruled:
                continue
            other = replace(rule, method=method, body={})
            answer = walker.send(other, "admin", takes_token=is_api)
            faults += told(other, "admin", walker.leaks(other, "admin", answer))
            is_closed = answer.status == 405 or (route == "metrics" and answer.status == 403)
            if answer.changed or ((is_api or method == "GET") and not is_closed):
                faults += told(other, "admin", [f"needs a rule: {answer.status}"])
    assert_none(faults)


@pytest.mark.parametrize("rules", [PAGES, API], ids=["pages", "api"])
def test_each_caller_can_do_what_the_rules_say_and_no_more(walker, rules):
    faults = []
    for rule in map(walker.completed, rules):
        for caller in sorted(ANYONE):
            faults += told(rule, caller, walker.faults(rule, caller, walker.send(rule, caller)))
    assert_none(faults)


def test_fragments_keep_the_rules_of_their_pages(walker):
    faults = []
    for rule in (each for each in PAGES if each.method == "GET"):
        for caller in ("stranger", "other", "agent"):
            answer = walker.send(rule, caller, headers={"HX-Request": "true"})
            faults += told(rule, caller, walker.faults(rule, caller, answer))
    assert_none(faults)


def test_no_page_takes_an_unsafe_method_without_the_csrf_token(walker):
    faults = []
    for rule in PAGES:
        for method in ("POST", "DELETE"):
            forged = replace(rule, method=method, body=rule.body if method == "POST" else {})
            answer = walker.send(forged, "admin" if "admin" in rule.who else "owner", csrf=False)
            if answer.status != 403 or answer.changed:
                faults += told(forged, "a forger", [f"gave {answer.status}"])
    assert_none(faults)


def test_no_get_has_a_rule_that_lets_it_write():
    assert [rule.path for rule in PAGES + API if rule.method == "GET" and rule.writes] == []


def test_no_token_link_or_session_key_is_stored_as_it_is(walker):
    stored = walker.world.stored()
    assert "PLANTED_environment" in stored
    assert [each for each in walker.world.credentials if each in stored] == []


def test_only_agents_wait_for_orders(walker, monkeypatch):
    async def in_this_transaction(_room, query):
        return query()

    def answer(caller):
        sent = []

        async def send(message):
            sent.append(message)

        bearer, session = walker.world.bearers.get(caller, ""), walker.world.sessions["admin"]
        headers = {"authorization": f"Bearer {bearer}", "cookie": f"poolweb_session={session}"}
        scope = {"type": "http", "method": "GET", "path": LONG_POLL.path}
        scope["headers"] = [(name.encode(), text.encode()) for name, text in headers.items()]
        # With orders at hand nothing waits, and an event loop would get another connection.
        with pytest.raises(StopIteration):
            application(scope, None, send).send(None)
        return sent[0]["status"], dict(sent[0]["headers"])[b"content-security-policy"].decode()

    monkeypatch.setattr(WaitingRoom, "_ask", in_this_transaction)
    Machine.objects.update(has_orders=True)
    for caller in ANYONE:
        assert answer(caller) == (200 if caller in LONG_POLL.who else 401, "default-src 'none'")
