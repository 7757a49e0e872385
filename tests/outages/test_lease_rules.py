from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.formats.protocol import HeldLease
from matchmaking.models import Job, Machine, Pool, ServerPulse
from matchmaking.services.errors import InvalidError
from matchmaking.services.runs.leases import lease_set, leases_of
from matchmaking.services.runs.reports import machine_report
from matchmaking.services.runs.server_pulse import pulse_beat
from matchmaking.services.upkeep import pool_tick
from tests.support.pool import cycle, job, submit

HOUR = 3600


@pytest.fixture(autouse=True)
def started(ann, node):
    submit(ann)
    cycle()
    node.report()
    Pool.objects.update(ticking_since=ago(24))


def ago(hours):
    return timezone.now() - timedelta(hours=hours)


def confirm(node, hours):
    held = HeldLease(seconds=hours * HOUR, seconds_left=hours * HOUR)
    machine_report(machine=node.machine, report=node.facts().model_copy(update={"lease": held}))


def safety():
    found = leases_of(Pool.objects.get())
    hours = found.safe_until and round((found.safe_until - timezone.now()).total_seconds() / HOUR)
    return found.confirmed, hours


def status_after_tick(pool):
    pool_tick(pool_id=pool.pk)
    return job("1.0").status


def test_a_longer_lease_counts_only_once_the_machine_says_that_it_holds_it(admin, pool, node):
    assert safety() == (0, None)
    lease_set(actor=admin, pool=pool, seconds=12 * HOUR)
    assert Machine.objects.get().has_orders
    confirm(node, 2)  # The reply to this may be lost.
    assert safety() == (0, 2)
    confirm(node, 12)
    assert safety() == (1, 12)


def test_after_shortening_each_side_assumes_the_worse(admin, pool, node):
    lease_set(actor=admin, pool=pool, seconds=12 * HOUR)
    confirm(node, 12)
    lease_set(actor=admin, pool=pool, seconds=HOUR)
    confirm(node, 12)
    assert safety() == (1, 1)
    assert Machine.objects.get().lease_until > ago(-11.9)


@pytest.mark.parametrize("seconds", [0, 59, 31 * 86400, float("nan")])
def test_an_absurd_lease_is_refused(admin, pool, seconds):
    with pytest.raises(InvalidError, match="from a minute to 30 days"):
        lease_set(actor=admin, pool=pool, seconds=seconds)


def test_the_page_sets_it_and_names_who_has_not_confirmed(client, admin, node):
    confirm(node, 2)
    client.force_login(admin)
    page = client.post("/pools/main/leases/", {"hours": "12"}, follow=True).text
    assert "0 of 1" in page
    assert "node1" in page
    confirm(node, 12)
    assert "1 of 1" in client.get("/pools/main/leases/").text


def test_no_lease_runs_out_while_only_the_web_server_is_down(pool):
    Machine.objects.update(reported_at=ago(3), lease_until=ago(1))
    ServerPulse.objects.create(pk=1, beat_at=ago(3), unbroken_since=ago(24))
    assert status_after_tick(pool) == Job.Status.RUNNING
    pulse_beat()
    assert status_after_tick(pool) == Job.Status.RUNNING
    ServerPulse.objects.update(unbroken_since=ago(0.1))
    assert status_after_tick(pool) == Job.Status.IDLE


def test_a_jump_of_the_servers_clock_shortens_no_lease(pool):
    Machine.objects.update(reported_at=ago(3), lease_until=ago(1))
    pulse_beat(clock_jump=timedelta(hours=3))
    ServerPulse.objects.update(unbroken_since=ago(0.1))
    assert status_after_tick(pool) == Job.Status.RUNNING
