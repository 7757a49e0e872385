from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Job, Machine, Pool, Run, Slot
from matchmaking.services.errors import ConflictError, UnauthenticatedError
from matchmaking.services.machines.enrolment import (
    join_token_create,
    machine_authenticate,
    machine_join,
)
from matchmaking.services.runs.reports import machine_report
from matchmaking.services.upkeep import pool_tick
from tests.support.pool import cycle, job, submit


@pytest.fixture
def started(ann, node):
    submit(ann)
    cycle()
    node.report()


def ago(**length):
    return timezone.now() - timedelta(**length)


def test_the_agent_is_told_what_to_start(ann, node):
    submit(ann, "arguments = \"a 'b c' $(Process) $$(Machine)\"", 'environment = "K=v"')
    cycle()
    assert Machine.objects.get().has_orders
    node.report()
    launch = node.launches["1.0"]
    assert (launch.executable, launch.arguments) == ("/bin/true", ["a", "b c", "0", "node1"])
    assert (launch.environment["K"], launch.user_number) == ("v", ann.pk)
    assert not Machine.objects.get().has_orders


def test_an_argument_that_the_slot_cannot_fill_holds_the_job(ann, node):
    submit(ann, "arguments = $$(NoSuch)")
    cycle()
    assert node.report().runs == []
    assert job("1.0").status == Job.Status.HELD
    assert "$$(NoSuch)" in job("1.0").reason


def test_a_lost_reply_is_sent_again(ann, node):
    submit(ann)
    cycle()
    lost = machine_report(machine=node.machine, report=node.facts())
    assert machine_report(machine=node.machine, report=node.facts()).runs == lost.runs != []


def test_an_exit_completes_the_job_once_however_often_it_is_reported(started, node):
    facts = node.facts()
    node.end("1.0", exit_code=3)
    assert machine_report(machine=node.machine, report=facts).runs == []
    done = job("1.0")
    assert (done.status, done.exit_code, done.starts) == (Job.Status.COMPLETED, 3, 1)
    assert [event.kind for event in done.events.all()] == [
        "matched",
        "started",
        "exited",
        "completed",
    ]
    assert not Slot.objects.exclude(state="Unclaimed", claim={}).exists()


def test_a_signal_is_named(started, node):
    node.end("1.0", exit_signal=11)
    assert job("1.0").events.get(kind="exited").message == "Was ended by signal 11 (SIGSEGV)."


def test_a_job_that_cannot_start_is_held_with_the_cause(started, node):
    node.end("1.0", "failed", message="No interpreter.", hold_code=6)
    held = job("1.0")
    assert (held.status, held.hold_code, held.reason) == (Job.Status.HELD, 6, "No interpreter.")


def test_a_faulty_machine_costs_no_job_and_rests(started, node):
    node.end("1.0", "failed", message="The disk is full.")
    assert cycle().matches == 0
    assert job("1.0").status == Job.Status.IDLE
    assert Machine.objects.get().fault == "The disk is full."
    Machine.objects.update(resting_until=timezone.now())
    assert cycle().matches == 1


def test_a_silent_machine_keeps_its_jobs_for_the_lease(started, pool):
    Pool.objects.update(ticking_since=ago(days=1))
    Machine.objects.update(reported_at=ago(hours=1))
    pool_tick(pool_id=pool.pk)
    assert job("1.0").status == Job.Status.RUNNING


def test_after_the_lease_the_job_is_requeued_and_a_late_result_refused(started, pool, node):
    Pool.objects.update(ticking_since=ago(days=1))
    Machine.objects.update(reported_at=ago(hours=3), lease_until=ago(hours=1))
    pool_tick(pool_id=pool.pk)
    node.end("1.0")
    assert job("1.0").status == Job.Status.IDLE
    assert Run.objects.get().outcome == "lost"


def test_a_server_back_from_an_outage_waits_for_late_results(started, pool, node):
    Pool.objects.update(ticking_since=ago(days=1), ticked_at=ago(hours=3))
    Machine.objects.update(reported_at=ago(hours=3), lease_until=ago(hours=1))
    pool_tick(pool_id=pool.pk)
    node.end("1.0")
    assert job("1.0").status == Job.Status.COMPLETED


def test_a_match_that_a_silent_machine_never_heard_of_goes_back_at_once(ann, pool, node):
    submit(ann)
    cycle()
    Machine.objects.update(reported_at=ago(minutes=2))
    pool_tick(pool_id=pool.pk)
    assert (job("1.0").status, job("1.0").starts) == (Job.Status.IDLE, 0)


def test_a_leaving_agent_gets_no_new_job(ann, node):
    submit(ann)
    cycle()
    assert node.report(leaving=True).runs == []
    assert cycle().matches == 0


def test_a_new_layout_waits_for_running_jobs(ann, started, node):
    node.hardware.slots = 3
    node.report()
    submit(ann)
    assert (cycle().matches, Slot.objects.count()) == (0, 2)
    node.end("1.0")
    assert (cycle().matches, Slot.objects.count()) == (1, 3)


def test_a_join_token_enrols_machines_but_cannot_displace_one(admin, pool, node):
    token = join_token_create(actor=admin, pool=pool)
    assert machine_authenticate(machine_join(join_token=token, name="node2")).name == "node2"
    with pytest.raises(ConflictError, match="node1 is in the pool"):
        machine_join(join_token=token, name="node1")
    pool.join_tokens.update(expires_at=ago(seconds=1))
    with pytest.raises(UnauthenticatedError):
        machine_join(join_token=token, name="node3")


@pytest.mark.parametrize(
    "line", ['arguments = "$$([substr(""\u00e9"",0,1)])"', '+KillSig = substr("\u00e9",0,1)']
)
def test_half_a_character_holds_its_own_job_and_no_other(ann, node, line):
    submit(ann, line)
    submit(ann)
    cycle()
    assert node.report().model_dump_json()
    assert (job("1.0").status, list(node.runs)) == (Job.Status.HELD, ["2.0"])
