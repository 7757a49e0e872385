"""Simulations, from the page and the API to the simulator's loop."""

import json
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from matchmaking.models import Job, Simulation
from matchmaking.services.accounts.users import token_create
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError
from matchmaking.services.simulations import requests as simulations
from matchmaking.services.simulations import run as simulations_run
from matchmaking.services.simulations.input import simulation_input
from matchmaking.services.simulations.requests import simulation_cancel, simulation_start
from tests.pages.reading import HTMX, MAIN, as_user
from tests.support.pool import Node, cycle, submit

RANK = {"RANK": 'TARGET.Owner == "bob"'}


@pytest.fixture
def busy(pool, ann, bob):
    node = Node(pool, cpus=2)
    submit(ann, count=4)
    cycle()
    node.report()
    submit(bob, "+ExpectedRuntime = 120")
    return node


def start(admin, pool, changes=RANK, **options):
    return simulation_start(actor=admin, pool=pool, changes=changes, **{"hours": 3, **options})


def finish(record):
    simulations_run.simulations_run()
    record.refresh_from_db()
    return record


def test_the_review_leads_to_a_result_and_back(admin, pool, busy):
    client, changes = as_user(admin), {"RANK": 'TARGET.Owner ==\n  "bob"', "START": None}
    before = list(Job.objects.values())
    url = client.post(f"{MAIN}/simulations/", {"changes": json.dumps(changes), "group": ""}).url
    assert Simulation.objects.get().changes == changes
    assert "Waiting its turn" in client.get(url).text
    result = finish(Simulation.objects.get()).result
    assert list(Job.objects.values()) == before
    assert result["run_times"] == {
        "measured": 0,
        "declared": 1,
        "siblings": 0,
        "user": 0,
        "default": 4,
    }
    assert (result["present"]["preempted"], result["proposed"]["preempted"]) == (0, 1)
    assert client.get(url, headers=HTMX)["HX-Redirect"] == url
    page = client.get(url)
    assert "falls from 1 h to 0 min" in page.text
    assert "falls from 1 h to 0 min" in client.get(f"{MAIN}/simulations/").text
    review = page.context["review"]
    fields = dict(review["fields"], based_on=pool.policy_number)
    assert client.post(review["url"], fields).context["review"]["differences"]


def test_a_new_layout_comes_when_the_machine_is_empty(admin, pool, busy):
    result = finish(start(admin, pool, {"NUM_CPUS": "3"})).result
    assert (result["present"]["cores"], result["proposed"]["cores"]) == (2, 3)
    ann = result["by_user"][0]
    assert ann["proposed"]["median"] == ann["proposed"]["p90"] == ann["present"]["median"]
    assert ann["present"]["p90"]["seconds"] > ann["proposed"]["p90"]["seconds"] >= 3540


def test_a_drain_that_has_ended_is_forgotten(admin, pool, busy):
    """The machine's row is kept from one simulation to the next."""
    pool.machines.update(layout_is_stale=True, drain="finish")
    assert simulation_input(start(admin, pool, RANK))[0].closed
    pool.machines.update(drain="")
    assert not simulation_input(start(admin, pool, RANK))[0].closed


def test_a_past_day_through_the_api(admin, pool, busy):
    busy.end("1.0", exit_code=0)
    busy.report()
    client = Client(headers={"Authorization": f"Bearer {token_create(user=admin, name='t')}"})
    asked = {"changes": RANK, "since": timezone.now() - timedelta(hours=1), "hours": 2}
    url = "/api/pools/main/simulations"
    number = client.post(url, asked, content_type="application/json").json()["id"]
    simulations_run.simulations_run()
    result = client.get(f"{url}/{number}").json()["result"]
    assert (result["jobs"], result["run_times"]["measured"]) == (5, 1)
    assert [each["state"] for each in client.get(url).json()["items"]] == ["done"]
    assert client.post(f"{url}/{number}/cancel").status_code == 409


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"settings": "RANK = (1"}, "RANK: "),
        ({"settings": "RANK = 1\nSTART == 2"}, "Line 2 is not NAME = text"),
        ({"settings": "RANK = 1\nrank = 2"}, "a second time"),
        ({"day": "2999-01-01"}, "Choose a time in the pool"),
        ({"machine": "nowhere"}, "nowhere"),
    ],
)
def test_a_bad_form_keeps_its_text(admin, pool, typed, error):
    data = {"settings": "RANK = 1", "hours": 1, "default_minutes": 5} | typed
    page = as_user(admin).post(f"{MAIN}/simulations/", data)
    assert error in str(page.context["form"].errors)
    assert data["settings"] in page.text
    assert not Simulation.objects.exists()


def test_refusals_and_limits(admin, ann, pool, monkeypatch):
    with pytest.raises(ForbiddenError):
        start(ann, pool)
    assert as_user(ann).get(f"{MAIN}/simulations/").status_code == 403
    assert as_user(admin).post(f"{MAIN}/simulations/", {"changes": "[1]"}).status_code == 400
    with pytest.raises(InvalidError, match="168 hours"):
        start(admin, pool, hours=169)
    records = [start(admin, pool) for _ in range(simulations.MOST_UNFINISHED)]
    with pytest.raises(ConflictError, match="are queued"):
        start(admin, pool)
    assert finish(records[0]).error == "The pool has no slots to simulate."
    monkeypatch.setattr(simulations, "MOST_KEPT", 2)
    newest = start(admin, pool)
    assert list(Simulation.objects.all()) == [newest, records[-1]]


def test_a_crash_a_deadline_and_a_cancel_each_end_it(admin, pool, busy, monkeypatch):
    crashed = start(admin, pool)
    Simulation.objects.update(state=Simulation.State.RUNNING)
    assert finish(crashed).error == simulations_run.INTERRUPTED

    record, read = start(admin, pool), simulations_run.simulation_input

    def cancelling(running):
        simulation_cancel(actor=admin, pool=pool, number=running.pk)
        return read(running)

    with monkeypatch.context() as patch:
        patch.setattr(simulations_run, "simulation_input", cancelling)
        assert (finish(record).state, record.result) == ("cancelled", None)

    monkeypatch.setattr(simulations_run, "DEADLINE_MINUTES", 0)
    assert finish(start(admin, pool)).error == simulations_run.TOO_SLOW
