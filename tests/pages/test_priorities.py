"""Priorities and usage, through the pages and the API."""

from datetime import timedelta

import pytest

from matchmaking.models import AuditRecord, Pool, Run, Submitter
from matchmaking.models.samples import Span
from matchmaking.models.shares import DemandReading, ShareSample
from matchmaking.services.accounting.shares import shares_sample
from tests.pages.reading import MAIN, as_user, error_beside, words
from tests.support.api import script_of
from tests.support.pool import Node, cycle, set_policy, submit

PAGE, API = f"{MAIN}/priorities/", "/api/pools/main"
JSON = {"content_type": "application/json"}


@pytest.fixture
def node(pool):
    return Node(pool, slots=4)


@pytest.fixture
def rivals(pool, ann, bob, node):
    """Ann holds all four cores, though Bob's priority is three times as good."""
    submit(ann, count=4)
    cycle()
    submit(bob, count=4)
    submit(ann, "requirements = false", count=5)
    cycle()
    Submitter.objects.update(real_priority=1)
    Submitter.objects.filter(name="ann@local").update(real_priority=3)
    shares_sample(pool=pool)


def test_the_reader_sees_deserved_beside_actual_and_why_the_leader_leads(ann, rivals):
    text = words(as_user(ann).get(PAGE))
    assert "ann@local 4 1.0 4 3,000.00" in text, "hopeless jobs are no demand"
    assert "bob@local 4 3.0 0 1,000.00" in text
    assert "bob is ahead of ann: bob has a lower recent usage (1 against 3)." in text
    assert "No user named eve" in words(as_user(ann).get(PAGE, {"other": "eve"}))
    api = script_of(ann)
    assert api.get(f"{API}/submitters/ann/versus/bob").json()["ahead"] == "bob@local"
    assert api.get(f"{API}/submitters/ann/versus/ann").status_code == 400
    (ad,) = api.get(f"{API}/submitters", {"constraint": "DeservedShare > 2"}).json()["items"]
    assert ad["Name"] == "bob@local"
    assert api.get(f"{API}/submitters", {"constraint": "1 +"}).json()["field"] == "constraint"


def test_samples_are_means_that_thin_with_age(pool, ann, rivals):
    shares_sample(pool=pool)
    assert set(ShareSample.objects.values_list("readings", flat=True)) == {1}, "too soon"
    ShareSample.objects.filter(span=Span.HOUR).update(at=pool.now - timedelta(hours=2))
    DemandReading.objects.update(at=pool.now - timedelta(minutes=1))
    Submitter.objects.update(real_priority=1)
    shares_sample(pool=pool)
    assert ShareSample.objects.filter(span=Span.HOUR).count() == 1
    history = script_of(ann).get(f"{API}/submitters/ann/shares?span=month").json()
    assert history["actual"][0] is None
    assert [it for it in history["deserved"] if it] in ([1.5], [1, 2]), "in one step or in two"


def test_a_quota_is_edited_as_policy(pool, admin, ann, rivals):
    set_policy(admin, GROUP_NAMES="lab lab.x", GROUP_QUOTA_lab="3")
    url, client = f"{PAGE}?edit_group=lab", as_user(admin)
    fields = {"quota": "50%", "based_on": 2}
    assert as_user(ann).post(url, fields).status_code == 403
    for bad in ("101%", "-1", "nan", "$(X)"):
        assert "from 0" in error_beside(client.post(url, fields | {"quota": bad}), "quota")
    assert "lab 0 0.0 0 50% 2 Not accepted" in words(client.post(url, fields, follow=True))
    settings = pool.revisions.first().settings
    assert (settings["GROUP_QUOTA_DYNAMIC_lab"], "GROUP_QUOTA_lab" in settings) == ("0.5", False)
    assert "changed these settings meanwhile" in words(client.post(url, fields | {"quota": "1"}))
    api = script_of(admin)
    answer = api.put(f"{API}/accounting-groups/lab.x/quota", {"quota": 1}, **JSON)
    assert answer.json() == {"revision": 4}
    tree = api.get(f"{API}/accounting-groups").json()["items"]
    assert [(it["depth"], it["effective_quota"]) for it in tree] == [(0, 4), (1, 2), (2, 1)]
    assert api.get(f"{API}/accounting-groups/lab/shares").json()["times"]
    assert api.get(f"{API}/accounting-groups/gone/shares").status_code == 404


def test_a_quota_that_evicts_jobs_is_saved_only_when_that_quota_is_confirmed(
    pool, admin, ann, bob, node
):
    set_policy(
        admin,
        GROUP_NAMES="lab",
        GROUP_QUOTA_lab="0",
        GROUP_USERS_lab="bob",
        NEGOTIATOR_CONSIDER_PREEMPTION="true",
        PREEMPTION_REQUIREMENTS="true",
    )
    submit(ann, count=4)
    cycle()
    node.report()
    submit(bob, "accounting_group = lab", count=4)
    Submitter.objects.filter(name="ann@local").update(real_priority=100)
    url, client = f"{PAGE}?edit_group=lab", as_user(admin)
    fields = {"quota": "4", "based_on": 2}
    for unconfirmed in (fields, fields | {"confirmed": "3"}):
        assert "Apply anyway" in words(client.post(url, unconfirmed))
        assert pool.revisions.first().settings["GROUP_QUOTA_lab"] == "0"
    assert client.post(url, fields | {"confirmed": "4"}).status_code == 302
    assert pool.revisions.first().settings["GROUP_QUOTA_lab"] == "4"


def test_only_an_admin_resets_usage_and_it_is_audited(admin, ann, rivals):
    url, client = f"{PAGE}reset/?user=ann", as_user(admin)
    assert as_user(ann).post(url).status_code == 403
    assert script_of(ann).post(f"{API}/reset-usage").status_code == 403
    assert client.post(f"{PAGE}reset/?user=").status_code == 404
    assert "from 3.00 to 0.50" in words(client.get(url))
    client.post(url)
    assert [round(it.real_priority, 2) for it in Submitter.objects.order_by("name")] == [0.5, 1]
    assert script_of(admin).post(f"{API}/reset-usage").json() == {"reset": 2}
    resets = AuditRecord.objects.filter(action="submitter.reset_usage")
    assert {it.subject for it in resets} == {"ann@local", "all users"}


def test_the_report_is_a_page_a_spreadsheet_and_json(ann, rivals):
    Run.objects.update(user="=1+1")
    client, api = as_user(ann), script_of(ann)
    assert "=1+1 4 0" in words(client.get(f"{MAIN}/usage/"))
    exported = client.get(f"{MAIN}/usage/?format=csv")
    assert exported.text.splitlines()[1].startswith('"\'=1+1",4,0,')
    assert 'filename="usage-main-by-user-' in exported["Content-Disposition"]
    assert api.get(f"{API}/usage.csv").text.splitlines()[1].startswith('"\'=1+1",4,0,')
    assert api.get(f"{API}/usage?by=group").json()["items"][0]["name"] == "<none>"
    assert "start before" in error_beside(client.get(f"{MAIN}/usage/?since=2999-01-01"), "since")


def test_a_snapshot_reports_from_its_jobs_and_says_what_it_lacks(ann, node, rivals):
    node.report()
    Pool.objects.update(kind=Pool.Kind.SNAPSHOT)
    text = words(as_user(ann).get(f"{MAIN}/usage/"))
    assert "evictions are unknown" in text
    assert "ann 4 0" in text
