import pytest

from matchmaking.models.submit_templates import SubmitTemplate
from matchmaking.services.submit import templates as submit_templates
from matchmaking.services.submit.templates import template_save
from tests.pages.reading import MAIN, as_user, error_beside, words
from tests.support.api import script_of

TEXT = "executable = script\nqueue 1\n"
LIST = f"{MAIN}/submit/templates/"


def save(user, **fields):
    usual = {"nonce": "n", "save": 1, "save_as": "Tides", "script": "echo tides"}
    return as_user(user).post(f"{MAIN}/submit/", usual | fields)


def test_a_template_keeps_the_forms_edits_and_is_replaced_only_when_asked(ann, pool):
    assert "Saved Tides." in words(save(ann, count=3))
    assert "Replace it" in error_beside(save(ann, count=4), "save_as")
    assert "queue 3" in ann.templates.get().text
    save(ann, count=4, replace="on")
    opened = words(as_user(ann).get(f"{MAIN}/submit/?template={ann.templates.get().pk}"))
    assert "queue 4" in opened
    assert "echo tides" in opened
    assert not pool.jobs.exists()


def test_a_template_is_its_owners_alone(admin, ann, bob, pool):
    number = template_save(actor=ann, name="Tides", text=TEXT).pk
    for other in map(as_user, (bob, admin)):
        assert "Tides" not in words(other.get(LIST))
        assert other.get(f"{MAIN}/submit/?template={number}").status_code == 404
        assert other.post(f"{LIST}{number}/", {"delete": 1}).status_code == 404
    assert as_user(ann).post(f"{LIST}{number}/", {"share": "yes"}).status_code == 403


def test_all_may_use_a_shared_template_but_only_admins_change_it(admin, ann, pool):
    url = f"{LIST}{template_save(actor=admin, name='Tides', text=TEXT).pk}/"
    as_user(admin).post(url, {"share": "yes"})
    assert "Tides Everyone from admin" in words(as_user(ann).get(LIST))
    for change in ({"name": "Mine"}, {"delete": 1}, {"share": "no"}):
        assert as_user(ann).post(url, change).status_code == 403
    template_save(actor=admin, name="Waves", text=TEXT)
    assert "already has" in words(as_user(admin).post(url, {"name": "Waves"}, follow=True))
    as_user(admin).post(url, {"delete": 1})
    assert [each.name for each in SubmitTemplate.objects.all()] == ["Waves"]


@pytest.mark.parametrize(
    "fields", [{"save_as": " "}, {"save_as": "n" * 101}, {"script": "x" * 100_001}]
)
def test_a_template_beyond_the_limits_is_refused(ann, pool, fields):
    assert error_beside(save(ann, **fields), "save_as")
    assert not ann.templates.exists()


def test_the_api_saves_lists_renames_and_deletes(ann, pool, monkeypatch):
    monkeypatch.setattr(submit_templates, "MAX_TEMPLATES", 1)
    client, json = script_of(ann), "application/json"
    made = client.post("/api/templates", {"name": "a", "text": TEXT}, json).json()
    assert client.post("/api/templates", {"name": "b", "text": TEXT}, json).status_code == 409
    url = f"/api/templates/{made['id']}"
    client.patch(url, {"name": "c"}, json)
    assert client.get("/api/templates").json() == {"items": [made | {"name": "c"}], "next": None}
    client.delete(url)
    assert client.get(url).status_code == 404
