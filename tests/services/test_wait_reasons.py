import pytest

from matchmaking.models import Job, Pool
from matchmaking.models.jobs import UNSEEN
from matchmaking.services.cycle import wait_reasons
from matchmaking.services.cycle.cycles import cycle_run
from matchmaking.services.jobs.actions import job_hold, job_release
from matchmaking.services.jobs.selection import Selection, jobs_selected
from tests.support.pool import Node, act, cycle, job, set_policy, submit


def causes():
    return [each.wait.cause for each in Job.objects.all()]


def own_causes():
    return list(Job.objects.values_list("wait_cause", flat=True))


def test_a_submission_holds_the_reason_that_its_jobs_share(pool, ann, node):
    submit(ann, count=4)
    submit(ann, "requirements = false")
    assert cycle().matches == 2
    assert causes() == ["", "", "others-ahead", "others-ahead", "nothing-fits"]
    assert own_causes() == [""] * 5
    cycle()
    assert causes() == ["", "", "busy", "busy", "nothing-fits"]
    assert own_causes() == [""] * 5


def test_a_job_that_differs_from_the_rest_has_its_own_reason_while_it_does(pool, ann, node):
    submit(ann, "requirements = MY.ProcId != 3 || MY.JobPrio > 0", count=5)
    cycle()
    assert causes()[2:] == ["others-ahead", "nothing-fits", "others-ahead"]
    Job.objects.filter(proc_id=3).update(priority=1)
    cycle()
    assert (causes()[2:], own_causes()[2:]) == (["busy"] * 3, [""] * 3)


def test_a_released_job_has_no_reason_until_a_cycle_has_seen_it(pool, ann, node):
    submit(ann, count=4)
    cycle()
    act(job_hold, ann, "1.3")
    act(job_release, ann, "1.3")
    assert job("1.3").wait_in(pool) == UNSEEN
    cycle()
    assert job("1.3").wait_in(pool) == job("1.2").wait_in(pool)
    assert own_causes()[3] == ""


def test_new_and_released_jobs_are_both_found_as_unseen(pool, ann, node):
    submit(ann, "requirements = false", count=2)
    cycle()
    act(job_hold, ann, "1.1")
    act(job_release, ann, "1.1")
    submit(ann)
    found = jobs_selected(ann, pool, Selection(cause="unseen"))
    assert [it.label for it in found] == ["1.1", "2.0"]


def test_a_job_whose_match_is_dropped_does_not_take_its_siblings_reason(pool, admin, ann):
    node, layout = Node(pool), {"NUM_SLOTS_TYPE_1": "4", "SLOT_TYPE_1": "cpus=1"}
    set_policy(admin, **layout, START='SlotID != 1 || slot2_State != "Claimed"')
    node.report()
    submit(ann, "requirements = MY.ProcId < 3", count=5)
    Pool.objects.update(lease_token="mine")
    assert cycle_run(pool_id=pool.pk, token="mine").dropped == 2
    assert causes() == ["", "unseen", "unseen", "nothing-fits", "nothing-fits"]


@pytest.mark.parametrize(
    "wanted",
    [{"cause": "others-ahead"}, {"text": "ahead"}, {"constraint": 'regexp("ahead", WaitReason)'}],
)
def test_a_shared_reason_finds_only_the_jobs_that_have_it(pool, ann, node, wanted):
    submit(ann, "requirements = MY.ProcId != 3", count=6)
    cycle()
    act(job_hold, ann, "1.5")
    assert [it.label for it in jobs_selected(ann, pool, Selection(**wanted))] == ["1.2", "1.4"]


def test_hopeless_jobs_are_found_by_their_own_reason_or_the_shared_one(pool, ann, node):
    submit(ann, "requirements = MY.ProcId != 3", count=5)
    submit(ann, "requirements = false", count=2)
    cycle()
    act(job_hold, ann, "2.1")
    found = jobs_selected(ann, pool, Selection(cause="hopeless"))
    assert [(it.label, it.wait_cause) for it in found] == [("1.3", "nothing-fits"), ("2.0", "")]


@pytest.mark.parametrize(("most", "cause"), [(5, "others-ahead"), (4, "busy")])
def test_a_long_queue_is_not_told_of_each_winner(pool, ann, node, monkeypatch, most, cause):
    monkeypatch.setattr(wait_reasons, "MOST_TOLD_OF_A_WINNER", most)
    for _ in range(8):
        submit(ann)
    cycle()
    cycle()
    node.report()
    node.end("1.0")
    cycle()
    assert job("8.0").wait_in(Pool.objects.get()).cause == cause
