"""What a process keeps between reads is always what a fresh read would give."""

from dataclasses import replace

import pytest
from django.db import connection
from django.db.models import F

from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.models import Job, Machine, Slot, Submission
from matchmaking.models.ads import job_ads, slot_ads
from matchmaking.models.policy import scopes_of
from matchmaking.services.cycle.snapshots import readers_forget, records_read
from matchmaking.services.jobs.actions import job_hold
from matchmaking.services.key_lists import among
from tests.support.pool import Node, act, cycle, set_policy, submit


def assert_read_is_fresh(pool):
    now, scopes = pool.now, scopes_of(pool)
    records = records_read(pool, now)
    snapshot, idle = records.snapshot(scopes), pool.jobs.matchable()
    assert snapshot.slots == list(slot_ads(pool, pool.slots.all(), scopes, now))
    fresh = list(job_ads(idle))
    for ad in fresh:
        ad.own.pop("waitreason", None)
    assert list(snapshot.jobs) == fresh
    assert [each[:3] for each in records.jobs] == [(j.pk, j.version, j.label) for j in idle]
    reasons = [each.wait for each in records.jobs.stretches for _ in each.keys]
    assert reasons == [job.wait for job in idle]
    return records


@pytest.mark.parametrize(
    "change",
    [
        lambda: Slot.objects.filter(number=1).update(memory_mb=F("memory_mb") - 1),
        lambda: Slot.objects.filter(number=2).delete(),
        lambda: Machine.objects.update(ad={"Colour": "red"}),
        lambda: Submission.objects.update(ad={"Owner": "ann", "RequestMemory": 1.0}),
        lambda: Submission.objects.update(wait_cause="busy", wait_reason="Busy."),
        lambda: Job.objects.filter(proc_id=1).update(priority=5),
        lambda: Job.objects.filter(proc_id=1).update(ad={"Size": True, "JobPrio": 9}),
        lambda: Job.objects.filter(proc_id=2).update(memory_mb=70, reason="Busy."),
    ],
)
def test_a_change_by_any_means_shows_in_the_next_read(pool, ann, node, change):
    submit(ann, "+Size = $(Process)", count=4)
    assert_read_is_fresh(pool)
    change()
    assert_read_is_fresh(pool)


@pytest.mark.django_db(transaction=True)
def test_a_first_read_outside_a_transaction_is_whole(pool, ann, node):
    """On PostgreSQL a second connection then reads the queue."""
    submit(ann, "+Size = $(Process)", count=300)
    readers_forget()
    assert len(assert_read_is_fresh(pool).jobs) == 300


def test_a_kept_slot_knows_of_its_machines_drain(pool, node, django_assert_num_queries):
    for drain in ("", Machine.Drain.EVICT):
        Machine.objects.update(drain=drain)
        slots = assert_read_is_fresh(pool).slots
        with django_assert_num_queries(0):
            assert {slot.machine.drain for slot in slots} == {drain}


def test_a_reading_that_changes_only_its_type_shows(pool, node):
    for value in (1, True, 1.0, [1], [True], "1", "/Expr(1 + 1)/", None):
        Machine.objects.update(ad={"Colour": "red", "Size": value})
        assert_read_is_fresh(pool)


@pytest.mark.django_db(transaction=True)
def test_a_table_that_is_packed_mixes_up_no_slots(pool):
    """Rows that were written together move up, each to where its neighbour was."""
    Node(pool, slots=4)
    is_postgresql = connection.vendor == "postgresql"
    for number in (1, 2):
        Slot.objects.filter(number=number).delete()
        with connection.cursor() as cursor:
            cursor.execute(f"VACUUM FULL {Slot._meta.db_table}" if is_postgresql else "VACUUM")
        assert_read_is_fresh(pool)


def test_many_keys_are_a_filter_and_never_a_join(pool, ann):
    """As a join, 50,000 new jobs took minutes, since the statistics knew of none."""
    batch = submit(ann, count=3)
    first, *others = batch.jobs.all()
    for jobs, wanted in (
        (Job.objects.filter(pk__in=among([first.pk, -1])), [first]),
        (Job.objects.exclude(pk__in=among([first.pk])), others),
        (Job.objects.filter(submission__in=among([batch.pk])), [first, *others]),
        (Job.objects.filter(submission__in=among([])), []),
    ):
        assert list(jobs) == wanted
        assert ("= ANY(" in str(jobs.query)) == (connection.vendor == "postgresql")


def test_reads_follow_a_pool_at_work(pool, admin, ann, bob, node):
    for step in (
        lambda: submit(ann, count=8),
        cycle,
        node.report,
        lambda: Node(pool, "node2"),
        lambda: submit(bob, "priority = $(Process)", count=3),
        lambda: set_policy(admin, MAXJOBRETIREMENTTIME="600"),
        cycle,
        lambda: node.end("1.0"),
        lambda: act(job_hold, ann, "1.7"),
    ):
        step()
        assert_read_is_fresh(pool)


def test_rows_that_have_not_changed_are_not_made_again(pool, ann, node):
    submit(ann)
    submit(ann)
    before = assert_read_is_fresh(pool)
    node.report()
    Job.objects.filter(submission__cluster_id=2).update(priority=1)
    after = assert_read_is_fresh(pool)
    assert after.slots[0] is before.slots[0]
    assert [a.ad is b.ad for a, b in zip(after.jobs, before.jobs, strict=True)] == [True, False]


@pytest.mark.parametrize("read", ["true", "TARGET.Size % 3 == 0", 'eval("TARGET.Size") > 250'])
def test_stretches_are_matched_as_their_jobs_would_be_one_by_one(pool, admin, ann, bob, node, read):
    set_policy(admin, START=read)
    submit(ann, "+Size = $(Process)", "priority = $(Process) % 100 / 99", count=300)
    submit(bob, "+Size = 300", "arguments = $(Process)", count=3)
    Job.objects.filter(proc_id=1).update(ad={"Size": 300, "RequestCpus": 9})
    Job.objects.filter(proc_id__in=(0, 3, 260)).update(starts=1)
    snapshot, plan = assert_read_is_fresh(pool).plan(scopes := scopes_of(pool))
    listed = replace(snapshot, jobs=list(snapshot.jobs))
    assert plan == negotiate(listed, scopes.negotiator, pool.now.timestamp())
    assert len(plan.matches) == 2
