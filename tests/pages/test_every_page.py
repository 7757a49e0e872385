"""Promises that all pages keep."""

# ruff: noqa: F811

import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client, RequestFactory
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver, resolve
from django.utils import timezone

from matchmaking.models import Machine, Pool, Submitter
from matchmaking.services.accounts.users import token_create, user_invite
from matchmaking.services.errors import ServiceError
from matchmaking.services.jobs.actions import job_hold
from matchmaking.services.policy.edits import policy_apply
from poolweb.pages import urls
from tests.pages.busy import busy  # noqa: F401
from tests.pages.catalogue import COUNTED, LIVE, STILL
from tests.pages.reading import HTMX, MAIN, as_user, words
from tests.support.pool import Node, act, cycle, job, set_policy, submit

HOSTILE = "<img src=x onerror=alert(1)>"
# They answer a GET with a redirect, a file, JSON or a part of a page, or are for strangers.
NOT_PAGES = {
    *("home", "sign-in", "sign-out", "link", "jump", "editor-words", "playground-choices"),
    *("config-export", "job-why", "output", "output-file", "oidc-start", "oidc-callback"),
}


def views(patterns):
    for each in patterns:
        yield from views(each.url_patterns) if isinstance(each, URLResolver) else [each]


def test_only_the_ways_in_and_out_are_open_to_strangers():
    found = views(urls.urlpatterns)
    open_views = {each.name for each in found if not getattr(each.callback, "login_required", True)}
    assert open_views == {"sign-in", "sign-out", "link", "oidc-start", "oidc-callback"}


def test_every_page_is_in_the_catalogue(admin, pool):
    request = RequestFactory().get("/")
    request.user = admin

    def takes_get(pattern):
        parts = dict.fromkeys(pattern.pattern.regex.groupindex, "1")
        if pattern in urls.pool_pages:
            parts["pool"] = "main"
        try:
            return pattern.callback(request, **parts).status_code != 405
        except ServiceError:
            return True

    listed = {resolve(url.partition("?")[0]).url_name for url in [*LIVE, *STILL]}
    others = [each for each in views(urls.urlpatterns) if each.name not in listed | NOT_PAGES]
    assert [each.name for each in others if takes_get(each)] == []


def test_a_stranger_is_sent_to_sign_in_and_a_refresh_is_told_so(pool):
    for url in ["/", "/api/docs", *LIVE, *STILL]:
        assert Client().get(url).url.startswith("/sign-in/?next="), url
    assert Client().get(f"{MAIN}/jobs/", headers=HTMX).status_code == 401


def test_signing_in_after_a_button_press_leads_back_to_the_buttons_page(pool):
    referer = {"Referer": f"http://testserver{MAIN}/jobs/"}
    response = Client().post(f"{MAIN}/jobs/hold/", {"job": "1.0"}, headers=referer, follow=True)
    assert response.redirect_chain == [(f"/sign-in/?next={MAIN}/jobs/", 302)]
    assert "Your sign-in had expired, so nothing was changed." in words(response)


def test_a_refresh_gets_only_the_fragment(admin, busy):
    client = as_user(admin)
    for url in LIVE:
        page, fragment = client.get(url), client.get(url, headers=HTMX)
        assert 'id="live"' in page.text, url
        assert "<html" not in fragment.text, url
        assert words(fragment)[:6] in words(page), url
        assert "HX-Request" in fragment["Vary"]


def test_a_larger_pool_takes_no_more_queries(admin, bob, pool, busy):
    client = as_user(admin)

    def queries(url):
        with CaptureQueriesContext(connection) as captured:
            assert client.get(url).status_code == 200
        return len(captured)

    client.get(f"{MAIN}/jobs/1.0/")  # The first look also asks for its live output.
    assert {url: queries(url) for url in COUNTED} == COUNTED
    for number in range(3):
        Node(pool, f"extra{number}")
        submit(bob, count=3)
        set_policy(admin, RANK=str(number))
        token_create(user=admin, name=f"token {number}")
        user_invite(actor=admin, username=f"user{number}")
    cycle()
    assert {url: queries(url) for url in COUNTED} == COUNTED


def test_pages_need_no_inline_script_or_style(admin, busy):
    client = as_user(admin)
    for url in [*LIVE, *STILL, "/sign-in/", "/nowhere/"]:
        response = client.get(url)
        assert response["Content-Security-Policy"].startswith("default-src 'self';")
        assert "unsafe" not in response["Content-Security-Policy"]
        assert not re.search(r"<style|<script(?![^>]* src=)|<[^>]* (style|on\w+)=", response.text)


def test_hostile_text_stays_text(admin, ann, pool, node):
    submit(
        ann, f"batch_name = {HOSTILE}", f'+Note = "{HOSTILE}"', f"arguments = {HOSTILE}", count=3
    )
    cycle()
    act(job_hold, ann, "1.2", reason=HOSTILE)
    stdout = job("1.0").runs.last().stream_path("stdout")
    stdout.parent.mkdir(parents=True, exist_ok=True)
    stdout.write_text(HOSTILE)
    changes = {"START": f'Owner != "{HOSTILE}"'}
    policy_apply(actor=admin, pool=pool, changes=changes, comment=HOSTILE, confirmed=True)
    token_create(user=admin, name=HOSTILE)
    Submitter.objects.update(name=HOSTILE)
    Machine.objects.update(fault=HOSTILE, resting_until=timezone.now() + timedelta(hours=1))
    client = as_user(admin)
    echoes = [f"{MAIN}/machines/{HOSTILE}/", f"{MAIN}/slots/?q={HOSTILE}"]
    pages = {url: client.get(url).text for url in [*LIVE, *STILL, *echoes]}
    assert [url for url, text in pages.items() if "<img" in text] == []
    showing = [
        "jobs/?who=everyone",
        "jobs/?submission=1",
        "jobs/1.0/",
        "machines/node1/",
        "policy/",
    ]
    for url in [*(f"{MAIN}/{each}" for each in showing), "/account/", *echoes]:
        assert "&lt;img src=x" in client.get(url).text, url


def test_a_post_from_another_site_is_refused(ann, busy):
    response = as_user(ann, enforce_csrf_checks=True).post(f"{MAIN}/jobs/hold/", {"job": "1"})
    assert response.status_code == 403
    assert "The form has expired" in words(response)
    assert job("1.2").get_status_display() == "Idle"


@pytest.mark.parametrize(
    ("url", "status", "sentence"),
    [
        ("/nowhere/", 404, "There is no page at this address."),
        ("/pools/other/", 404, "There is no pool named other."),
        (f"{MAIN}/jobs/7.0/", 404, "There is no job 7.0."),
        (f"{MAIN}/jobs/{'9' * 30}.0/", 400, "names no job"),
        (f"{MAIN}/jobs/?status=lost", 400, "The filter status in this address is wrong."),
        (f"{MAIN}/jobs/?submission={'9' * 30}", 200, "There is no submission 9"),
        (f"{MAIN}/jobs/?page=x", 200, "You have no jobs here."),
        (f"{MAIN}/machines/a%00b/", 404, "There is no machine named"),
        (f"{MAIN}/slots/?q=%00", 400, "The q holds a character"),
        (f"{MAIN}/policy/?machine=gone", 404, "There is no machine named gone."),
        (f"{MAIN}/policy/?group=gone", 404, "There is no machine group named gone."),
        (f"{MAIN}/policy/?slot=2", 400, "A slot needs its machine's name too."),
        (f"{MAIN}/policy/?machine=a&slot=x", 400, "A slot is named by its number"),
        (f"/users/{'9' * 30}/", 404, "There is no such user."),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(admin, pool, url, status, sentence):
    response = as_user(admin).get(url)
    assert response.status_code == status
    assert sentence in words(response)


def test_a_fault_gets_a_page_in_the_same_style(ann, pool):
    client = as_user(ann, raise_request_exception=False)
    Pool.objects.all().delete()
    response = client.get("/")
    assert response.status_code == 500
    assert "Something failed on the server" in words(response)


def test_times_are_in_the_readers_zone(ann, busy):
    client = as_user(ann)
    for cookie, offset in [("Asia/Kolkata", "+05:30"), ("../x", "+00:00"), ("Asia", "+00:00")]:
        client.cookies["poolweb_zone"] = cookie
        assert f'{offset}" title=' in client.get(f"{MAIN}/jobs/1.0/").text


def test_a_read_only_pool_can_be_switched_to_and_offers_no_actions(admin, busy):
    client = as_user(admin)
    Pool.objects.exclude(name="main").delete()
    assert "Pool: main" not in words(client.get(f"{MAIN}/"))
    Pool.objects.update(kind=Pool.Kind.SNAPSHOT)
    Pool.objects.create(name="second")
    assert 'href="/pools/second/"' in client.get(f"{MAIN}/").text
    for url in (url for url in LIVE if url.startswith(MAIN)):
        text = client.get(url).text
        assert not re.search(r">(Hold|Hold all|Apply|Add a machine|Submit)<", text), url
    for url in ["submit/", "jobs/hold/", "policy/", "add-machine/"]:
        assert client.post(f"{MAIN}/{url}", {"job": "1.0", "reviewed": "x"}).status_code == 409, url
