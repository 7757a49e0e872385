"""Holding, releasing, removing and editing jobs in real schedds; draining; priorities."""

import threading

from django.urls import reverse

from matchmaking.models import Job, Submission, User
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.mirror.connections import connection_change, connection_of
from matchmaking.services.relay import jobs as relay
from matchmaking.services.relay import seam
from tests.htcondor.acting import NEVER, NODE1, NODE2, PAGES, api, deeds, queued, refusal, rows
from tests.pages.reading import as_user, words


def in_schedd(condor, name, node="node1"):
    return [job[name] for job in condor.jobs(node=node)]


def test_a_user_holds_edits_releases_and_removes_their_own_jobs(condor, mirror, ann):
    cluster, page = queued(condor, mirror, count=3), as_user(ann)
    others = queued(condor, mirror, user="bob")

    ticked = {"job": [f"{cluster}.0", f"{cluster}.2@{NODE1}"]}
    assert "Held 2 jobs." in words(page.post(f"{PAGES}/jobs/hold/", ticked, follow=True))
    assert in_schedd(condor, "JobStatus") == [5, 1, 5, 1]
    assert [job.status for job in rows(cluster)] == [5, 1, 5]
    assert rows(cluster)[0].reason.startswith("Held by ann.")
    assert "Held by ann." in words(page.get(f"{PAGES}/jobs/{cluster}.0/"))

    everything = {"constraint": "true", "assignments": ["JobPrio=7", r'Note="a\b $(x)"']}
    assert (
        api(ann, "job-edits", everything).json().items() >= {"changed": 3, "not_yours": 1}.items()
    )
    assert in_schedd(condor, "JobPrio") == [7, 7, 7, 0]
    assert condor.jobs()[0]["Note"] == r"a\b $(x)"
    assert [job.priority for job in rows(cluster)] == [7, 7, 7]

    rise = {"jobs": [cluster], "memory_mb": 300}
    assert api(ann, "job-holds/raise-memory", rise).json()["changed"] == 2
    assert in_schedd(condor, "RequestMemory") == [300, 64, 300, 64]
    assert in_schedd(condor, "JobStatus") == [1, 1, 1, 1]

    assert api(ann, "jobs/remove", {"jobs": [cluster]}).json()["changed"] == 3
    assert [job.status for job in rows(cluster)] == [Job.Status.REMOVED] * 3
    assert deeds() == ["job.hold", "job.edit", "job.edit", "job.release", "job.remove"]

    assert "belongs to bob" in refusal(api(ann, "jobs/hold", {"jobs": [others]}))
    # Even if our copy were wrong about whose it is, the schedd is asked only for alice's.
    Submission.objects.filter(cluster_id=others).update(user=ann, owner="alice")
    assert api(ann, "jobs/remove", {"jobs": [others]}).json()["changed"] == 0
    assert api(ann, "job-edits", {"jobs": [others], "assignments": ["A=1"]}).json()["changed"] == 0
    assert [(job["JobStatus"], "A" in job) for job in condor.jobs(others)] == [(1, False)]


def test_what_may_not_be_done_is_refused_with_its_cause(condor, mirror, admin, ann):
    cluster = queued(condor, mirror)
    hold = {"jobs": [cluster]}
    for assignment, cause in {
        'Owner="bob"': "kept by the server",
        'AccountingGroup="bob"': "only to you, alice",
        'SUBMIT_Iwd="/tmp"': "which files are read or written",
        'x509UserProxy="/tmp/x"': "credentials",
        "otherJobRemoveRequirements=true": "reaches other jobs",
        "JobUniverse=12": "how HTCondor runs a job",
        'PoolwebSubmission="x"': "kept by the server",
    }.items():
        assert cause in refusal(api(ann, "job-edits", hold | {"assignments": [assignment]}))

    stranger = User.objects.create_user("eve")
    assert "eve has no HTCondor owner" in refusal(api(stranger, "jobs/hold", hold))
    assert "eve has no HTCondor owner" in words(as_user(stranger).get(f"{PAGES}/submit/"))

    twin = rows(cluster).get()
    twin.submission.pk, twin.submission.schedd = None, NODE2
    twin.submission.save()
    Job.objects.create(pool=mirror, submission_id=twin.submission.pk, proc_id=0)
    assert f"write {cluster}@{NODE1} or {cluster}@{NODE2}" in refusal(api(ann, "jobs/hold", hold))
    assert deeds() == []

    with condor.configured("PROTECTED_JOB_ATTRS = Blessed"):
        condor.wait_for(
            lambda: (
                "Blessed"
                in condor.run("condor_config_val", "-schedd", "PROTECTED_JOB_ATTRS", check=False)
            ),
            "the reconfig",
        )
        edit = {"jobs": [f"{cluster}@{NODE1}"], "assignments": ["blessed=true"]}
        assert "PROTECTED_JOB_ATTRS keeps blessed" in refusal(api(ann, "job-edits", edit))

    connection_change(actor=admin, pool=mirror, allows_actions=False)
    for path, body in {
        "jobs/hold": hold,
        "submissions": {"text": "executable = /bin/true\nqueue"},
        f"machines/{NODE2}/drain": {"evict": True},
        "reset-usage": {},
    }.items():
        assert "An admin can allow actions" in refusal(api(admin, path, body))


def test_a_change_that_htcondor_drops_names_the_missing_setting(condor, mirror, admin):
    cluster = queued(condor, mirror)
    (connection_of(mirror).tokens / "token").write_text(condor.token_of("dave"))
    target = {"jobs": [cluster]}
    assert "QUEUE_SUPER_USERS" in refusal(api(admin, "jobs/hold", target))
    said = refusal(api(admin, "job-edits", target | {"assignments": ["JobPrio=3"]}))
    assert "did not store JobPrio" in said
    said = refusal(api(admin, "submissions", {"text": f"executable = /bin/true\n{NEVER}\nqueue"}))
    assert "QUEUE_SUPER_USER_MAY_IMPERSONATE" in said
    said = refusal(api(admin, "submitters/alice", {"factor": 7}, "PATCH"))
    assert "ALLOW_ADMINISTRATOR" in said
    assert "ALLOW_ADMINISTRATOR" in refusal(api(admin, f"machines/{NODE2}/drain", {"evict": True}))
    assert [(job["JobStatus"], job["JobPrio"]) for job in condor.jobs()] == [(1, 0)]
    assert deeds() == ["htcondor.refused"] * 5


def test_a_frozen_schedd_gets_a_deadline_and_only_a_few_threads(condor, mirror, ann, monkeypatch):
    target = {"jobs": [queued(condor, mirror)]}
    with monkeypatch.context() as patch, condor.frozen("schedd"):
        patch.setattr(relay, "SECONDS", 1)
        said = refusal(api(ann, "jobs/hold", target))
    assert "did not answer within 1 seconds. It is unknown whether" in said
    assert deeds() == ["htcondor.unanswered"]

    monkeypatch.setattr(seam, "TURN_SECONDS", 0)
    monkeypatch.setitem(seam._waiting_for, mirror.pk, turns := threading.Semaphore(1))
    with turns:
        assert "nothing was sent" in refusal(api(ann, "jobs/hold", target))
    assert api(ann, "jobs/hold", target).json()["changed"] == 1


def test_a_group_drains_and_resumes_around_a_frozen_machine(condor, mirror, admin, monkeypatch):
    def draining():
        ask = ("-af", "Draining =?= true")
        return ["true" in condor.run("condor_status", "-direct", it, *ask) for it in (NODE1, NODE2)]

    definition = GroupDefinition(machines=[NODE1, NODE2])
    group_change(actor=admin, pool=mirror, name="lab", definition=definition)
    try:
        with condor.frozen("startd"), monkeypatch.context() as patch:
            patch.setattr("matchmaking.services.mirror.refresh.SLOTS_SECONDS", 5)
            said = refusal(api(admin, "machine-groups/lab/drain", {"evict": True}))
        assert f"sent to {NODE1}: No answer within 5 seconds. It worked on 1 other machine." in said
        assert draining() == [False, True]
        mirror.machines.update(drain="evict")  # What our copy says does not count.
        assert api(admin, "machine-groups/lab/drain", {"evict": True}).json() == {"machines": 1}
        assert draining() == [True, True]
    finally:
        resumed = api(admin, "machine-groups/lab/resume")
    assert (resumed.json(), draining()) == ({"machines": 2}, [False, False])
    assert deeds() == [
        *("machine-group.save", "machine-group.drain", "htcondor.refused"),
        *("machine-group.drain", "machine-group.resume"),
    ]


def test_an_admin_drains_resumes_and_sets_a_factor(condor, mirror, admin):
    page = as_user(admin)
    drain, resume = (
        reverse(f"machine-{verb}", args=["campus", NODE2]) for verb in ("drain", "resume")
    )
    assert "set the machine's START to false" in refusal(api(admin, f"machines/{NODE2}/drain"))
    try:
        drained = page.post(drain, {"evict": "", "reason": "New disk"}, follow=True)
        assert "Draining." in words(drained)
        assert "New disk" in condor.run("condor_status", "-direct", NODE2, "-af", "DrainReason")
    finally:
        assert "Draining." not in words(page.post(resume, follow=True))

    saved = page.post(f"{PAGES}/priorities/", {"name": "carol", "factor": 12.5}, follow=True)
    assert "Saved the settings of carol@example.org." in words(saved)
    assert mirror.submitters.get(name="carol@example.org").factor == 12.5
    assert "12.50" in condor.run("condor_userprio", "-allusers", "-negotiator")
    condor.run("condor_userprio", "-setaccum", "carol@example.org", "3600")
    assert api(admin, "submitters/carol/reset-usage").status_code == 200
    assert mirror.submitters.get(name="carol@example.org").accumulated_usage == 0
    condor.run("condor_userprio", "-delete", "carol@example.org")
    assert "condor_userprio" in refusal(api(admin, "submitters/carol", {"floor": 2}, "PATCH"))
    assert deeds() == [
        "machine.drain",
        "machine.resume",
        "submitter.update",
        "submitter.reset_usage",
    ]
