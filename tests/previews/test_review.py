"""What the review of an edit says, on a native pool and on a snapshot."""

from dataclasses import asdict, astuple
from datetime import timedelta

import pytest
from django.db.models import F
from django.template.loader import render_to_string
from pydantic import TypeAdapter

from matchmaking.engine.previews.preview import Preview
from matchmaking.models import Import, Job
from matchmaking.services.imports.requests import import_start
from matchmaking.services.imports.run import imports_run
from matchmaking.services.policy.edits import policy_preview
from poolweb.cli.previews import describe
from tests.support.dumps import WHOLE_POOL, upload
from tests.support.pool import Node, cycle, set_policy, submit


@pytest.fixture
def review(admin, pool):
    return lambda on=pool, **changes: policy_preview(actor=admin, pool=on, changes=changes)


@pytest.fixture
def dump(admin, pool):
    record = import_start(actor=admin, name="dump", files=[upload(each) for each in WHOLE_POOL])
    imports_run()
    return Import.objects.get(pk=record.pk).pool


def reasons(preview, kind):
    [effect] = [each for each in preview.effects if each.kind == kind]
    return [group.why for group in effect.groups]


def test_refusing_a_user_strands_their_idle_jobs_and_endangers_their_running_ones(
    ann, bob, node, review
):
    submit(ann)
    cycle()
    submit(ann)
    submit(bob, count=2)
    preview = review(START='Owner != "bob"')
    assert (preview.starting, preview.no_longer_starting) == (["2.0"], ["3.0"])
    assert (preview.stranded, preview.endangered) == (["3.0", "3.1"], [])
    assert "START" in reasons(preview, "stranded")[0]
    assert list(map(astuple, preview.users)) == [("ann@local", 1, 2), ("bob@local", 1, 0)]
    assert review(START='Owner != "ann"').endangered == ["1.0"]


def test_a_job_gains_its_first_machine(admin, ann, node, review):
    set_policy(admin, START="false")
    submit(ann, count=3)
    preview = review(START="true")
    assert (preview.rescued, preview.does_harm) == (["1.0", "1.1", "1.2"], False)


def test_it_says_by_whom_or_what_a_job_is_stopped(ann, bob, pool, review):
    Node(pool, slots=2, can_suspend=True)
    submit(ann, count=2)
    cycle()
    submit(bob)
    preview = review(RANK='Owner == "bob"', PREEMPT="TARGET.ProcId == 1")
    assert reasons(preview, "evicted") == [
        "Preempted for bob@local, whose job the slot ranks higher.",
        "The slot's PREEMPT is true.",
    ]
    assert review(WANT_SUSPEND="true", SUSPEND="TARGET.ProcId == 0").suspended == ["1.0"]


def test_a_broken_promise_spares_its_victim(admin, ann, bob, node, review):
    submit(ann, count=2)
    cycle()
    submit(bob)
    set_policy(admin, RANK='Owner == "bob"')
    cycle()
    preview = review(START='Owner != "bob"')
    assert (preview.spared, preview.stranded) == (["1.0"], ["2.0"])


def test_a_busy_machine_is_judged_by_the_slots_that_it_will_have(ann, pool, review):
    Node(pool, cpus=4)
    submit(ann)
    cycle()
    submit(ann, "request_cpus = 4")
    submit(ann)
    preview = review(NUM_SLOTS="2")
    assert (preview.stranded, preview.no_longer_starting) == (["2.0"], ["3.0"])


def test_it_names_a_reservation_that_would_be_made(admin, ann, bob, pool, review):
    Node(pool, cpus=4)
    set_policy(admin, RESERVATION_DELAY="0")
    submit(ann)
    cycle()
    submit(bob, "request_cpus = 4")
    Job.objects.update(status_since=F("status_since") - timedelta(minutes=5))
    preview = review(RESERVATION_DELAY="60")
    assert list(map(astuple, preview.reservations)) == [("2.0", "bob@local", "slot1@node1", 4)]
    assert "4 cores on slot1@node1 for 2.0 of bob@local" in describe(asdict(preview))


def test_machines_that_order_the_jobs_alike_are_folded(ann, bob, pool, review):
    for name in "abc":
        Node(pool, name, slots=2)
    submit(ann, count=3)
    submit(bob, count=2)
    preview = review(RANK='SlotID + 10 * (Owner == (Machine == "c" ? "ann" : "bob"))')
    most, other = preview.rank_orders
    assert (most.machines, other.machines, preview.ranks_not_shown) == (["a", "b"], ["c"], 0)
    assert list(map(astuple, most.before)) == [("0", 5, ["1.0", "2.0"], ["ann", "bob"])]
    assert list(map(astuple, most.after)) == [
        ("11", 2, ["2.0"], ["bob"]),
        ("1", 3, ["1.0"], ["ann"]),
    ]
    assert review(RANK="7 - SlotID").rank_orders[0].is_unchanged
    assert not review(START="true").rank_orders


def test_the_page_stays_short_however_many_jobs_there_are(ann, pool, node, review):
    submit(ann, count=500)
    preview = review(START="false", RANK="TARGET.ProcId")
    ranks = [tier.rank for tier in preview.rank_orders[0].after]
    assert ranks == ["499", "498", "497", "496", "495", "494", "493 to 1", "0"]
    page = render_to_string("parts/review.html", {"preview": preview, "pool": pool})
    assert len(preview.stranded) == 500
    assert "and 488 more" in page
    assert page.count("<a ") < 30


def test_a_snapshot_is_previewed_on_its_own_policy(dump, review):
    assert not review(dump, START="$(START)").effects
    preview = review(dump, START='$(START) && Owner != "carol"', NUM_CPUS="2")
    assert preview.endangered == ["6.0"]
    assert "NUM_CPUS cannot be previewed on a dump" in preview.warnings[-1]
    assert review(dump, PREEMPT="TARGET.ClusterId == 5").evicted == ["5.0", "5.1"]
    assert not review(dump, RANK="5").evicted


def test_the_review_is_plain_json(ann, bob, node, review):
    submit(ann, count=2)
    cycle()
    submit(bob)
    preview = review(RANK='Owner == "bob"')
    sent = TypeAdapter(Preview).dump_python(preview, mode="json")
    assert sent == asdict(preview)
    assert sent["matches"][0]["victim"] == "1.0"
