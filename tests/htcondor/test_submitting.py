"""Submitting to real schedds with input files, and fetching the output."""

import time
from pathlib import Path
from types import SimpleNamespace

from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from matchmaking.models import Handover, Retrieval
from matchmaking.services.mirror.htcondor import UnansweredError
from matchmaking.services.relay import retrievals, submits
from matchmaking.services.relay.folders import spool_folder
from poolweb.cli import waiting
from tests.htcondor.acting import (
    NEVER,
    NODE1,
    NODE2,
    PAGES,
    api,
    commands,
    deeds,
    refusal,
    schedd_read,
)
from tests.pages.reading import as_user, value_of, words

SMALL = f'request_memory = 64\nrequest_disk = 1 MB\n+SubmitToSchedd = "{NODE1}"\n'


def catch_up(condor, mirror, node="node1"):
    """What the mirror's process does, once every job has completed."""
    condor.wait_for(
        lambda: all(job["JobStatus"] == 4 for job in condor.jobs(node=node)), "the jobs to complete"
    )
    schedd_read(mirror, node)
    retrievals.handovers_follow(pool=mirror)


def test_submit_wait_and_fetch_bring_each_jobs_files(condor, mirror, ann, tmp_path, monkeypatch):
    (tmp_path / "work/data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    Path("run.sh").write_text(
        '#!/bin/sh\necho "$(id -un) $* $KEPT"; cat - data/*; echo oops >&2\n'
        "mkdir made; echo $1 > made/$1.txt; exit $1\n"
    )
    for name in ("data/a b", "in0", "in1"):
        Path(name).write_text(f"{name}\n")
    Path("job.sub").write_text(
        f'executable = run.sh\n{SMALL}+SubmitToSchedd = "{NODE2}"\n'
        "arguments = $(Process) $(Cluster) $(DOLLAR)ENV(HOME) $(DOLLAR)(x)\n"
        'environment = "KEPT=a,b"\ninput = in$(Process)\ntransfer_input_files = data\n'
        'transfer_output_files = made\ntransfer_output_remaps = "made = results"\n'
        "output = out.$(Cluster).$(Process)\nerror = err.$(Process)\nlog = log\nqueue 2\n"
    )
    clock = SimpleNamespace(
        monotonic=time.monotonic, sleep=lambda _: catch_up(condor, mirror, "node2")
    )
    monkeypatch.setattr(waiting, "time", clock)
    poolweb = commands(ann, monkeypatch)

    said = poolweb("submit", "job.sub", "--wait").output
    cluster = Handover.objects.get().submission.cluster_id
    assert f"1 job exited with code 1: {cluster}.1." in said
    assert "Fetched 6 files." in poolweb("fetch", str(cluster), "--to", "again").output
    for top in (Path(), Path("again")):
        expected = f"alice 1 {cluster} $ENV(HOME) $(x) a,b\nin1\ndata/a b\n"
        assert (top / f"out.{cluster}.1").read_text() == expected
        assert (top / "err.0").read_text() == "oops\n"
        assert (top / "results/1.txt").read_text() == "1\n"
        assert (top / "log").read_text().count("Job terminated") == 2
    assert Handover.objects.get().is_settled
    assert not list(spool_folder().iterdir())

    assert "2 jobs" in poolweb("discard", str(cluster)).output
    assert "expired or was discarded" in poolweb("fetch", str(cluster)).output
    ann.refresh_from_db()
    assert ann.stored_bytes == 0


def test_output_from_the_page_is_its_owners_and_stays_in_its_folder_and_quota(
    condor, mirror, ann, bob, tmp_path, monkeypatch
):
    script = b"#!/bin/sh\necho secret $1; head -c 50000 /dev/zero > big\n"
    text = f"executable = run\n{SMALL}arguments = $(Process)\nqueue 2"
    page, fields = as_user(ann), {"nonce": "n", "text": text}

    def send(**more):
        files = {"inputs": [SimpleUploadedFile("run", script)]}
        return page.post(f"{PAGES}/submit/", fields | files | more, follow=True)

    assert "3 of 3 slots" in words(review := send())
    assert "Submitted 2 jobs." in words(send(reviewed=value_of(review, "reviewed")))
    jobs = list(Handover.objects.get().submission.jobs.all())
    first, second = (f"{PAGES}/jobs/{job}/" for job in jobs)
    assert "once it has completed" in words(page.get(first))

    # Its owner, at the schedd, points the second job's output at another folder of ours.
    (elsewhere := tmp_path / "elsewhere").mkdir()
    condor.run("condor_qedit", jobs[1].label, "SUBMIT_Iwd", f'"{elsewhere}"', user="alice")
    with monkeypatch.context() as patch:
        patch.setattr(retrievals, "storage_quota", lambda _: 20_000)
        catch_up(condor, mirror)
    assert "raise STORAGE_QUOTA_MB" in Retrieval.objects.get(job=jobs[0]).problem
    assert "raise STORAGE_QUOTA_MB" in words(page.get(first))
    assert "submit_iwd was changed at the schedd" in words(page.get(second))
    assert not list(elsewhere.iterdir())

    Retrieval.objects.update(retry_at=timezone.now())
    retrievals.handovers_follow(pool=mirror)
    assert "secret 0" in words(page.get(first))
    file = f"{first}files/{jobs[0].retrieval.outputs.get(path='big').pk}"
    assert page.get(file).getvalue() == bytes(50_000)
    assert "secret 0" not in words(as_user(bob).get(first))
    assert as_user(bob).get(file).status_code == 403
    assert api(bob, f"jobs/{jobs[0]}/output/stdout", method="GET").status_code == 403


def test_a_submit_whose_answer_is_lost_is_queued_once(condor, mirror, ann, monkeypatch):
    call = submits.htcondor_call

    def unheard(pool, operation, *rest):
        answer = call(pool, operation, *rest)
        if operation == "spooling.submit":
            raise UnansweredError("No answer.")
        return answer

    def send(request_id, lines):
        text = f"executable = /bin/sleep\narguments = 600\n{SMALL}{lines}\nqueue"
        return api(ann, "submissions", {"text": text, "request_id": request_id})

    monkeypatch.setattr(submits, "htcondor_call", unheard)
    assert "It is unknown whether" in refusal(send("retried", "hold = true"))
    assert "It is unknown whether" in refusal(send("abandoned", NEVER))
    cluster = send("retried", "hold = true").json()["cluster_id"]
    assert send("retried", "hold = true").json()["cluster_id"] == cluster
    retrievals.handovers_follow(pool=mirror)

    assert [(job["Owner"], job["JobStatus"]) for job in condor.jobs()] == [
        ("alice", 5),
        ("alice", 1),
    ]
    assert Handover.objects.filter(submission__user=ann).count() == 2
    assert deeds() == ["htcondor.unanswered"] * 2 + ["job.submit"] * 2
    assert api(ann, "jobs/release", {"jobs": [str(cluster)]}).json()["changed"] == 1
    condor.wait_for(lambda: condor.jobs(str(cluster))[0]["JobStatus"] == 2, "the job to start")


def test_a_submit_file_reaches_nothing_of_the_servers(condor, mirror, ann, tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("A = private\n")
    monkeypatch.setenv("PRIVATE", "private")

    def send(lines):
        return api(ann, "submissions", {"text": f"executable = /bin/true\n{SMALL}{lines}\nqueue"})

    for lines, cause in {
        '+Owner = "bob"': "kept by the server",
        '+User = "bob@example.org"': "kept by the server",
        "accounting_group_user = bob": "only to you, alice",
        f"include : {secret}": "secret",
        f"include command : cat {secret}": "command",
        f"queue a from {secret}": "secret",
        f"input = {secret}": "secret",
        f"transfer_input_files = {secret}": "secret",
        f'+TransferInput = "{secret}"': "secret",
        f'+x509userproxy = "{secret}"': "credentials",
        f'+UserLog = "{secret}"': "which files are read or written",
        f'+SUBMIT_Iwd = "{tmp_path}"': "which files are read or written",
        '+OtherJobRemoveRequirements = Owner == "bob"': "reaches other jobs",
        f'+JobStarterLog = "{secret}"': "which files are read or written",
        "transfer_output_files = a/$$(Name)": "cannot hold $$",
        "transfer_output_files = ../x": "not a plain path",
        f"should_transfer_files = NO\ninitialdir = {tmp_path}": "shares no disk",
        "universe = local": "only vanilla",
        "next = $(Cluster) + 1\narguments = $INT(next)": "use $(Cluster) only as it is",
        '+SubmitToSchedd = "nowhere"': NODE2,
    }.items():
        assert cause in refusal(send(lines)), lines
    assert condor.jobs() == []

    harmless = f'getenv = true\n+Seen = "$ENV(PRIVATE)"\nlog = {secret}\nx509userproxy = {secret}'
    assert send(f"{harmless}\noutput = {secret}\n{NEVER}").status_code == 200
    (job,) = condor.jobs()
    assert "private" not in str(job)
    assert {name for name in job if str(secret) in str(job[name])} == {
        "PoolwebOut",
        "PoolwebUserLog",
    }
