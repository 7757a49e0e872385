"""Recipes through their pages and the API."""

import html
import re

import pytest
from django.test import Client

from matchmaking.engine.recipes import RECIPES
from matchmaking.models.policy import scopes_of
from matchmaking.services.accounts.users import token_create
from tests.pages.reading import MAIN, as_user, error_beside, value_of, words
from tests.support.pool import job, submit

LIST = f"{MAIN}/policy/recipes/"


def untouched(page):
    """What a browser would send of the recipe's form."""
    values = {field.name: field.value() for field in page.context["form"]}
    return {name: value for name, value in values.items() if value is not None}


@pytest.mark.parametrize("name", RECIPES)
def test_a_form_shows_its_settings_applies_them_and_takes_them_away(admin, pool, node, name):
    client, url, before = as_user(admin), f"{LIST}{name}/", scopes_of(pool).pool
    assert url in client.get(LIST).text
    form = untouched(client.get(url))
    shown = client.post(url, form)
    assert scopes_of(pool).pool == before
    client.post(url, form | {"shown": value_of(shown, "shown")})
    written = {f"{k} = {text}" for k, text in scopes_of(pool).pool.items() - before.items()}
    assert written == set(map(html.unescape, re.findall("<ins>(.*?)</ins>", shown.text, re.S)))
    shown = client.post(url, {"remove": ""})
    client.post(url, {"remove": "", "shown": value_of(shown, "shown")})
    assert (scopes_of(pool).pool, pool.revisions.count()) == (before, 3)


def test_a_form_that_changed_after_it_was_shown_is_shown_again(admin, pool):
    client, url = as_user(admin), f"{LIST}fill-order/"
    shown = value_of(client.post(url, {"order": "width-first"}), "shown")
    again = client.post(url, {"order": "depth-first", "shown": shown})
    assert "Nothing has been applied yet" in words(again)
    assert pool.revisions.count() == 1


def test_a_mistake_is_shown_beside_its_box(admin, pool):
    page = as_user(admin).post(f"{LIST}short-lane/", {"slots": 0, "seconds": 5, "memory_mb": 0})
    assert "greater than or equal to 1" in error_beside(page, "slots")


def test_a_user_sees_the_list_but_no_form(ann, pool):
    assert "Fill order" in words(as_user(ann).get(LIST))
    assert as_user(ann).get(f"{LIST}desktop/").status_code == 403


def test_one_button_holds_everyone_else_and_one_releases_them(admin, ann, bob, pool):
    submit(ann)
    client = as_user(admin)
    page = client.post(f"{MAIN}/holds/", {"username": "bob"}, follow=True)
    assert "1 job: Held by admin, to let bob's jobs go first." in words(page)
    client.post(re.search(r'action="([^"]+/release/)"', page.text)[1])
    assert (job("1.0").status, job("1.0").holds) == (1, 1)


def test_the_api_previews_applies_lists_and_removes(admin, ann, pool, node):
    token = token_create(user=admin, name="script")
    api, url = Client(headers={"Authorization": f"Bearer {token}"}), f"/api{MAIN}/recipes"
    body = {"data": {"options": {"seconds": 60}}, "content_type": "application/json"}
    assert "START" in api.post(f"{url}/short-lane/preview", **body).json()["changes"]
    assert api.post(f"{url}/short-lane", **body).json() == {"number": 2}
    applied = {each["name"]: each["applied"] for each in api.get(url).json()["items"]}
    assert applied == dict.fromkeys(RECIPES) | {"short-lane": {"seconds": 60}}
    assert api.delete(f"{url}/short-lane").json() == {"number": 3}
    submit(ann)
    url = f"/api{MAIN}/holds"
    hold = api.post(url, {"username": "admin"}, content_type="application/json").json()
    assert api.get(url).json()["items"] == [hold]
    assert api.delete(f"{url}/{hold['number']}").json() == {"jobs": 1}
