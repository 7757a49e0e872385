"""The map, the lists, groups and maintenance, as pages and through the API."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Machine, Slot
from matchmaking.models.maintenance import MaintenanceWindow
from matchmaking.services.machines.draining import machine_drain
from poolweb.pages import machines, pool_map
from tests.pages.reading import MAIN, as_user, error_beside, words
from tests.support.api import script_of
from tests.support.pool import Node, cycle, submit


@pytest.fixture
def fleet(admin, ann, pool, node):
    submit(ann)
    cycle()
    for name in ("big1", "big2", "big3"):
        Node(pool, name, cpus=16, memory_mb=65536)
    pool.machine_groups.create(name="rack", members=["big1", "big2"])
    machine_drain(actor=admin, machine=pool.machines.get(name="big2"))
    pool.machines.filter(name="big3").update(reported_at=timezone.now() - timedelta(hours=1))


def listed(response):
    return re.findall(r'id="machine-\d+">.*?<a [^>]*>(.*?)</a>', response.text, re.DOTALL)


def test_the_map_the_lists_and_the_api_filter_alike(ann, fleet):
    client, api = as_user(ann), script_of(ann)
    for query, names in [
        ({"q": "BIG"}, ["big1", "big2", "big3"]),
        ({"q": "slot2@node1"}, ["node1"]),
        ({"state": "silent"}, ["big3"]),
        ({"state": "draining"}, ["big2"]),
        ({"state": "up"}, ["big1", "node1"]),
        ({"state": "Claimed"}, ["node1"]),
        ({"user": "ann@local"}, ["node1"]),
        ({"group": "rack"}, ["big1", "big2"]),
        ({"constraint": "Memory > 60000 && Absent =!= true"}, ["big1", "big2"]),
        ({"group": "rack", "state": "silent"}, []),
    ]:
        assert sorted(listed(client.get(f"{MAIN}/machines/", query))) == names, query
        assert listed(client.get(f"{MAIN}/machines/", query | {"view": "list"})) == names, query
        slots = re.findall(r">slot\d@(\w+)<", client.get(f"{MAIN}/slots/", query).text)
        assert sorted(set(slots)) == names, query
        for route, key in (("machines", "name"), ("slots", "Machine")):
            items = api.get(f"/api{MAIN}/{route}", query).json()["items"]
            assert sorted({each[key] for each in items}) == names, query


def test_a_wrong_constraint_stays_in_its_box_beside_the_cause(ann, fleet):
    for path in ("machines/", "slots/"):
        page = as_user(ann).get(f"{MAIN}/{path}", {"constraint": "Cpus >"})
        assert 'value="Cpus &gt;"' in page.text
        assert "The constraint is wrong at character 7" in words(page)
        assert 'class="count"' not in page.text
    refusal = script_of(ann).get(f"/api{MAIN}/slots", {"constraint": "Cpus >"})
    assert (refusal.status_code, refusal.json()["field"]) == (400, "constraint")


def test_lists_sort_and_the_api_pages(ann, fleet):
    client, api = as_user(ann), script_of(ann)
    assert listed(client.get(f"{MAIN}/machines/?view=list&sort=-cores"))[0] == "node1"
    for key in ("name", "state", "for", "cores", "memory", "user"):
        assert client.get(f"{MAIN}/slots/?sort=-{key}").text.count('<tr id="slot-') == 5
    first = api.get(f"/api{MAIN}/slots", {"constraint": "Cpus > 8", "limit": 2}).json()
    rest = api.get(f"/api{MAIN}/slots", {"constraint": "Cpus > 8", "after": first["next"]}).json()
    assert [it["Machine"] for it in first["items"] + rest["items"]] == ["big1", "big2", "big3"]
    assert rest["next"] is None


def test_the_pages_of_slots_make_up_the_whole_list(ann, fleet, monkeypatch):
    def slots(**query):
        return re.findall(r'<tr id="slot-(\d+)', as_user(ann).get(f"{MAIN}/slots/", query).text)

    by_cores = sorted(Slot.objects.all(), key=lambda it: (it.cpus, it.pk))
    assert slots(sort="cores") == [str(each.pk) for each in by_cores]
    queries = [{"sort": f"-{key}"} for key in machines.SLOT_ORDERS]
    wholes = [slots(**query) for query in queries]
    monkeypatch.setattr(machines, "PAGE_SIZE", 2)
    for query, whole in zip(queries, wholes, strict=True):
        assert [key for page in (1, 2, 3) for key in slots(page=page, **query)] == whole, query


def test_a_large_pool_is_folded_into_letters_that_the_legend_counts(ann, fleet, monkeypatch):
    monkeypatch.setattr(pool_map, "MOST_ROWS", 2)
    client = as_user(ann)
    page = client.get(f"{MAIN}/machines/")
    assert "Claimed 1 Unclaimed 3 Absent 1" in words(page)
    assert "3 \u00d7 16 cores, 64 GB" in words(page)
    assert re.findall(r' cells="(.*?)"', page.text) == ["b b c", "ab"]
    assert listed(page) == []
    fold = re.search(r'id="fold-(\w+)"', page.text)[1]
    assert listed(client.get(f"{MAIN}/machines/?open={fold}")) == ["big1", "big2"]
    assert len(listed(client.get(f"{MAIN}/machines/?view=list&like={fold}"))) == 3
    assert "ann@local 1 No user 4" in words(client.get(f"{MAIN}/machines/?colour=user"))


def test_a_machine_that_is_all_given_out_shows_no_free_square(ann, pool, monkeypatch):
    Node(pool, cpus=4)
    submit(ann, "request_cpus = 4")
    cycle()
    client = as_user(ann)
    assert client.get(f"{MAIN}/machines/").text.count('id="tile-') == 1
    monkeypatch.setattr(pool_map, "MOST_ROWS", 0)
    page = client.get(f"{MAIN}/machines/?colour=user")
    assert re.findall(r' cells="(.*?)"', page.text) == ["a"]
    assert "No user" not in words(page)
    assert "Claimed 1 Full 1" in words(client.get(f"{MAIN}/machines/?state=Full"))
    assert "Unclaimed (full)" in words(client.get(f"{MAIN}/slots/?state=Full"))


def test_the_menu_marks_machines_on_the_pages_of_groups(admin, fleet):
    for path in ("machine-groups/", "machine-groups/rack/", "new-machine-group/"):
        text = as_user(admin).get(f"{MAIN}/{path}").text
        assert re.search(r"aria-current[^>]*>(\w+)<", text)[1] == "Machines"


def test_a_group_shows_totals_and_only_an_admin_drains_it(admin, ann, fleet):
    assert "0 of 32" in words(as_user(ann).get(f"{MAIN}/machine-groups/"))
    assert as_user(ann).post(f"{MAIN}/drain-group/rack/", {"reason": "x"}).status_code == 403
    assert as_user(ann).post(f"{MAIN}/resume-group/rack/").status_code == 403
    done = as_user(admin).post(f"{MAIN}/drain-group/rack/", {"reason": "Cables"}, follow=True)
    assert "Draining 1 machine of rack." in words(done)
    assert "Drained. By admin. Cables" in words(as_user(ann).get(f"{MAIN}/machines/big1/"))
    api = script_of(admin)
    assert api.get(f"/api{MAIN}/machines/big1").json()["groups"] == ["rack"]
    events = api.get(f"/api{MAIN}/machines/big1/events").json()["items"]
    assert [each["kind"] for each in events] == ["joined", "drained"]
    assert api.post(f"/api{MAIN}/machine-groups/rack/resume").json() == {"machines": 2}
    assert not Machine.objects.exclude(drain="")


def test_maintenance_is_typed_in_the_readers_zone_and_announced(admin, ann, fleet):
    client, year = as_user(admin), timezone.now().year + 1
    client.cookies["poolweb_zone"] = "Asia/Kolkata"
    typed = {"group": "rack", "reason": "<b>Disks</b>", "assumed_minutes": 60}
    typed |= {"starts_at": f"{year}-03-01T08:00", "ends_at": f"{year}-03-01T07:00"}
    refused = client.post(f"{MAIN}/maintenance/new/", typed)
    assert error_beside(refused, "ends_at") == "The end must come after the start."
    client.post(f"{MAIN}/maintenance/new/", typed | {"ends_at": f"{year}-03-01T09:00"})
    window = MaintenanceWindow.objects.get()
    assert window.starts_at == datetime(year, 3, 1, 2, 30, tzinfo=UTC)
    assert f'value="{year}-03-01T08:00"' in client.get(f"{MAIN}/maintenance/{window.pk}/").text
    page = as_user(ann).get(f"{MAIN}/slots/")
    assert "Maintenance of the group rack from" in words(page)
    assert "&lt;b&gt;Disks" in page.text
    assert as_user(ann).post(f"{MAIN}/maintenance/{window.pk}/cancel/").status_code == 403
    client.post(f"{MAIN}/maintenance/{window.pk}/cancel/")
    assert "Maintenance of" not in words(as_user(ann).get(f"{MAIN}/slots/"))


def test_a_window_in_another_year_still_shows_its_time_of_day(ann, pool):
    start = datetime(timezone.now().year + 1, 6, 2, 8, 30, tzinfo=UTC)
    pool.maintenance_windows.create(starts_at=start, ends_at=start + timedelta(hours=1))
    text = words(as_user(ann).get(f"{MAIN}/maintenance/"))
    assert text.count(f"2 Jun {start.year} 08:30") == 2, "in the banner and in the table"
