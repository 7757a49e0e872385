"""Factors, floors, ceilings, groups, limits and layouts, as a live pool applies them."""

from collections import Counter

import pytest

from matchmaking.models import Machine, Run, Slot
from matchmaking.services.accounting.submitters import submitter_update
from matchmaking.services.errors import ForbiddenError, InvalidError, NotFoundError
from matchmaking.services.policy.edits import BadSettingError, policy_preview
from tests.support.pool import Node, cycle, job, set_policy, submit


def shares():
    cycle()
    names = Run.objects.live().values_list("submitter__name", flat=True)
    return Counter(name.removesuffix("@local") for name in names)


@pytest.mark.parametrize(
    ("changes", "anns"),
    [({}, 6), ({"factor": 500}, 8), ({"ceiling": 2}, 2), ({"factor": 1e6, "floor": 3}, 3)],
)
def test_an_admin_tilts_the_shares(admin, ann, bob, pool, changes, anns):
    Node(pool, slots=12)
    submitter_update(actor=admin, pool=pool, name="ann", changes=changes)
    submit(ann, count=12)
    submit(bob, count=12)
    assert shares() == shares() == {"ann": anns, "bob": 12 - anns}


def test_bad_priority_settings_are_refused(admin, ann, pool):
    for actor, name, changes, error in [
        (ann, "ann", {"factor": 1}, ForbiddenError),
        (admin, "nobody", {"factor": 1}, NotFoundError),
        (admin, "ann", {"factor": float("nan")}, InvalidError),
        (admin, "ann", {"floor": 3, "ceiling": 2}, InvalidError),
    ]:
        with pytest.raises(error):
            submitter_update(actor=actor, pool=pool, name=name, changes=changes)
    assert not pool.submitters.exists()


def test_group_quotas_count_running_jobs_and_surplus_is_shared_on_request(admin, ann, bob, pool):
    Node(pool, slots=10)
    groups = {"GROUP_NAMES": "bio, chem", "GROUP_USERS_bio": "*", "GROUP_USERS_chem": "bob"}
    set_policy(admin, **groups, GROUP_QUOTA_bio="4", GROUP_QUOTA_DYNAMIC_chem="1.0")
    submit(ann, "accounting_group = bio", count=10)
    submit(bob, "accounting_group = chem", count=2)
    assert shares() == shares() == {"bio.ann": 4, "chem.bob": 2}
    assert job("1.9").wait.cause == "quota"
    set_policy(admin, GROUP_ACCEPT_SURPLUS_bio="true")
    assert shares() == {"bio.ann": 8, "chem.bob": 2}


def test_a_concurrency_limit_counts_running_jobs(admin, ann, pool):
    node = Node(pool, slots=8)
    set_policy(admin, MATLAB_LIMIT="5")
    submit(ann, "concurrency_limits = matlab:2", count=4)
    assert shares() == shares() == {"ann": 2}
    node.report()
    node.end("1.0")
    assert cycle().matches == 1


def test_gpus_and_custom_resources_are_handed_out_and_come_back(admin, ann, pool):
    node = Node(pool, cpus=8, gpu_ids=["GPU-a", "GPU-b"])
    set_policy(admin, MACHINE_RESOURCE_Dongles="3")
    submit(ann, "request_gpus = 1", count=3)
    submit(ann, "request_dongles = 2", count=2)
    cycle()
    node.report()
    assert sorted(node.runs) == ["1.0", "1.1", "2.0"]
    node.end("2.0")
    assert Slot.objects.first().other_resources == {"GPUs": 0, "Dongles": 3}


def test_a_layout_changes_at_once_on_an_idle_machine_and_later_on_a_busy_one(admin, ann, pool):
    busy = Node(pool, "busy")
    submit(ann)
    cycle()
    busy.report()
    Node(pool, "idle")
    set_policy(admin, SLOT_TYPE_1="cpus=3", NUM_SLOTS_TYPE_1="1", NUM_SLOTS_TYPE_2="1")

    def layout(name):
        return [(slot.kind, slot.cpus) for slot in Slot.objects.filter(machine__name=name)]

    assert layout("idle") == [("Static", 3), ("Static", 1)]
    assert layout("busy") == [("Partitionable", 3), ("Dynamic", 1)]
    submit(ann, count=3)
    assert (cycle().matches, busy.report().runs[0].want) == (2, "run")
    busy.end("1.0")
    assert layout("busy") == layout("idle")


def test_a_layout_that_would_strand_jobs_says_so(admin, ann, pool):
    Node(pool)
    submit(ann, "request_cpus = 4", count=2)
    cycle()
    assert policy_preview(actor=admin, pool=pool, changes={"NUM_SLOTS": "2"}).stranded == ["1.1"]


def test_a_layout_must_fit_every_machine_and_a_smaller_newcomer_says_why_it_has_none(admin, pool):
    Node(pool, cpus=4)
    with pytest.raises(BadSettingError, match=r"need 5 Cpus of 4 \(on node1\)"):
        set_policy(admin, NUM_SLOTS="5")
    set_policy(admin, NUM_SLOTS="4")
    Node(pool, "tiny", cpus=2)
    tiny = Machine.objects.get(name="tiny")
    assert (tiny.slots.count(), "NUM_SLOTS" in tiny.fault) == (0, True)
    set_policy(admin, "tiny", NUM_SLOTS="2")
    tiny.refresh_from_db()
    assert (tiny.slots.count(), tiny.fault) == (2, "")


def test_a_job_that_runs_out_of_budget_is_set_aside_and_the_rest_run(ann, node):
    doubling = [f"+A{n} = strcat(A{n + 1}, A{n + 1})" for n in range(40)]
    submit(ann, *doubling, '+A40 = "x"', "requirements = size(A0) > 0")
    submit(ann)
    assert cycle().matches == 1
    assert job("1.0").wait.cause == "bad-expression"


def test_nice_user_is_no_way_round_a_ceiling(admin, ann, node):
    submitter_update(actor=admin, pool=node.machine.pool, name="ann", changes={"ceiling": 1})
    submit(ann)
    submit(ann, "nice_user = true")
    assert shares() == {"ann": 1}
