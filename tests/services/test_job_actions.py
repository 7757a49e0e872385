import pytest
from django.utils import timezone

from matchmaking.models import AuditRecord, Job, Pool, Run, Slot
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from matchmaking.services.jobs.actions import Outcome, job_hold, job_release, job_remove
from tests.support.pool import act, cycle, job, submit


def test_a_held_job_is_passed_over_until_released(ann, node):
    submit(ann)
    act(job_hold, ann, "1.0", reason="wrong input")
    assert cycle().matches == 0
    assert (job("1.0").reason, job("1.0").hold_code) == ("Held by ann: wrong input", 1)
    act(job_release, ann, "1")
    assert cycle().matches == 1


@pytest.mark.parametrize(
    ("service", "status"), [(job_hold, Job.Status.HELD), (job_remove, Job.Status.REMOVED)]
)
def test_a_running_job_is_asked_then_killed_and_keeps_its_slot_until_gone(
    ann, node, service, status
):
    submit(ann)
    cycle()
    node.report()
    act(service, ann, "1.0")
    assert node.report().report_seconds <= 5
    assert node.wants == {"1.0": "vacate"}
    Run.objects.update(kill_at=timezone.now())
    node.report()
    assert node.wants == {"1.0": "kill"}
    assert Slot.objects.get(state="Preempting").activity == "Killing"
    node.end("1.0", "stopped")
    assert job("1.0").status == status
    assert not Slot.objects.exclude(state="Unclaimed").exists()


def test_holding_a_job_before_its_machine_heard_of_it_frees_the_slot_at_once(ann, node):
    submit(ann)
    cycle()
    act(job_hold, ann, "1.0")
    assert node.report().runs == []
    assert not Run.objects.live().exists()


def test_jobs_whose_status_forbids_it_are_left_and_counted(ann, pool):
    submit(ann, count=3)
    act(job_remove, ann, "1.0")
    assert act(job_hold, ann, "1") == Outcome(changed=2, unchanged=1)
    assert act(job_release, ann, "1.0") == Outcome(changed=0, unchanged=1)
    assert job("1.0").status == Job.Status.REMOVED


@pytest.mark.parametrize("service", [job_hold, job_release, job_remove])
def test_one_job_of_another_user_refuses_the_whole_request(ann, bob, pool, service):
    submit(ann)
    submit(bob)
    with pytest.raises(ForbiddenError, match=r"2\.0 belongs to bob"):
        act(service, ann, "1", "2")
    assert set(Job.objects.values_list("status", flat=True)) == {Job.Status.IDLE}


def test_an_admin_acts_on_anyones_jobs_and_is_on_record(admin, ann, pool):
    submit(ann, count=2)
    act(job_remove, admin, "1")
    record = AuditRecord.objects.first()
    assert (record.actor, record.action, record.subject) == (admin, "job.remove", "1.0 1.1")


@pytest.mark.parametrize(
    ("name", "error"),
    [("2", NotFoundError), ("1.1", NotFoundError), ("1.", InvalidError), ("9" * 30, InvalidError)],
)
def test_a_name_that_finds_no_job_is_refused(ann, pool, name, error):
    submit(ann)
    with pytest.raises(error):
        act(job_hold, ann, "1.0", name)


def test_a_snapshot_pool_is_read_only(ann, pool):
    submit(ann)
    Pool.objects.update(kind=Pool.Kind.SNAPSHOT)
    with pytest.raises(ConflictError, match="read-only"):
        act(job_hold, ann, "1.0")
