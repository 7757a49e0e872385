"""Lint that knows a pool's real attributes and its queue."""

import json

import pytest

from matchmaking.models import Pool
from matchmaking.services.errors import ServiceError
from matchmaking.services.imports.requests import import_start
from matchmaking.services.imports.run import imports_run
from matchmaking.services.policy import pool_samples
from matchmaking.services.policy.lint import expression_lint, policy_lint, pool_vocabulary
from tests.pages.reading import MAIN, as_user
from tests.support.api import script_of
from tests.support.dumps import SAMPLES, upload
from tests.support.pool import Node, set_policy, submit


@pytest.fixture
def lint(admin, pool, node):
    def marked(machine=None, pool=pool, **changes):
        found = policy_lint(actor=admin, pool=pool, changes=changes, machine=machine)
        return [(it.code, it.excerpt.marked) for each in found.values() for it in each]

    return marked


def test_it_knows_which_jobs_lack_an_attribute(lint, ann):
    submit(ann, '+Project = "a"', "+Urgency = 3")
    assert lint(START='TARGET.Project == "a"') == []
    assert lint(PREEMPT="TARGET.Project > 1") == [("type-mismatch", "1")]
    assert lint(PREEMPT='TARGET.Projcet =?= "a"') == [("unknown-attribute", "TARGET.Projcet")]
    assert lint(RANK="Urgency") == [("rank-uncapped", "Urgency")]
    submit(ann)
    assert lint(START='Project == "a"') == [("may-be-undefined", 'Project == "a"')]


def test_a_start_that_no_queued_job_passes_is_marked_at_its_clause(lint, ann, pool):
    strict = 'KeyboardIdle > 900 && Owner == "bob"'
    assert lint(START=strict) == []
    submit(ann, "request_cpus = 6")
    assert lint(START=strict) == [("no-job-passes", 'Owner == "bob"')]
    assert lint(START='KeyboardIdle > 9000000 || Owner == "bob"') == []
    Node(pool, "big", cpus=8)
    assert lint(START="RequestCpus <= Cpus") == []
    assert lint("node1", START="RequestCpus <= Cpus") == [("no-job-passes", "RequestCpus <= Cpus")]


def test_a_machines_setting_extends_the_pools(lint, admin):
    set_policy(admin, START="SlotID > 1")
    assert lint("node1", START="$(START) && SlotID == 1")[0][0] == "never-true"
    assert lint(START="$(START) && SlotID == 1") == []


def test_rare_attributes_are_known_though_the_sample_missed_them(lint, admin, ann, monkeypatch):
    monkeypatch.setattr(pool_samples, "MOST_JOBS", 1)
    for number in range(5):
        submit(ann, f"+Wants{'abcde'[number] * 4} = 1")
    assert lint(PREEMPT=" || ".join(f"Wants{it * 4} > 0" for it in "abcde")) == []


def test_the_vocabulary_has_values_but_no_environment(pool, node, ann, bob):
    submit(ann, "environment = KEY=hunter2", '+Project = "a"', "+Copy = Environment")
    known = pool_vocabulary(pool=pool, reader=bob)
    assert known.job["project"].values == ('"a"',)
    assert known.slot["opsysname"].values == ('"Debian"',)
    assert "hunter2" not in repr(known)
    with pytest.raises(ServiceError):
        policy_lint(actor=bob, pool=pool, changes={"START": "true"})


def test_a_snapshot_is_known_as_well(lint, admin):
    files = [upload(SAMPLES / f"condor_{each}.json") for each in ("status", "q")]
    import_start(actor=admin, name="then", files=files)
    imports_run()
    then = Pool.objects.get(name="then")
    [finding] = expression_lint(actor=admin, pool=then, text='Departmnt == "x"', side="job")
    assert finding.fix.replacement == "Department"
    assert lint(pool=then, START="RequestCpus > 999") == [("no-job-passes", "RequestCpus > 999")]


def test_submit_warns_by_the_pools_attributes(admin, ann, node):
    set_policy(admin, STARTD_ATTRS="HasMatlab", HasMatlab="true")
    text = "executable = /bin/true\nrequirements = HasMatlb && '<b>' == OpSys\nqueue"
    page = as_user(ann).post(f"{MAIN}/submit/", {"nonce": "n", "text": text}).content.decode()
    assert "<mark>HasMatlb</mark>" in page
    assert "Write HasMatlab." in page
    assert "<b>" not in page
    warnings = post(ann, "submissions", text=text)["warnings"]
    assert any(each.startswith("job.sub:2:16: warning: No job or machine has") for each in warnings)
    assert post(ann, "submissions/preview", text=text)["findings"][0]["column"] == 16


def test_the_api_lints(admin, node):
    [finding] = post(admin, "lint/settings", changes={"START": "Cpus = 1", "RANK": None})["START"]
    assert (finding["severity"], finding["start"], finding["end"]) == ("error", 5, 6)
    assert post(admin, "lint/expression", text="Memroy > 99")[0]["fix"]["replacement"] == "Memory"
    slot = script_of(admin).get("/api/pools/main/vocabulary").json()["slot"]
    assert next(it for it in slot if it["name"] == "Machine")["values"] == ['"node1"']


def post(user, path, **body):
    return (
        script_of(user).post(f"/api/pools/main/{path}", json.dumps(body), "application/json").json()
    )
