"""The mirror and the check, against real daemons."""

from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking import bridge
from matchmaking.models import Job, Slot
from matchmaking.services.mirror import connections
from matchmaking.services.mirror.chores import mirror_chores_run
from matchmaking.services.mirror.connection_check import connection_check, findings_grouped
from matchmaking.services.mirror.htcondor import access_to, connection_of
from matchmaking.services.mirror.refresh import machines_refresh, priorities_refresh
from matchmaking.services.samples import sample_latest
from matchmaking.services.simulations.requests import simulation_start
from matchmaking.services.simulations.run import simulations_run
from tests.htcondor.acting import schedd_read
from tests.support.htcondor import HOSTS, NODES
from tests.support.mirrors import mirror_refresh


def test_the_mirror_follows_both_schedds_and_its_pages_show_it(condor, mirror, ann, admin, client):
    running = condor.submit(
        "environment = KEY=hush\nrequirements = PartitionableSlot || DynamicSlot"
    )
    hopeless = condor.submit("request_memory = 99999", user="bob", node="node2", count=2)
    held = condor.submit("hold = true", user="dave", node="node2")

    def dynamic_slots():
        return [(it.get("JobId"), it["Activity"]) for it in condor.slots() if it.get("DynamicSlot")]

    condor.wait_for(lambda: dynamic_slots() == [(f"{running}.0", "Busy")], "its dynamic slot")
    mirror_refresh(mirror)

    assert not [each.error for each in mirror.daemons.all() if each.error]
    queue = [ad for node in NODES for ad in condor.jobs(node=node)]
    assert Counter(each.status for each in mirror.jobs.queued()) == {2: 1, 1: 2, 5: 1}
    assert {(it.submission.schedd, it.label) for it in mirror.jobs.queued()} == {
        tuple(ad["GlobalJobId"].split("#")[:2]) for ad in queue
    }
    assert set(mirror.slots.values_list("name", flat=True)) == {it["Name"] for it in condor.slots()}
    assert mirror.slots.get(kind=Slot.Kind.DYNAMIC).parent.name == f"slot1@{HOSTS[1]}"
    assert mirror.domain == "example.org"
    assert mirror.submitters.get(name="alice@example.org").factor == 1000
    job = mirror.jobs.get(submission__schedd=HOSTS[0], submission__cluster_id=running)
    assert job.submission.user == ann
    assert mirror.jobs.filter(status=Job.Status.IDLE)[0].wait.sentence.startswith(
        "By our reckoning"
    )

    mirror.daemons.update(due_at=timezone.now() + timedelta(hours=1))
    mirror_chores_run(mirror)
    assert sample_latest(mirror).levels["jobs_by_state"] == {"running": 1, "idle": 2, "held": 1}
    client.force_login(admin)
    for path in (
        *("", "jobs/?who=everyone", "jobs/holds/", "machines/", "slots/", "priorities/", "usage/"),
        *("policy/", "negotiator/", "connection/", f"machines/{HOSTS[1]}/"),
        *(f"slots/slot1@{HOSTS[1]}/", f"jobs/{hopeless}.0/?schedd={HOSTS[1]}"),
    ):
        page = client.get(f"/pools/campus/{path}")
        assert (path, page.status_code) == (path, 200)
        assert "own reckoning" in page.text
        assert condor.token.rpartition(".")[2] not in page.text

    simulation = simulation_start(actor=admin, pool=mirror, changes={"START": "false"}, hours=1)
    simulations_run()
    simulation.refresh_from_db()
    assert (simulation.state, simulation.error) == ("done", "")

    condor.run("condor_rm", held, node="node2")
    condor.run("condor_hold", running)
    condor.run("condor_userprio", "-setfactor", "alice@example.org", "250")
    try:
        priorities_refresh(mirror)
    finally:
        condor.run("condor_userprio", "-setfactor", "alice@example.org", "1000")
    condor.wait_for(lambda: not condor.jobs(held, node="node2"), "the job to leave")
    for node in NODES:
        schedd_read(mirror, node)
    assert machines_refresh(mirror, [HOSTS[0]]) == {}
    job.refresh_from_db()
    assert job.status == Job.Status.HELD
    removed = mirror.jobs.get(submission__schedd=HOSTS[1], submission__cluster_id=held)
    assert "condor_rm" in removed.reason
    assert mirror.submitters.get(name="alice@example.org").factor == 250
    assert "DaemonStartTime" in mirror.machines.get(name=HOSTS[0]).ad


def test_a_frozen_daemon_meets_the_deadline(condor, mirror):
    request = {"schedd": HOSTS[1], "owner": "alice", "mark": "x"}
    with condor.frozen("schedd", "node2"), pytest.raises(bridge.DeadlineError):
        bridge.call(access_to(mirror), "spooling.find", request, seconds=1)


@pytest.fixture
def checked(condor, admin, settings, tmp_path):
    settings.DATA_DIR = tmp_path
    pool = connections.connection_create(
        actor=admin, name="campus", collector=condor.collector, token=condor.token
    )

    def missing_with(token, collector=condor.collector):
        connections.token_replace(actor=admin, pool=pool, token=token, collector=collector)
        connection_check(pool)
        found = findings_grouped(connection_of(pool))
        assert found
        return {each.ability: f"{each.problem}\n{each.remedy}" for each in found if each.problem}

    return missing_with


def test_the_check_tells_why_a_token_gets_nowhere(condor, checked):
    stranger = condor.new_token("eve@example.org")
    forged = condor.token[:-8] + "AAAAAAAA"
    assert "ALLOW_READ = $(ALLOW_READ) eve@example.org" in checked(stranger)["Read machines"]
    assert "It rejects the token" in checked(forged)["Read machines"]


def test_the_check_names_the_settings_that_an_identity_lacks(condor, checked):
    assert checked(condor.token) == {}
    missing = checked(condor.token_of("carol"))
    assert not any(ability.startswith("Read") for ability in missing)
    assert "QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS) carol" in missing["Submit for users"]
    for ability in ("Drain", "Set priority factors", "Set START and RANK"):
        assert "ALLOW_ADMINISTRATOR = $(ALLOW_ADMINISTRATOR) carol@example.org" in missing[ability]
