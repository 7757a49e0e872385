"""Why a slot is idle and why a job went there, on the pages and through the API."""

from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Import, Job, Machine, Pool, Reservation
from matchmaking.services.explain import slot_reasons
from matchmaking.services.imports.requests import import_start
from matchmaking.services.imports.run import imports_run
from tests.pages.reading import MAIN, as_user, words
from tests.support.api import script_of
from tests.support.dumps import WHOLE_POOL, odd_ads, upload
from tests.support.pool import Node, cycle, set_policy, submit

SLOT = "slot1@node1"
PAGE = f"{MAIN}/slots/{SLOT}/"


def why(user, slot=SLOT, pool="main"):
    return script_of(user).get(f"/api/pools/{pool}/slots/{slot}/why").json()


def placement(user, job, pool="main"):
    return script_of(user).get(f"/api/pools/{pool}/jobs/{job}/placement").json()


def imported(admin, *dumps):
    record = import_start(actor=admin, name="old", files=[upload(dump) for dump in dumps])
    imports_run()
    return Import.objects.get(pk=record.pk).pool


def test_the_slot_table_leads_to_the_refusing_clause_and_no_secret(admin, ann, bob, node):
    set_policy(admin, START='TARGET.Project == "<b>"')
    secret = ["environment = KEY=hunter2", "requirements = MY.Environment == TARGET.Name"]
    submit(ann, *secret, count=3)
    client = as_user(bob)
    assert f'href="{PAGE}"' in client.get(f"{MAIN}/slots/").text
    page = client.get(PAGE)
    assert '== "<b>" is undefined for 3 jobs, for lack of Project.' in words(page)
    assert "MY.Environment == TARGET.Name 0 3 0 0 job 1.0" in words(as_user(ann).get(PAGE))
    hidden = why(bob)["job_clauses"][0]
    assert (hidden["false"], hidden["undefined"], hidden["missing"]) == (0, 3, ["Environment"])
    assert '"<b>"' not in page.text
    assert "hunter2" not in page.text + str(why(bob))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"has_left": True}, "absent"),
        ({"drain": "finish"}, "draining"),
        ({"layout_is_stale": True}, "new-layout"),
        ({"resting_until": timezone.now() + timedelta(days=1)}, "resting"),
        ({"resting_until": timezone.now() - timedelta(days=1)}, "next-cycle"),
    ],
)
def test_a_closed_machine_is_the_reason_whatever_waits(ann, node, change, cause):
    submit(ann, count=2)
    Machine.objects.update(**change)
    assert why(ann)["cause"] == cause


def test_a_slot_waits_for_the_negotiator_and_then_has_its_job(admin, ann, node):
    set_policy(admin, NEGOTIATOR_POST_JOB_RANK="-SlotID")
    submit(ann)
    Pool.objects.update(ticked_at=timezone.now() - timedelta(hours=1))
    assert [why(ann)[key] for key in ("cause", "job")] == ["paused", "1.0"]
    assert placement(ann, "1.0") == {"error": "No match of job 1.0 is on record."}
    cycle()
    set_policy(admin, NEGOTIATOR_POST_JOB_RANK="SlotID")
    page = words(as_user(ann).get(PAGE))
    assert "It is in use by job 1.0." in page
    assert "It beat slot2@node1 on NEGOTIATOR_POST_JOB_RANK." in page
    assert "NEGOTIATOR_POST_JOB_RANK (decides) -1 -2" in page
    assert "revision 2" in page


def test_a_promise_shows_and_its_reason_outlives_the_wait(admin, ann, bob, pool):
    node = Node(pool, slots=1)
    set_policy(admin, RANK='5 * (TARGET.Owner == "bob")')
    submit(ann)
    cycle()
    node.report()
    submit(bob)
    cycle()
    assert [why(ann)[key] for key in ("cause", "job")] == ["promised", "2.0"]
    node.report()
    node.end("1.0", "stopped")
    assert placement(ann, "2.0")["sentence"].endswith(
        "It preempted job 1.0 of ann@local: the slot's RANK preferred it, by 5 against 0."
    )


def test_the_rest_of_a_slot_is_too_little_and_then_reserved(ann, bob, pool):
    Node(pool)
    submit(ann)
    cycle()
    submit(bob, "request_cpus = 4")
    assert why(ann)["sentence"].endswith("1 job needs at least 4 cores, and it has 3.")
    Job.objects.update(status_since=timezone.now() - timedelta(days=1))
    cycle()
    assert Reservation.objects.exists()
    submit(ann, count=2)
    answer = why(ann)
    assert (answer["cause"], "job 2.0" in answer["sentence"]) == ("reserved", True)
    assert [stage["jobs"] for stage in answer["funnel"]] == [3, 3, 3, 2, 0, 0]


def test_a_slot_alone_gets_the_whole_pools_answer(admin, ann, bob, pool, monkeypatch):
    """It refuses a job only for the mark that another slot's reservation leaves on it."""
    first = Node(pool)
    submit(ann)
    cycle()
    submit(bob, "request_cpus = 4")
    Job.objects.update(status_since=timezone.now() - timedelta(days=1))
    cycle()
    first.report()
    first.end("1.0")
    Node(pool, "node2")
    set_policy(admin, "node2", START="TARGET.ReservedSlot =?= undefined")
    with monkeypatch.context() as patch:
        patch.delattr(slot_reasons, "explain_idle")
        alone = why(ann, "slot1@node2")
    monkeypatch.setattr(slot_reasons, "explain_alone", lambda *_: None)
    assert (alone["cause"], alone) == ("refuses", why(ann, "slot1@node2"))


def test_wrong_names_are_refused(ann, node):
    submit(ann, count=2)
    assert "no slot named" in why(ann, "a%00/b")["error"]
    assert as_user(ann).get(f"{MAIN}/slots/nope/").status_code == 404
    assert placement(ann, "1") == {"error": "Name one job, as in 12.3.", "field": "job"}


def test_a_snapshot_is_explained_and_its_placements_are_reckoned(admin):
    pool, client = imported(admin, *WHOLE_POOL), as_user(admin)
    pages = [words(client.get(f"/pools/old/slots/{slot.name}/")) for slot in pool.slots.all()]
    assert any("want this slot" in page for page in pages)
    assert any("This is a reckoning" in page for page in pages)
    running = pool.jobs.filter(status=Job.Status.RUNNING).first()
    assert placement(admin, running.label, "old")["reckoned"] is True


def test_a_placement_is_found_when_two_schedds_have_the_number(admin):
    job = {"MyType": "Job", "ClusterId": 1, "ProcId": 0, "JobStatus": 1, "Owner": "ann"}
    imported(admin, [job | {"GlobalJobId": f"{name}.example.org#1.0#1"} for name in "ab"])
    assert placement(admin, "1.0", "old") == {"error": "No match of job 1.0 is on record."}


def test_odd_ads_break_no_slots_page(admin):
    pool, client = imported(admin, odd_ads()), as_user(admin)
    pool.slots.filter(pk__in=list(pool.slots.values_list("pk", flat=True))[::2]).update(
        state="Unclaimed"
    )
    for slot in pool.slots.all():
        assert client.get(f"/pools/old/slots/{slot.name}/").status_code == 200


def test_a_user_is_not_the_htcondor_owner_of_the_same_name(admin, ann):
    slot = f'MyType = "Machine"\nName = "{SLOT}"\nState = "Unclaimed"\nCpus = 1\nMemory = 1024\n'
    slot += "Requirements = true\n\n"
    job = 'MyType = "Job"\nClusterId = 1\nProcId = 0\nJobStatus = 1\nOwner = "ann"\n'
    job += 'Environment = "KEY=hunter2"\nRequirements = MY.Environment == TARGET.Name\n\n'
    imported(admin, slot.encode(), job.encode())
    assert why(admin, pool="old")["job_clauses"][0]["false"] == 1
    assert why(ann, pool="old")["job_clauses"][0]["missing"] == ["Environment"]
