"""The overview, machines and priorities."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Machine, Pool, Submitter
from matchmaking.services.machines.enrolment import machine_join
from poolweb.templatetags.display import duration, megabytes, usage
from tests.pages.reading import HTMX, MAIN, as_user, job_rows, secret_in, words
from tests.support.pool import Node, cycle, set_policy, submit


def test_home_is_the_first_pools_overview_which_says_how_to_start(ann, pool):
    response = as_user(ann).get("/", follow=True)
    assert response.redirect_chain == [(f"{MAIN}/", 302)]
    assert "This pool has no machines" in words(response)
    assert "Submit one" in words(response)


def test_the_overview_counts_jobs_and_cores(ann, node):
    submit(ann, count=3)
    submit(ann, "hold = true")
    cycle()
    text = words(as_user(ann).get(f"{MAIN}/"))
    assert "Running 2 Idle 1 Held 1 Done in 24 h 0 Cores in use 2 of 2" in text
    assert "Machines up 1 of 1" in text
    assert "made 2 matches" in text


def test_the_overview_names_silent_and_faulty_machines(ann, pool, node):
    submit(ann)
    cycle()
    node.report()
    node.end("1.0", kind="failed", message="The disk is full.")
    Node(pool, "quiet")
    Machine.objects.filter(name="quiet").update(reported_at=timezone.now() - timedelta(hours=2))
    text = words(as_user(ann).get(f"{MAIN}/"))
    assert "1 machine is failing jobs. node1 The disk is full." in text
    assert "1 machine has gone silent. quiet For 2 h" in text
    assert "Machines up 1 of 2" in text


def test_a_stopped_negotiator_is_announced_even_by_a_refresh(ann, pool):
    client = as_user(ann)
    Pool.objects.update(ticked_at=timezone.now())
    assert "Matching is paused" not in client.get(f"{MAIN}/").text
    Pool.objects.update(ticked_at=timezone.now() - timedelta(minutes=5))
    assert "Matching is paused" in client.get(f"{MAIN}/").text
    assert "Matching is paused" in client.get(f"{MAIN}/jobs/", headers=HTMX).text


def test_machines_and_slots_show_state_and_activity(ann, node):
    submit(ann)
    cycle()
    client = as_user(ann)
    machines = words(client.get(f"{MAIN}/machines/?view=list"))
    assert "node1 Up 1 of 2" in machines
    assert "1 Claimed 1 Unclaimed" in machines
    claimed = words(client.get(f"{MAIN}/slots/", {"state": "Claimed"}))
    assert "slot1@node1 Claimed Busy" in claimed
    assert "slot2@node1" not in claimed
    assert "Nothing fits this filter." in words(client.get(f"{MAIN}/machines/", {"q": "gpu"}))


def test_a_machine_shows_its_jobs_effective_policy_and_ads(admin, ann, node):
    set_policy(admin, START="Cpus > 0")
    set_policy(admin, "node1", START="$(START) && Memory > 1")
    submit(ann)
    cycle()
    response = as_user(ann).get(f"{MAIN}/machines/node1/")
    assert job_rows(response) == ["1.0"]
    assert "START Cpus > 0 && Memory > 1 from this machine" in words(response)
    assert "RANK 0 from the default" in words(response)
    assert 'Name "slot2@node1"' in words(response)


def test_only_an_admin_gets_a_command_with_which_a_machine_joins(admin, ann, pool, settings):
    assert as_user(ann).post(f"{MAIN}/add-machine/").status_code == 403
    settings.PUBLIC_URL = "https://pool.example"
    command = secret_in(as_user(admin).post(f"{MAIN}/add-machine/", {"hours": 24}))
    shape = r"curl .* \| POOLWEB_JOIN_TOKEN=(\w+) python3 -I - --url https://pool\.example"
    machine_join(join_token=re.fullmatch(shape, command)[1], name="newcomer")
    assert "has not reported yet" in words(as_user(ann).get(f"{MAIN}/machines/newcomer/"))


def test_priorities_have_the_columns_of_condor_userprio(ann, pool):
    submit(ann)
    Submitter.objects.update(real_priority=1.25, in_use=2, accumulated_usage=3.21)
    text = words(as_user(ann).get(f"{MAIN}/priorities/"))
    assert "ann@local \N{EN DASH} \N{EN DASH} 2 1,250.00 1.25 1,000 3.2 core-seconds now" in text


@pytest.mark.parametrize(
    ("show", "amount", "text"),
    [
        (duration, -1, "0 s"),
        (duration, 61, "1 min 1 s"),
        (duration, 3659, "1 h"),
        (duration, 90_000, "1 d 1 h"),
        (usage, 900, "15.0 core-minutes"),
        (usage, 3.6e6, "1,000.00 core-hours"),
        (megabytes, 512, "512 MB"),
        (megabytes, 1536, "1.5 GB"),
        (megabytes, 10 * 1024**2, "10 TB"),
    ],
)
def test_amounts_come_in_a_fitting_unit(show, amount, text):
    assert show(amount) == text
