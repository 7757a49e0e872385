"""After a job's end a quick cycle gives out its slot, as a full one would have."""

from random import Random

import pytest
from django.db import transaction

from matchmaking.models import Pool, Run
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.upkeep import pool_tick
from tests.support.pool import Node, cycle, set_policy, submit

STATIC = {"NUM_SLOTS_TYPE_1": "4", "SLOT_TYPE_1": "1/4", "SLOT_TYPE_1_PARTITIONABLE": "false"}


def wanted_cycles(pool):
    last = pool.cycles.first().number
    cycle_run_wanted(pool_id=pool.pk)
    return [(it.is_refill, it.matches) for it in pool.cycles.filter(number__gt=last).reverse()]


def running():
    return sorted((run.job.label, run.slot_name) for run in Run.objects.live())


@pytest.mark.parametrize("seed", range(4))
def test_a_refill_matches_what_a_full_cycle_would(clock, pool, admin, ann, bob, seed):
    random = Random(seed)
    set_policy(admin, LICENCE_LIMIT="2", **(STATIC if seed % 2 else {}))
    nodes = [Node(pool, "a"), Node(pool, "b", memory_mb=4096)]
    submit(ann, "concurrency_limits = licence", "priority = 1", count=8)
    submit(ann, "request_memory = 500", count=10)
    cycle()
    submit(bob, "request_memory = 500 + 1000 * ($(Process) % 2)", count=10)
    cycle()
    for _ in range(6):
        node = random.choice(nodes)
        node.report()
        node.end(random.choice(sorted(node.runs)))
        with transaction.atomic():
            assert not cycle().is_refill
            expected = running()
            transaction.set_rollback(True)
        assert [is_refill for is_refill, _ in wanted_cycles(pool)] == [True]
        assert running() == expected


def test_a_job_that_returns_to_the_queue_gets_a_full_cycle(pool, ann, node):
    submit(ann, count=6)
    cycle()
    node.report()
    node.end("1.0")
    assert wanted_cycles(pool) == [(True, 1)]
    node.end("1.1", "lost")
    assert wanted_cycles(pool) == [(False, 1)]


def test_refills_do_not_put_off_the_full_cycle(pool, ann, node):
    submit(ann, count=6)
    due = cycle().next_due_at
    node.report()
    node.end("1.0")
    assert wanted_cycles(pool) == [(True, 1)]
    assert Pool.objects.get().cycle_due_at == due
    Pool.objects.update(cycle_due_at=pool.now)
    node.end("1.1")
    assert wanted_cycles(pool) == [(False, 1)]


def test_the_tick_makes_up_for_a_refill_whose_worker_died(pool, ann, node):
    submit(ann, count=5)
    cycle()
    node.report()
    node.end("1.0")
    Pool.objects.update(refill_wanted=False, lease_token="dead", lease_until=pool.now)
    assert pool_tick(pool_id=pool.pk)
    assert wanted_cycles(pool) == [(True, 1)]


def test_a_match_that_never_holds_does_not_spin_the_worker(pool, admin, ann, node):
    set_policy(admin, STARTD_ATTRS="RemoteUser", RemoteUser='"nobody@local"', RANK="1")
    submit(ann)
    cycle()
    assert [(each.matches, each.dropped) for each in pool.cycles.all()] == [(0, 1), (0, 1)]
