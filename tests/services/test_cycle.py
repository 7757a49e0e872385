from datetime import timedelta

import pytest
from django.db import IntegrityError, transaction
from django.utils import timezone

from matchmaking.models import Job, Machine, Pool, Run, Slot
from matchmaking.services.cycle import cycles, snapshots
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.jobs.actions import job_hold, job_release
from matchmaking.services.upkeep import pool_tick
from tests.support.pool import Node, act, cycle, job, set_policy, submit
from tests.support.waiting import wait_for


def running():
    return [each.label for each in Job.objects.filter(status=Job.Status.RUNNING)]


@pytest.fixture
def while_planning(monkeypatch):
    """Make something happen between the next cycle's snapshot and its commit."""

    def arrange(interference):
        negotiate = snapshots.negotiate

        def interrupted(*args):
            monkeypatch.setattr(snapshots, "negotiate", negotiate)
            interference()
            return negotiate(*args)

        monkeypatch.setattr(snapshots, "negotiate", interrupted)

    return arrange


def test_jobs_fill_the_slots_and_the_rest_say_why_they_wait(ann, node):
    submit(ann, count=3)
    record = cycle()
    assert running() == ["1.0", "1.1"]
    assert (record.matches, record.idle_jobs, sum(record.waiting.values())) == (2, 3, 1)
    assert job("1.2").wait.sentence
    assert {(slot.state, slot.activity) for slot in Slot.objects.all()} == {("Claimed", "Busy")}


def test_higher_job_priority_goes_first(ann, node):
    submit(ann, count=2)
    submit(ann, "priority = 5", count=2)
    cycle()
    assert running() == ["2.0", "2.1"]


def test_requirements_of_the_job_are_obeyed(ann, node):
    submit(ann, "requirements = SlotID == 2", count=2)
    cycle()
    assert [(run.job.label, run.slot_name) for run in Run.objects.all()] == [("1.0", "slot2@node1")]


def test_start_sees_the_job(admin, ann, bob, node):
    set_policy(admin, START='TARGET.Owner == "bob"')
    submit(ann)
    submit(bob)
    cycle()
    assert running() == ["2.0"]
    assert job("1.0").wait.cause == "refused"


def test_a_jobs_rank_comes_before_best_fit_and_best_fit_after_it(ann, pool):
    Node(pool, "big", memory_mb=64_000)
    Node(pool, "small", memory_mb=4_000)
    submit(ann, "rank = Memory")
    submit(ann)
    cycle()
    assert (job("1.0").slot_name, job("2.0").slot_name) == ("slot1_1@big", "slot1_2@big")
    Run.objects.all().delete()
    Slot.objects.filter(kind="Partitionable").update(cpus=4)
    submit(ann)
    cycle()
    assert job("3.0").slot_name == "slot1_1@small"


def test_pre_job_rank_overrules_the_jobs_rank(admin, ann, node):
    set_policy(admin, NEGOTIATOR_PRE_JOB_RANK="SlotID")
    submit(ann, "rank = 0 - SlotID")
    cycle()
    assert job("1.0").slot_name == "slot2@node1"


def test_two_users_share_equally(ann, bob, pool):
    Node(pool, slots=4)
    submit(ann, count=4)
    submit(bob, count=4)
    cycle()
    assert running() == ["1.0", "1.1", "2.0", "2.1"]


def test_a_partitionable_slot_is_cut_to_requests_and_gets_them_back(ann, pool):
    node = Node(pool, cpus=4, memory_mb=8192)
    submit(ann, "request_cpus = 2", "request_memory = 3000", count=3)
    cycle()
    node.report()
    assert [(slot.name, slot.cpus, slot.memory_mb) for slot in Slot.objects.all()] == [
        ("slot1@node1", 0, 2192),
        ("slot1_1@node1", 2, 3000),
        ("slot1_2@node1", 2, 3000),
    ]
    node.end("1.0")
    node.end("1.1")
    assert [(slot.cpus, slot.memory_mb) for slot in Slot.objects.all()] == [(4, 8192)]


def test_a_job_held_during_the_cycle_does_not_start(ann, node, while_planning):
    submit(ann, count=3)
    while_planning(lambda: act(job_hold, ann, "1.0"))
    cycle()
    assert running() == ["1.1", "1.2"]
    assert [each.dropped for each in Pool.objects.get().cycles.all()] == [0, 1]


def test_a_policy_edit_during_the_cycle_voids_its_plan(admin, ann, node, while_planning):
    submit(ann)
    while_planning(lambda: set_policy(admin, START="false"))
    cycle()
    assert running() == []


def test_a_new_layout_during_the_cycle_voids_its_matches(ann, node, while_planning):
    submit(ann, count=2)
    node.hardware.slots = 1
    while_planning(node.report)
    cycle()
    assert running() == ["1.0"]


def test_a_load_report_during_the_cycle_voids_nothing(ann, node, while_planning):
    submit(ann)
    node.readings.load_avg = 3.0
    while_planning(node.report)
    assert cycle().matches == 1


def test_a_worker_that_lost_its_lease_commits_nothing(ann, node, while_planning):
    submit(ann)
    while_planning(lambda: Pool.objects.update(lease_token="another worker"))
    assert cycle() is None
    assert running() == []


def test_a_dead_workers_lease_runs_out(ann, pool, node):
    submit(ann)
    Pool.objects.update(lease_token="dead", lease_until=timezone.now() + timedelta(seconds=30))
    cycle_run_wanted(pool_id=pool.pk)
    assert running() == []
    Pool.objects.update(lease_until=timezone.now())
    cycle_run_wanted(pool_id=pool.pk)
    assert running() == ["1.0"]


def test_a_tick_asks_for_a_cycle_only_when_one_is_due(pool, node):
    cycle()
    assert not pool_tick(pool_id=pool.pk)
    Pool.objects.update(cycle_due_at=timezone.now())
    assert pool_tick(pool_id=pool.pk)


def test_a_silent_machine_gets_no_job_until_it_reports(ann, pool, node):
    Machine.objects.update(reported_at=timezone.now() - timedelta(minutes=5))
    submit(ann)
    cycle()
    assert running() == []
    node.report()
    cycle_run_wanted(pool_id=pool.pk)
    assert running() == ["1.0"]


def test_a_released_job_waits_for_its_last_run_to_end(ann, node):
    submit(ann)
    cycle()
    node.report()
    act(job_hold, ann, "1.0")
    act(job_release, ann, "1.0")
    assert cycle().matches == 0
    node.end("1.0", "stopped")
    assert cycle().matches == 1


def test_the_database_refuses_a_second_live_run(ann, node):
    submit(ann)
    cycle()
    twin = Run.objects.get()
    twin.pk, twin.token, twin.slot = None, "twin", Slot.objects.get(state="Unclaimed")
    with pytest.raises(IntegrityError), transaction.atomic():
        twin.save()


@pytest.mark.django_db(transaction=True)
def test_a_long_cycle_renews_its_lease(ann, node, while_planning, monkeypatch):
    monkeypatch.setattr(cycles, "LEASE", timedelta(seconds=0.3))

    def outlast_the_lease():
        first = Pool.objects.get().lease_until
        wait_for(lambda: Pool.objects.get().lease_until > first + cycles.LEASE, "two renewals")

    submit(ann)
    while_planning(outlast_the_lease)
    assert cycle().matches == 1
