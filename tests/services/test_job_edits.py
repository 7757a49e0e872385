"""Editing queued jobs in bulk."""

import pytest

from matchmaking.models import AuditRecord, Job, Pool
from matchmaking.models.ads import job_ad
from matchmaking.services.accounts.users import token_create
from matchmaking.services.errors import ForbiddenError, InvalidError
from matchmaking.services.jobs.actions import job_remove
from matchmaking.services.jobs.bulk import jobs_tally
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.jobs.selection import Selection
from tests.pages.reading import MAIN, as_user, error_beside, words
from tests.support.pool import act, cycle, job, set_policy, submit


def edit(actor, *assignments, constraint="true", names=(), **options):
    pool = Pool.objects.get()
    jobs = jobs_tally(actor, pool, "edit", Selection(names=names, constraint=constraint)).jobs
    return jobs_edit(actor=actor, pool=pool, assignments=assignments, jobs=jobs, **options)


def test_an_admin_frees_everyones_stuck_jobs_with_a_custom_attribute(admin, ann, bob, node):
    for user in (ann, bob):
        submit(user, "requirements = Lab == 1", count=2)
    set_policy(admin, machine="node1", STARTD_ATTRS="Lab", Lab="2")
    cycle()
    change = {"constraint": "ProcId == 1"}
    assert edit(admin, "Requirements = Lab == 2", **change, dry_run=True) == 2
    assert (job("1.1").version, Pool.objects.get().cycle_wanted) == (0, False)
    assert edit(admin, "Requirements = Lab == 2", **change) == 2
    assert (job("1.1").version, Pool.objects.get().cycle_wanted) == (1, True)
    record = AuditRecord.objects.get(action="job.edit")
    assert (record.subject, record.detail["changes"]) == ("1.1 2.1", {"Requirements": "Lab == 2"})
    cycle()
    assert [each.label for each in Job.objects.filter(status=Job.Status.RUNNING)] == ["1.1", "2.1"]


def test_a_user_edits_and_reads_only_their_own_queued_jobs(ann, bob, pool):
    submit(ann, "environment = KEY=secret", count=2)
    act(job_remove, ann, "1.0")
    reading = {"constraint": 'regexp("secret", Env ?: Environment)', "dry_run": True}
    assert (edit(ann, "A=1", **reading), edit(bob, "A=1", **reading)) == (1, 0)
    with pytest.raises(ForbiddenError):
        edit(bob, "A=1", names=["1"], dry_run=True)


def test_edits_have_the_effects_of_the_same_lines_at_submit(ann, node):
    submit(ann, "+Colour = $(Process)", count=2)
    edit(ann, "jobprio=7", "COLOUR=9", "RequestMemory=100", "PeriodicHold=Colour > 9")
    edited = job("1.1")
    assert (edited.priority, job_ad(edited)["Colour"]) == (7, 9)
    assert edited.submission.has_periodic_rules
    cycle()
    node.report()
    assert node.launches["1.1"].memory_limit_mb == 100


@pytest.mark.parametrize(
    "assignment",
    [
        *('Owner="bob"', "jobstatus=4", "PlatformSuits=true", 'Cmd="/bin/sh"', 'TransferInput="a"'),
        *('AccountingGroup="bob"', 'AcctGroup="bio"', "JobPrio=Memory", "JobUniverse=13"),
        *('JobPlatform="OSX"', 'Arguments="\'a"', "A=(", "A=", "A", "a b=1", 'A="\0"'),
    ],
)
def test_a_refused_edit_changes_nothing_even_for_an_admin(admin, ann, pool, assignment):
    submit(ann)
    with pytest.raises(InvalidError):
        edit(admin, "Fine=1", assignment)
    assert (job("1.0").ad, job("1.0").version) == ({}, 0)


def test_a_job_moves_only_to_a_group_that_its_owner_may_use(admin, ann, bob, pool):
    set_policy(admin, GROUP_NAMES="bio", GROUP_USERS_bio="ann")
    submit(ann)
    submit(bob)
    with pytest.raises(InvalidError, match=r"Job 2\.0: bob may not use the group bio"):
        edit(admin, 'AccountingGroup="bio"')
    assert job("1.0").ad == {}
    edit(ann, 'AccountingGroup="bio"')
    assert job_ad(job("1.0"))["AccountingGroup"] == "bio.ann"
    assert pool.submitters.filter(name="bio.ann@local").exists()


def test_the_page_counts_and_then_edits(ann, pool):
    submit(ann, count=2)
    client, url = as_user(ann), f"{MAIN}/jobs/edit/"
    assert url in client.get(f"{MAIN}/jobs/").text
    form = {"constraint": "ProcId == 1", "assignments": "JobPrio = 3\r\n\r\nA = 1"}
    assert error_beside(client.post(url, form | {"constraint": "("}), "constraint")
    assert "1 job would be edited" in words(client.post(url, form))
    assert job("1.1").priority == 0
    assert "Edited 1 job" in words(client.post(url, form | {"apply": 1}, follow=True))
    assert job("1.1").priority == 3


def test_the_api_wants_jobs_or_a_constraint(client, ann, pool):
    submit(ann, count=2)
    headers = {"Authorization": f"Bearer {token_create(user=ann, name='test')}"}

    def post(**body):
        body["assignments"] = ["A=1"]
        return client.post(f"/api{MAIN}/job-edits", body, "application/json", headers=headers)

    assert post().status_code == 400
    assert post(jobs=["1"]).json()["changed"] == 2
