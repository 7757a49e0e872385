"""Acting on all that matches, and on holds, through the pages and the API."""

import html
import re

import pytest

from matchmaking.engine.negotiation.plan import Cause
from matchmaking.models import AuditRecord, Job
from matchmaking.models.ads import job_ad
from matchmaking.services.accounts.users import token_create
from matchmaking.services.jobs.actions import job_hold
from poolweb.pages.job_filter import WAIT_WORDS
from tests.pages.reading import MAIN, as_user, error_beside, job_rows, words
from tests.support.pool import act, cycle, job, submit

JOBS = f"{MAIN}/jobs/"


def receipt_in(response):
    return re.search(r'name="receipt" value="([^"]+)"', response.text)[1]


def api(user):
    return as_user(user, headers={"Authorization": f"Bearer {token_create(user=user, name='t')}"})


def post(client, path, **body):
    return client.post(f"/api{MAIN}/{path}", body, "application/json").json()


@pytest.fixture
def starved(ann, node):
    """Ann's jobs 1.0 and 1.1 asked for 1,000 MB, and were held for using 1,100."""
    submit(ann, "request_memory = 1000", count=2)
    cycle()
    node.report()
    for name in ("1.0", "1.1"):
        node.end(name, "failed", hold_code=34, message="It used too much memory.")
    Job.objects.update(memory_mb=1100)


def test_only_what_was_counted_and_still_matches_is_removed(ann, bob, pool):
    submit(ann, count=3)
    submit(bob, count=2)
    client, url = as_user(ann), f"{JOBS}remove/?who=everyone&status=idle"
    review = client.get(url)
    assert "Remove 3 jobs?" in words(review)
    assert "2 more match, but are not yours" in words(review)
    submit(ann)
    act(job_hold, ann, "1.2")
    assert "receipt is damaged" in words(client.post(url, {"apply": 1, "receipt": "x"}))
    done = client.post(url, {"apply": 1, "receipt": receipt_in(review)}, follow=True)
    assert "Removed 2 jobs. 1 was left alone" in words(done)
    assert [each.label for each in Job.objects.queued()] == ["1.2", "2.0", "2.1", "3.0"]


def test_a_ticked_batch_is_narrowed_by_the_filter(ann, pool):
    submit(ann, count=3)
    client, url = as_user(ann), f"{JOBS}prioritise/?constraint=ProcId>0"
    assert "Prioritise 2 jobs?" in words(client.post(url, {"job": "1"}))
    assert error_beside(client.post(url, {"job": "1", "apply": 1, "priority": "x"}), "priority")
    client.post(url, {"job": "1", "apply": 1, "priority": 5})
    assert [each.priority for each in Job.objects.all()] == [0, 5, 5]


def test_an_edit_is_audited_with_its_constraint(ann, pool):
    submit(ann, count=3)
    client = as_user(ann)
    client.post(f"{JOBS}prioritise/?constraint=ProcId>0", {"apply": 1, "priority": 5})
    client.post(f"{JOBS}edit/", {"apply": 1, "constraint": "ProcId>1", "assignments": "A=1"})
    post(api(ann), "job-edits", constraint="ProcId<1", assignments=["A=2"])
    records = AuditRecord.objects.filter(action="job.edit").order_by("pk")
    assert [each.detail["constraint"] for each in records] == ["ProcId>0", "ProcId>1", "ProcId<1"]


def test_a_job_is_starting_until_its_machine_says_that_it_runs(ann, node):
    submit(ann)
    cycle()
    assert "Starting on slot1@node1." in words(as_user(ann).get(f"{JOBS}1.0/"))
    Job.objects.update(started_at=job("1.0").status_since)
    assert "On slot1@node1." in words(as_user(ann).get(f"{JOBS}1.0/"))


def test_every_cause_of_waiting_has_words():
    assert set(Cause) <= WAIT_WORDS.keys()


def test_a_bad_constraint_is_pointed_at(ann, pool):
    wanted = {"constraint": "ProcId > > 1"}
    for url in (JOBS, f"{JOBS}remove/"):
        assert 'name="apply"' not in as_user(ann).get(url, wanted).text
    assert "ProcId &gt; <mark>&gt;</mark>" in as_user(ann).get(JOBS, wanted).text
    assert api(ann).get(f"/api{JOBS[:-1]}", wanted).json()["offset"] == 9


def test_a_batch_opens_by_the_address_and_only_cheap_lists_refresh(ann, pool):
    submit(ann, count=25)
    client = as_user(ann)
    closed = client.get(JOBS)
    assert (job_rows(closed), "0 of 25 done" in words(closed)) == ([], True)
    opened = client.get(html.unescape(re.search(r'"opener"[^>]* href="([^"]+)', closed.text)[1]))
    assert (len(job_rows(opened)), "All 25 jobs" in words(opened)) == (20, True)
    assert len(job_rows(client.get(JOBS, {"constraint": "ProcId % 9 == 0"}))) == 3
    queries = ("", "status=idle&q=a", "q=a", "status=completed", "constraint=1", "to=2020-01-01")
    live = ['id="live"' in client.get(f"{JOBS}?{query}").text for query in queries]
    assert live == [True, True, False, False, False, False]


def test_memory_is_raised_from_the_holds_page(ann, bob, starved):
    client = as_user(ann)
    page = client.get(f"{JOBS}holds/")
    assert "Used more than requested 2 jobs" in words(page)
    assert "Raise memory" not in as_user(bob).get(f"{JOBS}holds/").text
    url = html.unescape(re.search(r'href="([^"]+)">Raise memory and release', page.text)[1])
    assert 'value="1664"' in client.get(url).text
    assert "Raised memory and released 0" in words(
        client.post(url, {"apply": 1, "memory_mb": 900}, follow=True)
    )
    done = words(client.post(url, {"apply": 1, "memory_mb": 5000}, follow=True))
    assert "Raised memory and released 2 jobs." in done
    assert "No machine has a slot with 5,000 MB; the largest has 4,096 MB." in done
    assert (job("1.0").status, job_ad(job("1.0"))["RequestMemory"]) == (Job.Status.IDLE, 5000)


def test_the_api_does_the_same(ann, bob, starved):
    client = api(ann)
    (cause,) = client.get(f"/api{MAIN}/job-holds").json()["items"]
    assert (cause["code"], cause["jobs"], cause["largest"][0]["lacks_memory"]) == (34, 2, True)
    (attempt,) = client.get(f"/api{JOBS}1.0/attempts").json()["items"]
    assert attempt["outcome"] == "failed"
    assert post(api(bob), "job-holds/raise-memory", hold_code=34)["not_yours"] == 2
    raised = post(client, "job-holds/raise-memory", jobs=["1.0"])
    assert (raised["changed"], raised["memory_mb"], raised["warning"]) == (1, 1664, "")

    assert "error" in post(client, "jobs/remove", constraint=" ")
    counted = post(client, "jobs/remove", state="idle", dry_run=True)
    submit(ann)
    first = client.get(f"/api{MAIN}/job-batches", {"limit": 1, "sort": "id"}).json()
    assert (first["items"][0]["jobs"]["held"], first["next"]) == (1, 1)
    assert post(client, "jobs/remove", state="idle", receipt=counted["receipt"])["changed"] == 1
    last = client.get(f"/api{JOBS[:-1]}", {"sort": "-id", "after": 1}).json()
    assert [(ad["ClusterId"], ad["ProcId"]) for ad in last["items"]] == [(1, 1)]
