"""The menu, the jump box's places, and what lists share."""

import re

import pytest
from django.template import engines

from matchmaking.models import User
from matchmaking.services.errors import InvalidError
from poolweb.pages.lists import capped_count, chips_of, sorting_of, uncounted_page
from tests.pages.reading import MAIN, as_user
from tests.support.pool import Node, submit


def test_the_menu_marks_the_subject_of_the_page(admin, node):
    client = as_user(admin)
    for url, entry in {
        f"{MAIN}/": "Overview",
        f"{MAIN}/negotiator/": "Negotiator",
        f"{MAIN}/slots/slot1@node1/": "Machines",
        f"{MAIN}/playground/": "Policy",
        f"/users/{admin.pk}/": "Users",
        "/account/": "Account",
    }.items():
        menu = client.get(url).text.partition("</nav>")[0]
        assert re.findall(r'aria-current="page">(\w+)', menu) == [entry], url


def test_only_admins_are_offered_admins_pages(admin, ann, pool):
    for user, expected in [(admin, {"Audit", "Users", "Import"}), (ann, set())]:
        client = as_user(user)
        menu = client.get("/account/").text.partition("</nav>")[0]
        assert set(re.findall(">(Audit|Users|Import)<", menu)) == expected
        for place in client.get(f"{MAIN}/jump/").json()["items"]:
            assert client.get(place["url"]).status_code == 200, place


def test_jobs_opens_on_everyones_for_an_admin_and_on_their_own_for_others(admin, ann, pool):
    for user, query in [(admin, "?who=everyone"), (ann, "")]:
        page = as_user(user).get(f"{MAIN}/jobs/holds/").text
        assert re.findall(r'href="([^"]+)"[^>]*>Jobs<', page) == [f"{MAIN}/jobs/{query}"] * 2


def test_the_jump_box_finds_each_kind_of_place(ann, bob, pool, node):
    Node(pool, "node10")
    submit(bob, "batch_name = Protein fold", count=2)
    client = as_user(ann)
    for text, url in {
        "prio": "priorities/",
        "1.1": "jobs/1.1/",
        "1": "jobs/?who=everyone&submission=1",
        "FOLD": "jobs/?who=everyone&submission=1",
        "bob": "jobs/?who=everyone&user=bob",
        "node1": "machines/node1/",
        "slot2@node": "slots/slot2@node1/",
        "1.7": "jobs/?who=everyone&q=1.7",
        "a&b%": "jobs/?who=everyone&q=a%26b%25",
    }.items():
        first = client.get(f"{MAIN}/jump/", {"q": text}).json()["items"][0]
        assert first["url"] == f"{MAIN}/{url}", text
        assert client.get(first["url"]).status_code == 200, text
    assert client.get(f"{MAIN}/jump/", {"q": "a\0"}).status_code == 400


def test_a_list_keeps_its_filters_while_it_is_sorted_and_paged(rf, admin, ann, bob):
    request, users = rf.get("/list/?q=a%26b&sort=-name&page=2"), User.objects.all()
    sorting = sorting_of(request, {"name": ["username"], "age": ["date_joined"]}, "age")
    context = {
        "sorting": sorting,
        "page": uncounted_page(request, sorting.of(users), size=1),
        "chips": chips_of(request, {"q": "Search", "user": "User"}),
        "count": capped_count(users, cap=2),
        "noun": "user",
    }
    assert list(context["page"]) == [ann]
    source = """{% include "parts/chips.html" %}{% include "parts/pager.html" %}
        {% sort_header "name" "Name" %}{% sort_header "age" "Age" descending=True %}"""
    text = engines["django"].from_string(source).render(context, request).replace("&amp;", "&")
    assert "2+ users" in text
    assert re.findall(r'aria-sort="(\w+)"><a id="sort-(\w+)', text) == [("descending", "name")]
    assert re.findall('href="(.*?)"', text) == [
        "/list/?sort=-name",
        *(f"?q=a%26b&sort=-name&page={number}" for number in (1, 1, 3)),
        "/list/?q=a%26b&sort=name",
        "/list/?q=a%26b&sort=-age",
    ]
    for wrong in ("9", "x", "-1", "9" * 30):
        assert uncounted_page(rf.get("/", {"page": wrong}), users.order_by("pk")).number == 1
    with pytest.raises(InvalidError, match="sorts by name, not by password"):
        sorting_of(rf.get("/?sort=password"), {"name": ["username"]}, "name")
