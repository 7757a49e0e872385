import pytest

from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit import Manifest
from matchmaking.models import Job, Submission
from matchmaking.models.ads import job_ad
from matchmaking.services.submit.submissions import (
    SubmitRequest,
    submission_create,
    submission_preview,
)
from tests.support.pool import Node, cycle, job, set_policy, submit


def test_the_shared_ad_is_stored_once_and_each_job_only_its_own_part(ann, pool):
    submit(ann)
    submit(ann, "output = $(Cluster).$(Process).out", "+Colour = 7", "priority = 2", count=2)
    assert job("2.1").ad == {"Out": "2.1.out"}
    ad = job_ad(job("2.1")).to_json()
    assert (ad["Owner"], ad["ClusterId"], ad["Colour"], ad["JobPrio"]) == ("ann", 2, 7, 2)


def test_a_job_can_be_submitted_on_hold(ann, pool):
    submit(ann, "hold = true")
    assert (job("1.0").status, job("1.0").hold_code) == (Job.Status.HELD, 15)


@pytest.mark.parametrize(
    "line",
    [
        '+Owner = "bob"',
        '+User = "bob@local"',
        "+NumJobStarts = 5",
        "+QDate = 0",
        "+JobStatus = 4",
        "+ProcId = 7",
        "+SubmitterUserPrio = 0",
        '+AccountingGroup = "bob"',
        '+AccountingGroup = strcat("b", "ob")',
        "accounting_group_user = bob",
        "accounting_group = physics",
        "+JobPrio = Memory",
        "+JobUniverse = 13",
        "transfer_output_files = a/r, b/r",
        'transfer_output_remaps = "a = s3://bucket/a"',
        '+AcctGroup = "physics"',
        "+MemoryRequestIsDefault = true",
        "should_transfer_files = NO",
        "priority = 99999999999",
        "universe = parallel",
        "requirements = (",
    ],
)
def test_a_refused_file_names_its_line_and_stores_nothing(ann, pool, line):
    with pytest.raises(FormatError) as refusal:
        submit(ann, line)
    assert refusal.value.place.line == 2
    assert not Submission.objects.exists()
    assert submit(ann).cluster_id == 1


def test_a_group_is_for_the_users_that_an_admin_named(admin, ann, bob, pool):
    set_policy(admin, GROUP_NAMES="physics", GROUP_USERS_physics="ann")
    submit(ann, "accounting_group = Physics")
    assert [each.name for each in pool.submitters.all()] == ["physics.ann@local"]
    with pytest.raises(FormatError, match="bob may not use the group physics"):
        submit(bob, "accounting_group = physics")
    with pytest.raises(FormatError, match="Did you mean physics"):
        submit(ann, "accounting_group = phsyics")


def test_a_repeated_request_queues_once(ann, pool):
    request = SubmitRequest(
        "executable = /bin/true\nqueue", Manifest.of_uploads({}), request_id="a"
    )
    first, second = (submission_create(actor=ann, pool=pool, request=request) for _ in range(2))
    assert first.submission == second.submission
    assert Job.objects.count() == 1


def test_the_servers_disk_and_environment_are_out_of_reach(ann, pool, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVER_SECRET", "hunter2")
    (tmp_path / "items").write_text("hunter2\n")
    submit(ann, '+Seen = "$ENV(SERVER_SECRET)"', "getenv = true")
    assert "hunter2" not in str(job_ad(job("1.0")).to_json())
    with pytest.raises(FormatError):
        submit(ann, count=f"from {tmp_path}/items")


def test_a_preview_counts_the_slots_that_could_ever_run_each_kind_of_job(admin, ann, pool):
    Node(pool, "small", memory_mb=4000)
    Node(pool, "big", memory_mb=16000)
    submit(ann, "request_cpus = 4", count=2)
    cycle()
    set_policy(admin, "big", START="false")
    text = "executable = /bin/true\nqueue request_memory in (1000, 8000, 1000, 64000)"
    request = SubmitRequest(text, Manifest.of_uploads({}))
    preview = submission_preview(actor=ann, pool=pool, request=request)
    assert [(each.jobs, each.fitting, each.willing) for each in preview.prospects] == [
        ([0, 2], 2, 1),
        ([1], 1, 0),
        ([3], 0, 0),
    ]
    (warning,) = preview.warnings
    assert "no machine meets TARGET.Memory >= RequestMemory" in warning.message
    assert "RequestMemory = 64000" in warning.message
    assert Submission.objects.count() == 1
