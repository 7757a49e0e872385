import pytest

from matchmaking.models import Job, Pool
from matchmaking.models.jobs import UNSEEN
from matchmaking.services.cycle import wait_reasons
from matchmaking.services.jobs.actions import job_hold, job_release
from matchmaking.services.jobs.selection import Selection, jobs_selected
from tests.support.pool import act, cycle, job, submit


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
