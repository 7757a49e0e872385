"""After a restore, a job that started since the backup must not be started a second time."""

import io

import pytest
from django.apps import apps
from django.utils import timezone

from matchmaking.formats.wait_sentences import RESTORED
from matchmaking.models import Job, Pool, Run
from matchmaking.services.attention import concerns_of
from matchmaking.services.backups.restoring import backup_restore
from matchmaking.services.backups.saving import backup_write
from matchmaking.services.backups.tables import tables_empty, tables_of
from matchmaking.services.cycle.cycles import leases_break
from matchmaking.services.runs.leases import leases_of
from matchmaking.services.upkeep import pool_tick
from tests.support.api import script_of
from tests.support.pool import Node, cycle, job, submit

pytestmark = pytest.mark.django_db(transaction=True)
PAGE = "/pools/main/leases/"


@pytest.fixture
def restore(settings, tmp_path):
    """Takes a backup, lets `meanwhile` happen, and goes back to the backup."""

    def restore(meanwhile):
        settings.DATA_DIR = tmp_path
        archive = io.BytesIO()
        backup_write(target=archive)
        meanwhile()
        tables_empty(tables_of(apps))
        backup_restore(source=io.BytesIO(archive.getvalue()))

    return restore


@pytest.fixture
def machines(pool, ann, restore):
    """`busy` runs job 1.0, which the restored server takes for idle. `spare` has reported."""
    spare, busy = Node(pool, "spare"), Node(pool, "busy")
    spare.report(leaving=True)
    submit(ann)
    restore(lambda: (cycle(), busy.report()))
    spare.report()
    assert (list(busy.runs), is_matched()) == (["1.0"], False)
    return spare, busy


def is_matched():
    cycle()
    return job("1.0").status != Job.Status.IDLE


def test_matching_waits_until_a_report_shows_that_the_stray_is_gone(machines):
    _, busy = machines
    leases_break()  # As `poolweb up` does when it starts.
    assert (busy.report().report_seconds, busy.runs) == (1, {})
    assert not is_matched()  # That reply might have been lost.
    busy.report()
    assert is_matched()


def test_it_waits_for_a_silent_machine_only_until_its_lease_is_over(machines):
    pool = Pool.objects.get()
    waiting = leases_of(pool).restore_wait
    assert waiting.names == ["busy"]
    assert (
        7200 < (waiting.until - timezone.now()).total_seconds() < 7330
    )  # with drift and the margin
    Pool.objects.update(lease_until=timezone.now())
    pool_tick(pool_id=pool.pk)
    assert leases_of(Pool.objects.get()).restore_wait is None
    assert is_matched()


def test_the_pages_show_the_wait_and_only_an_admin_ends_it(client, admin, ann, machines):
    client.force_login(ann)
    assert "Matching waits after a restore" in client.get("/pools/main/").text
    assert client.post(PAGE, {"resume": "1"}).status_code == 403
    assert script_of(ann).delete("/api/pools/main/leases/restore-wait").status_code == 403
    client.force_login(admin)
    assert "Resume matching now" in client.get(PAGE).text
    assert "restore" not in client.post(PAGE, {"resume": "1"}, follow=True).text.split("<main")[1]
    assert is_matched()


def test_whoever_asks_why_hears_of_the_restore(client, admin, ann, machines):
    pool, api = Pool.objects.get(), script_of(ann)
    assert job("1.0").wait_in(pool).sentence == RESTORED
    assert RESTORED in [each.sentence for each in concerns_of(pool, admin)]
    new = {"text": "executable = /bin/true\nqueue"}
    answer = api.post("/api/pools/main/submissions", new, content_type="application/json")
    assert RESTORED in answer.json()["warnings"]
    client.force_login(admin)
    assert RESTORED in client.get("/pools/main/").text
    assert "When the machines have reported" in client.get("/pools/main/negotiator/").text


def test_a_run_that_was_on_its_way_at_the_backup_is_not_sent(pool, ann, restore):
    node, _ = Node(pool, "node"), submit(ann)
    cycle()
    restore(lambda: Node(pool, "later"))
    assert (node.report().runs, Run.objects.get().outcome) == ([], "stopped")
