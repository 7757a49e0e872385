from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from matchmaking.models import Job, Machine, Preemption, Run, Slot, Submitter
from matchmaking.services.jobs.actions import job_hold, job_remove
from matchmaking.services.machines.draining import machine_drain
from matchmaking.services.policy.edits import policy_preview
from matchmaking.services.upkeep import pool_tick
from tests.support.pool import Node, act, cycle, job, set_policy, submit


def statuses():
    return {each.label: each.get_status_display() for each in Job.objects.all()}


@pytest.fixture
def contested(admin, ann, bob, pool):
    """Ann's job has the only slot, whose RANK prefers the job that Bob has just submitted."""
    node = Node(pool, slots=1)
    set_policy(admin, RANK='TARGET.Owner == "bob"')
    submit(ann)
    cycle()
    node.report()
    submit(bob)
    return node


def test_the_preempting_job_starts_in_the_slot_with_no_new_cycle(contested):
    assert cycle().preemptions == 1
    assert "as soon as job 1.0 has left" in job("2.0").reason
    contested.report()
    assert contested.wants == {"1.0": "vacate"}
    contested.end("1.0", "stopped")
    assert contested.wants == {"2.0": "run"}
    assert statuses() == {"1.0": "Idle", "2.0": "Running"}
    assert "Job 2.0 of bob@local took the slot" in job("1.0").events.last().message
    assert cycle().matches == 0


def test_a_promised_slot_is_not_matched_again(bob, contested):
    cycle()
    submit(bob)
    assert cycle().matches == 0
    assert Preemption.objects.count() == 1


def test_all_due_preemptions_happen_in_one_cycle(admin, ann, node):
    set_policy(admin, RANK="TARGET.JobPrio * 10")
    submit(ann, "priority = -10", count=2)
    cycle()
    submit(ann, "priority = 10", count=2)
    assert cycle().preemptions == 2


def test_an_idle_slot_is_taken_before_anyone_is_evicted(admin, pool, contested):
    Node(pool, "node2", slots=1)
    set_policy(admin, "node2", RANK="0")
    assert cycle().preemptions == 0
    assert job("2.0").slot_name == "slot1@node2"


def test_the_never_preempt_setting_is_obeyed(admin, contested):
    set_policy(admin, NEGOTIATOR_CONSIDER_PREEMPTION="false")
    assert cycle().matches == 0


def test_retirement_time_protects_a_job_until_it_is_over(admin, contested):
    set_policy(admin, MAXJOBRETIREMENTTIME="3600")
    assert cycle().matches == 0
    Run.objects.update(matched_at=F("matched_at") - timedelta(hours=1))
    contested.report()
    assert cycle().preemptions == 1


@pytest.mark.parametrize("service", [job_hold, job_remove])
def test_a_retiring_job_carries_on_when_its_preemptor_goes(admin, bob, contested, service):
    set_policy(admin, MAXJOBRETIREMENTTIME="3600", NEGOTIATOR_CONSIDER_EARLY_PREEMPTION="true")
    cycle()
    contested.report()
    assert (Slot.objects.get().activity, contested.wants) == ("Retiring", {"1.0": "run"})
    act(service, bob, "2.0")
    contested.report()
    assert Slot.objects.get().activity == "Busy"
    assert not Preemption.objects.exists()


def test_a_preempted_user_cannot_win_the_slot_back_by_priority(admin, ann, bob, pool):
    node = Node(pool, slots=1)
    set_policy(admin, PREEMPTION_REQUIREMENTS="true")
    submit(ann, count=2)
    cycle()
    node.report()
    submit(bob)
    assert cycle().preemptions == 1
    node.end("1.0", "stopped")
    Submitter.objects.filter(name="bob@local").update(real_priority=100)
    assert cycle().matches == 0
    assert statuses()["2.0"] == "Running"


def test_on_a_partitionable_slot_the_successor_gets_only_what_it_asks(admin, ann, bob, pool):
    node = Node(pool, cpus=4)
    set_policy(admin, RANK='TARGET.Owner == "bob"')
    submit(ann, "request_cpus = 4")
    cycle()
    node.report()
    submit(bob)
    cycle()
    node.end("1.0", "stopped")
    assert [slot.cpus for slot in Slot.objects.all()] == [3, 1]
    assert Run.objects.live().get().weight == 1


def test_a_promise_is_not_kept_once_start_refuses_the_job(admin, contested):
    cycle()
    set_policy(admin, START='TARGET.Owner != "bob"')
    contested.end("1.0", "stopped")
    assert statuses() == {"1.0": "Idle", "2.0": "Idle"}


def test_a_promise_ends_when_the_machine_falls_silent_or_drains(admin, pool, contested):
    cycle()
    Machine.objects.update(reported_at=timezone.now() - timedelta(minutes=5))
    pool_tick(pool_id=pool.pk)
    assert cycle().matches == Preemption.objects.count() == 0
    contested.report()
    assert cycle().preemptions == 1
    machine_drain(actor=admin, machine=contested.machine)
    assert cycle().matches == Preemption.objects.count() == 0


def test_a_new_rank_does_not_make_a_job_preempt_its_twin(admin, ann, node):
    submit(ann, count=3)
    cycle()
    set_policy(admin, RANK="5")
    assert cycle().matches == 0


def test_a_preview_names_whom_an_edit_would_evict(admin, ann, pool, node):
    submit(ann, count=3)
    cycle()
    for changes, evicted in [
        ({"RANK": "5"}, []),
        ({"RANK": "TARGET.ProcId"}, ["1.0"]),
        ({"PREEMPT": "TARGET.ProcId == 1"}, ["1.1"]),
    ]:
        assert policy_preview(actor=admin, pool=pool, changes=changes).evicted == evicted


def test_a_promise_is_kept_although_the_freed_slot_looks_different(admin, ann, bob, pool):
    node = Node(pool, cpus=4)
    set_policy(admin, RANK='TARGET.Owner == "bob"', START="DynamicSlot =?= true || RequestCpus > 3")
    submit(ann, "request_cpus = 4")
    cycle()
    node.report()
    submit(bob, 'requirements = TARGET.State == "Claimed"')
    cycle()
    node.end("1.0", "stopped")
    assert statuses() == {"1.0": "Idle", "2.0": "Running"}


def test_a_new_layout_ends_promises_and_spares_their_victims(admin, contested):
    set_policy(admin, MAXJOBRETIREMENTTIME="3600", NEGOTIATOR_CONSIDER_EARLY_PREEMPTION="true")
    cycle()
    set_policy(admin, NUM_SLOTS="1")
    contested.report()
    assert (Slot.objects.get().activity, Preemption.objects.count()) == ("Busy", 0)
