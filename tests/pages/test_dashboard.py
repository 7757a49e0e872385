"""The overview, the negotiator and the audit, as pages and through the API."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.utils import timezone

import matchmaking.services
from matchmaking.models import AuditRecord, Cycle, Machine, Pool
from matchmaking.models.mail import Mail
from matchmaking.services.accounts.users import user_invite
from matchmaking.services.audit import audit
from matchmaking.services.audit_log import DEEDS
from matchmaking.services.imports.requests import import_start
from matchmaking.services.jobs.actions import job_hold
from matchmaking.services.samples import sample_take
from tests.pages.reading import MAIN, as_user, words
from tests.support.api import script_of
from tests.support.dumps import WHOLE_POOL, upload
from tests.support.pool import Node, act, cycle, set_policy, submit

API = "/api/pools/main"


def concerns(user):
    return script_of(user).get(f"{API}/attention").json()["items"]


@pytest.fixture
def troubled(pool, node, ann, bob):
    submit(bob)
    submit(ann, "request_memory = 9 TB", count=2)
    submit(bob, "hold = true")
    cycle()
    node.report()
    node.end("1.0", kind="failed", message="The disk is full.")
    Node(pool, "quiet")
    Machine.objects.filter(name="quiet").update(reported_at=timezone.now() - timedelta(hours=2))
    Pool.objects.update(ticked_at=timezone.now())


def test_each_concern_is_told_and_links_to_a_page_that_shows_it(troubled, admin):
    found, client = concerns(admin), as_user(admin)
    assert [each["sentence"] for each in found] == [
        "1 machine has gone silent.",
        "1 machine is failing jobs.",
        "2 jobs can never match as things stand.",
        "1 job is held: submitted on hold.",
    ]
    page = client.get(f"{MAIN}/")
    assert "node1 The disk is full." in words(page)
    assert "quiet For 2 h" in words(page)
    for concern, shown in zip(found, ["quiet", "node1", "ann", "bob"], strict=True):
        assert concern["url"].replace("&", "&amp;") in page.text
        assert shown in words(client.get(concern["url"]))


def test_a_user_sees_it_all_with_their_own_first(troubled, ann):
    found = concerns(ann)
    assert (found[0]["kind"], found[0]["yours"], len(found)) == ("hopeless_jobs", 2, 4)
    assert "Your jobs: 2 idle" in words(as_user(ann).get(f"{MAIN}/"))
    assert script_of(ann).get(f"{API}/overview").json()["your_jobs"]["idle"] == 2


def test_a_negotiator_that_ticks_but_finishes_no_cycle_is_late(pool, ann):
    cycle()
    now = timezone.now()
    Pool.objects.update(ticked_at=now, ticking_since=now - timedelta(hours=1))
    assert not concerns(ann)
    Cycle.objects.update(next_due_at=now - timedelta(minutes=5))
    assert [each["kind"] for each in concerns(ann)] == ["late_negotiator"]
    assert "It was due 5 min" in words(as_user(ann).get(f"{MAIN}/negotiator/"))


def test_the_span_is_in_the_address(pool, node, ann):
    client = as_user(ann)
    assert "Nothing was recorded in the last week" in words(client.get(f"{MAIN}/?span=week"))
    sample_take(pool=pool)
    assert client.get(f"{MAIN}/?span=week").text.count("<time-chart") == 4
    assert client.get(f"{MAIN}/?span=year").status_code == 400
    week = script_of(ann).get(f"{API}/samples?span=week").json()
    assert (week["step_seconds"], len(week["times"])) == (3600, 169)
    assert week["cores_by_state"]["free"][0] is None


def test_a_cycle_shows_its_matches_preemptions_and_reasons(node, admin, ann, bob):
    set_policy(admin, RANK='Owner == "bob"')
    submit(ann, count=3)
    cycle()
    node.report()
    submit(bob)
    cycle()
    text = words(as_user(ann).get(f"{MAIN}/negotiator/?show=preempted"))
    assert re.search(r" 2 \d+ ms 2 2 1 1 by rank 1 slots busy rev. 2 The latest", text)
    first, second = script_of(ann).get(f"{API}/cycles").json()["items"]
    assert (first["matches"], second["rank_preemptions"]) == (2, 1)


def test_only_an_admin_asks_for_a_cycle_and_it_is_audited(pool, admin, ann):
    assert "Run a cycle now" not in as_user(ann).get(f"{MAIN}/negotiator/").text
    assert as_user(ann).post(f"{MAIN}/negotiator/run/").status_code == 403
    assert script_of(ann).post(f"{API}/cycles").status_code == 403
    assert not Pool.objects.get().cycle_wanted
    assert script_of(admin).post(f"{API}/cycles").status_code == 202
    assert Pool.objects.get().cycle_wanted
    assert AuditRecord.objects.first().action == "cycle.request"
    Pool.objects.update(kind=Pool.Kind.SNAPSHOT)
    assert as_user(admin).post(f"{MAIN}/negotiator/run/").status_code == 409


def test_the_audit_is_in_sentences_and_can_be_filtered(pool, admin, ann):
    submit(ann, count=2)
    act(job_hold, admin, "1")
    set_policy(admin, RANK="KFlops")
    user_invite(actor=admin, username="cy")
    audit(None, "new.thing", "{x}", pool)
    audit(admin, "cycle.request", "other", Pool.objects.create(name="other"))
    AuditRecord.objects.filter(action="job.submit").update(at="2020-02-03T23:30Z")
    client = as_user(admin)

    def told(query):
        page = client.get(f"{MAIN}/audit/?{query}").text
        found = re.findall(r'did">(.*?)</a> (.*)', page)
        return [f"{who} {deed}" for who, deed in found]

    assert len(told("")) == 5
    assert told("action=job") == ["admin held 2 jobs: 1.0 1.1.", "ann submitted 2 jobs as batch 1."]
    assert told("action=-job.submit") == told("")[:-1]
    assert told("q=kflops") == ["admin applied policy revision 2."]
    assert told("who=admin&action=user.invite") == ["admin invited cy."]
    assert told("who=(server)") == ["(server) did new.thing to {x}."]
    assert told("since=2020-02-03&until=2020-02-03") == told("who=ann")
    client.cookies["poolweb_zone"] = "Asia/Kolkata"
    assert not told("until=2020-02-03")
    for query in ("until=9999-12-31", "since=soon", "q=%00"):
        assert client.get(f"{MAIN}/audit/?{query}").status_code == 400
    found = script_of(admin).get("/api/audit?action=user&limit=1").json()
    assert [(each["sentence"], each["pool"]) for each in found["items"]] == [
        ("admin invited cy.", None)
    ]
    assert as_user(ann).get(f"{MAIN}/audit/").status_code == 403
    assert script_of(ann).get("/api/audit").status_code == 403


def test_every_action_that_a_service_names_has_a_sentence():
    files = Path(matchmaking.services.__file__).parent.rglob("*.py")
    calls = r'(?:audit|_recorded)\(\s*[\w.]+,\s*"([a-z-]+\.[a-z_-]+)"'
    named = {action for file in files for action in re.findall(calls, file.read_text())}
    assert len(named) > 20
    assert not named - DEEDS.keys()


def test_only_admins_are_told_that_mail_is_stuck(pool, admin, ann, settings):
    settings.EMAIL_HOST = "127.0.0.1"
    Mail.objects.create(user=ann, address="ann@example.org", error="Connection refused")
    page = as_user(admin).get(f"{MAIN}/")
    assert "(1 waiting): Connection refused See the outbox" in words(page)
    assert "Nothing needs attention" not in words(page)
    assert "Connection refused" not in words(as_user(ann).get(f"{MAIN}/"))


def test_an_upload_is_audited_before_it_is_read(pool, admin):
    import_start(actor=admin, name="old", files=[upload(WHOLE_POOL[0])])
    assert "uploaded files to import as old." in words(as_user(admin).get(f"{MAIN}/audit/"))
