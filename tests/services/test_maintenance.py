"""Maintenance windows, absent machines and machines' events, through real cycles and reports."""

from dataclasses import replace
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from matchmaking.models import Job, Machine, Pool
from matchmaking.models.maintenance import MaintenanceWindow
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError
from matchmaking.services.explain.job_reasons import job_explain
from matchmaking.services.explain.slot_reasons import slot_explain
from matchmaking.services.machines.draining import (
    group_drain,
    group_resume,
    machine_drain,
    machine_resume,
)
from matchmaking.services.machines.events import EVENTS_KEPT, machines_note
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.machines.maintenance import (
    WindowTerms,
    maintenance_advance,
    window_cancel,
    window_schedule,
)
from matchmaking.services.policy.edits import policy_preview
from tests.support.pool import Node, cycle, job, set_policy, submit

HOUR = timedelta(hours=1)


def terms(start=2, hours=2, group="", **more):
    starts_at = timezone.now() + start * HOUR
    return WindowTerms(group, starts_at, starts_at + hours * HOUR, "New disks", **more)


def schedule(admin, *args, **options):
    return window_schedule(actor=admin, pool=Pool.objects.get(), terms=terms(*args, **options))


def hours_pass(hours, *, chore=True):
    gone = hours * HOUR
    MaintenanceWindow.objects.update(starts_at=F("starts_at") - gone, ends_at=F("ends_at") - gone)
    if chore:
        maintenance_advance(pool=Pool.objects.get())


def group(admin, name, *machines):
    pool = Pool.objects.get()
    group_change(actor=admin, pool=pool, name=name, definition=GroupDefinition(machines))
    return pool.machine_groups.get(name=name)


def fall_silent():
    Pool.objects.update(ticking_since=timezone.now() - HOUR)
    Machine.objects.update(reported_at=timezone.now() - HOUR)


def events(node):
    return [each.kind for each in node.machine.events.order_by("pk")]


@pytest.mark.parametrize("slots", [None, 2], ids=["partitionable", "static"])
@pytest.mark.parametrize(
    ("line", "start", "told"),
    [
        ("+ExpectedRuntime = 3600", 2, None),
        ("+ExpectedRuntime = 9000", 2, "by the run time that it declares"),
        ("+AllowedJobDuration = 9000", 2, "by the run time that it declares"),
        ("+ExpectedRuntime = 60", 0.5, None),
        ("", 500, None),
        ("", 0.5, "taken to need 1 h"),
        ("+ExpectedRuntime = -1", 0.5, "taken to need 1 h"),
        ('+ExpectedRuntime = "long"', 0.5, "taken to need 1 h"),
    ],
)
def test_a_job_starts_only_if_it_would_end_in_time(admin, ann, pool, slots, line, start, told):
    Node(pool, **({"slots": slots} if slots else {}))
    schedule(admin, start)
    submit(ann, line)
    cycle()
    if told is None:
        assert job("1.0").status == Job.Status.RUNNING
    else:
        assert job("1.0").wait.cause == "maintenance"
        assert "(New disks)" in job("1.0").wait.sentence
        assert told in job("1.0").wait.sentence


def test_explanations_and_previews_agree_with_the_cycle(admin, ann, pool, node):
    window = schedule(admin, 0.5)
    submit(ann)
    submit(ann, "request_memory = 1 TB")
    cycle()
    assert job("2.0").wait.cause == "nothing-fits"
    analysis = job_explain(actor=ann, pool=pool, job=job("1.0")).analysis
    assert [step.key for step in analysis.funnel if step.lost] == ["maintenance"]
    assert slot_explain(reader=ann, pool=pool, slot=pool.slots.first()).cause == "maintenance"
    assert policy_preview(actor=admin, pool=pool, changes={"RANK": "1"}).matches == []
    window_cancel(actor=admin, pool=pool, number=window.pk)
    cycle()
    assert job("1.0").status == Job.Status.RUNNING


def test_other_groups_take_the_jobs_that_would_overrun(admin, ann, pool, node):
    Node(pool, "other", slots=1)
    group(admin, "rack", "node1")
    schedule(admin, 0.5, group="rack")
    submit(ann, count=2)
    cycle()
    assert job("1.0").slot_name == "slot1@other"
    cycle()
    assert job("1.1").wait.cause == "busy"
    assert job("1.1").wait.sentence.startswith("It would overrun the maintenance")


def test_a_window_evicts_excuses_silence_and_ends_by_itself(admin, ann, pool, node):
    set_policy(admin, MaxJobRetirementTime="100000")
    schedule(admin)
    submit(ann)
    cycle()
    node.report()
    hours_pass(2)
    node.report()
    assert node.wants["1.0"] in ("vacate", "kill")
    node.end("1.0", "stopped")
    assert "went into maintenance: New disks" in job("1.0").events.order_by("pk").last().message
    assert {slot.state for slot in pool.slots.all()} == {"Drained"}

    fall_silent()
    hours_pass(1)
    cycle()
    assert job("1.0").wait.sentence.startswith("Machines that suit it are under maintenance until")
    assert not Machine.objects.silent(timezone.now())
    hours_pass(1)
    assert not Machine.objects.silent(timezone.now())
    assert Machine.objects.silent(timezone.now() + HOUR)
    node.report()
    cycle()
    assert job("1.0").status == Job.Status.RUNNING
    assert events(node) == ["joined", "maintenance", "maintained", "back"]


def test_no_job_starts_in_a_window_that_the_chore_has_not_seen(admin, ann, node):
    schedule(admin, assumed_minutes=0)
    hours_pass(3, chore=False)
    submit(ann)
    assert cycle().waiting == {"maintenance": 1}


def test_a_machine_stays_out_for_an_overlapping_window_and_for_its_own_drain(admin, pool, node):
    machine_drain(actor=admin, machine=node.machine, reason="Bad fan")
    schedule(admin, 0, hours=2)
    later = schedule(admin, 1, hours=2)
    hours_pass(2.5)
    assert Machine.objects.get().maintenance == later
    hours_pass(100)
    machine = Machine.objects.get()
    assert (machine.maintenance, machine.drain, machine.drain_reason) == (None, "finish", "Bad fan")


def test_a_window_under_way_can_be_changed_and_ended(admin, pool, node):
    window = schedule(admin, 1, hours=5)
    hours_pass(3)
    window.refresh_from_db()
    longer = replace(WindowTerms.of(window), ends_at=window.ends_at + HOUR)
    window_schedule(actor=admin, pool=pool, terms=longer, number=window.pk)
    assert Machine.objects.get().maintenance.ends_at == longer.ends_at
    window_cancel(actor=admin, pool=pool, number=window.pk)
    assert Machine.objects.open_for_jobs(timezone.now())
    with pytest.raises(ConflictError, match="is over"):
        window_cancel(actor=admin, pool=pool, number=window.pk)


def test_wrong_terms_are_refused_with_their_field(admin, ann, pool):
    for field, wrong in [
        ("starts_at", terms(-1)),
        ("ends_at", terms(hours=0)),
        ("ends_at", terms(hours=20_000)),
        ("group", terms(group="gone")),
        ("reason", replace(terms(), reason=" ")),
        ("assumed_minutes", terms(assumed_minutes=-1)),
    ]:
        with pytest.raises(InvalidError) as refusal:
            window_schedule(actor=admin, pool=pool, terms=wrong)
        assert refusal.value.field == field
    with pytest.raises(ForbiddenError):
        schedule(ann)
    assert not MaintenanceWindow.objects.exists()


def test_absent_machines_count_before_a_job_is_called_refused(admin, ann, pool, node):
    Node(pool, "away").report(leaving=True)
    set_policy(admin, START='TARGET.Owner == "ann" && MY.Machine == "away"')
    submit(ann)
    submit(admin)
    submit(ann, "request_memory = 1 TB")
    cycle()
    causes = [job(name).wait.cause for name in ("1.0", "2.0", "3.0")]
    assert causes == ["absent", "refused", "nothing-fits"]


def test_a_group_drains_and_resumes_as_one(admin, pool, node):
    Node(pool, "node2")
    Node(pool, "outside")
    rack = group(admin, "rack", "node1", "node2")
    machine_drain(actor=admin, machine=node.machine, evict=True, reason="Own")
    assert group_drain(actor=admin, group=rack, reason="Rack") == 1
    drains = list(pool.machines.values_list("drain", "drain_reason"))
    assert drains == [("evict", "Own"), ("finish", "Rack"), ("", "")]
    assert group_resume(actor=admin, group=rack) == 2
    assert not pool.machines.exclude(drain="", drain_reason="")


def test_a_machines_life_is_recorded_once_and_bounded(admin, ann, pool):
    node = Node(pool)
    fall_silent()
    hours_pass(0)
    hours_pass(0)
    node.report()
    machine_drain(actor=admin, machine=node.machine)
    machine_resume(actor=admin, machine=node.machine)
    set_policy(admin, NUM_SLOTS="2")
    node.report()
    submit(ann)
    cycle()
    node.report()
    node.end("1.0", "failed", message="No scratch space.")
    assert Machine.objects.failing()
    node.report(leaving=True)
    node.report(leaving=True)
    told = ["joined", "silent", "back", "drained", "resumed", "layout", "failed", "left"]
    assert events(node) == told
    machines_note([node.machine.pk] * EVENTS_KEPT, "back", "", timezone.now())
    assert events(node) == ["back"] * EVENTS_KEPT
