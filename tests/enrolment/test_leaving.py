from datetime import timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Job, Machine, Pool, Run
from matchmaking.services.errors import ForbiddenError, UnauthenticatedError
from matchmaking.services.machines.draining import group_resume, machine_resume
from matchmaking.services.machines.enrolment import (
    join_token_create,
    machine_authenticate,
    machine_join,
)
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.machines.retirement import machine_retire, machine_revoke
from matchmaking.services.upkeep import pool_tick
from tests.pages.reading import MAIN, as_user, job_rows, words
from tests.support.pool import Node, cycle, job, submit

LONG_AGO = timezone.now() - timedelta(days=1)


@pytest.fixture
def working(admin, ann, pool, node):
    """node1, of the group lab, runs job 1.0."""
    group_change(actor=admin, pool=pool, name="lab", definition=GroupDefinition(["node1"]))
    submit(ann)
    cycle()
    node.report()
    Pool.objects.update(ticking_since=LONG_AGO)
    return node


def settle(pool):
    pool_tick(pool_id=pool.pk)
    return cycle().matches


def end_lease():
    Machine.objects.filter(name="node1").update(lease_until=LONG_AGO)


@pytest.mark.parametrize("service", [machine_retire, machine_revoke])
def test_only_an_admin_removes_a_machine(ann, pool, node, service):
    with pytest.raises(ForbiddenError):
        service(actor=ann, pool=pool, name="node1")


def test_a_revoked_machines_jobs_wait_for_their_lease(admin, ann, pool, working):
    as_user(admin).post(f"{MAIN}/revoke/node1/")
    with pytest.raises(UnauthenticatedError):
        working.report()
    assert "credential was revoked" in words(as_user(ann).get(f"{MAIN}/machines/node1/"))
    submit(ann)
    assert settle(pool) == 0
    Node(pool, "node2", slots=2)
    assert (settle(pool), job("1.0").runs.count()) == (1, 1)
    end_lease()
    assert settle(pool) == 1
    assert [run.machine.name for run in job("1.0").runs.all()] == ["node1", "node2"]
    credential = machine_join(join_token=join_token_create(actor=admin, pool=pool), name="node1")
    assert machine_authenticate(credential).revoked_at is None


def test_a_retired_machine_finishes_its_jobs_and_leaves_only_history(admin, ann, pool, working):
    client = as_user(admin)
    assert "Being retired" in words(client.post(f"{MAIN}/retire/node1/", follow=True))
    submit(ann)
    working.report()
    assert (settle(pool), working.wants) == (0, {"1.0": "run"})
    working.end("1.0")
    assert settle(pool) == 0
    assert (pool.machines.count(), pool.slots.count()) == (0, 0)
    assert machine_authenticate(working.credential) is None
    for page in ("", "machines/?view=list", "slots/", "machine-groups/"):
        assert "/machines/node1/" not in client.get(f"{MAIN}/{page}", follow=True).text
    assert (job("1.0").status, Run.objects.get().machine.name) == (Job.Status.COMPLETED, "node1")
    assert "slot1@node1 (retired)" in words(client.get(f"{MAIN}/jobs/1.0/"))
    retired = client.get(f"{MAIN}/machines/node1/", follow=True)
    assert "Retired machines" in words(retired)
    its_jobs = "/jobs/?who=everyone&amp;machine=node1"
    assert its_jobs in retired.text
    assert job_rows(client.get(MAIN + its_jobs.replace("&amp;", "&"))) == ["1.0"]

    successor = Node(pool, "node1")
    assert successor.machine != working.machine
    assert (settle(pool), pool.machine_groups.get().members) == (1, [])


def test_retiring_at_once_moves_a_job_when_its_end_is_confirmed(admin, pool, working):
    Node(pool, "node2")
    machine_retire(actor=admin, pool=pool, name="node1", at_once=True)
    working.report()
    assert (settle(pool), working.wants) == (0, {"1.0": "vacate"})
    working.end("1.0", "stopped")
    assert settle(pool) == 1
    assert [each.name for each in pool.machines.all()] == ["node2"]


def test_a_dead_machine_retires_after_its_lease_and_raises_no_alert(admin, pool, working):
    Machine.objects.update(reported_at=LONG_AGO)
    Node(pool, "node2")
    assert pool.machines.silent(timezone.now())
    machine_retire(actor=admin, pool=pool, name="node1", at_once=True)
    assert not pool.machines.silent(timezone.now())
    assert (settle(pool), pool.machines.count()) == (0, 2)
    end_lease()
    assert (settle(pool), pool.machines.count()) == (1, 1)


def test_resuming_the_machine_but_not_its_group_calls_a_retirement_off(admin, pool, working):
    machine_retire(actor=admin, pool=pool, name="node1")
    assert group_resume(actor=admin, group=pool.machine_groups.get()) == 0
    machine_resume(actor=admin, machine=working.machine)
    working.end("1.0")
    settle(pool)
    assert pool.machines.open_for_jobs(timezone.now()).count() == 1
