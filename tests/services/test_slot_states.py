from datetime import timedelta

import pytest
from django.db.models import F

from matchmaking.models import Job, Run, Slot
from matchmaking.services.errors import ForbiddenError
from matchmaking.services.machines.draining import machine_drain, machine_resume
from matchmaking.services.policy.config_files import ConfigUpload, config_import
from tests.support.pool import Node, cycle, job, set_policy, submit

TYPING = "KeyboardIdle < 60"


@pytest.fixture
def desk(ann, pool):
    """One slot with a running job, and nobody at the keyboard."""
    node = Node(pool, slots=1)
    node.readings.keyboard_idle = 3600
    submit(ann)
    cycle()
    node.report()
    return node


def state(node, keyboard_idle=None):
    if keyboard_idle is not None:
        node.readings.keyboard_idle = keyboard_idle
    node.report()
    slot = Slot.objects.get()
    return f"{slot.state}/{slot.activity}"


def let_pass(seconds):
    shift = timedelta(seconds=seconds)
    moments = ("matched_at", "suspended_at", "kill_at")
    Run.objects.update(**{name: F(name) - shift for name in moments})
    Slot.objects.update(activity_since=F("activity_since") - shift)


def test_is_owner_moves_a_free_slot_but_only_start_refuses_jobs(admin, ann, pool):
    node = Node(pool, slots=1)
    set_policy(admin, IS_OWNER=TYPING)
    assert state(node, 100) == "Unclaimed/Idle"
    assert state(node, 0) == "Owner/Idle"
    submit(ann)
    assert cycle().matches == 1


def test_only_a_policy_that_watches_makes_the_agent_report_often(admin, desk):
    assert desk.report().report_seconds == 30
    set_policy(admin, PREEMPT=TYPING)
    assert desk.report().report_seconds == 5


def test_suspend_and_continue(admin, desk):
    set_policy(admin, WANT_SUSPEND="true", SUSPEND=TYPING, CONTINUE="KeyboardIdle > 300")
    assert (state(desk, 0), desk.wants) == ("Claimed/Suspended", {"1.0": "suspend"})
    desk.runs["1.0"].state = "suspended"
    assert state(desk, 100) == "Claimed/Suspended"
    assert job("1.0").status == Job.Status.SUSPENDED
    assert (state(desk, 301), desk.wants) == ("Claimed/Busy", {"1.0": "run"})
    desk.runs["1.0"].state = "running"
    desk.report()
    assert [each.kind for each in job("1.0").events.all()][-2:] == ["suspended", "continued"]


def test_suspend_needs_want_suspend_which_in_turn_hides_preempt(admin, desk):
    set_policy(admin, SUSPEND="true")
    assert state(desk) == "Claimed/Busy"
    set_policy(admin, SUSPEND="false", WANT_SUSPEND="true", PREEMPT="true")
    assert state(desk) == "Claimed/Busy"


def test_preempt_retires_then_vacates_then_kills(admin, desk):
    set_policy(admin, PREEMPT=TYPING, MAXJOBRETIREMENTTIME="1000", MachineMaxVacateTime="100")
    assert state(desk, 0) == "Claimed/Retiring"
    assert state(desk, 3600) == "Claimed/Retiring"
    let_pass(900)
    assert (state(desk), desk.wants) == ("Preempting/Vacating", {"1.0": "vacate"})
    let_pass(100)
    assert (state(desk), desk.wants) == ("Preempting/Killing", {"1.0": "kill"})
    desk.end("1.0", "stopped")
    assert (state(desk), job("1.0").status) == ("Unclaimed/Idle", Job.Status.IDLE)


def test_time_spent_suspended_does_not_use_up_retirement(admin, desk):
    set_policy(admin, WANT_SUSPEND=TYPING, SUSPEND="true", MAXJOBRETIREMENTTIME="1000")
    state(desk, 0)
    let_pass(5000)
    set_policy(admin, PREEMPT="true")
    assert state(desk, 3600) == "Claimed/Retiring"


@pytest.mark.parametrize("settings", [{"WANT_VACATE": "false"}, {"KILL": "true"}])
def test_a_job_can_be_denied_its_time_to_vacate(admin, desk, settings):
    set_policy(admin, PREEMPT="true", **settings)
    desk.report()
    assert state(desk) == "Preempting/Killing"


def test_a_job_may_give_up_its_retirement_time(admin, ann, node):
    set_policy(admin, MAXJOBRETIREMENTTIME="5000")
    submit(ann, "nice_user = true")
    submit(ann)
    cycle()
    node.report()
    set_policy(admin, PREEMPT="true")
    node.report()
    assert node.wants == {"1.0": "vacate", "2.0": "run"}


def test_the_owners_load_falls_on_free_slots_first(ann, node):
    submit(ann)
    cycle()
    node.report()
    node.runs["1.0"].load_avg, node.readings.load_avg = 1.0, 2.25
    node.report()
    loads = [(slot.ad["LoadAvg"], slot.ad["CondorLoadAvg"]) for slot in Slot.objects.all()]
    assert loads == [(1.25, 1.0), (1.0, 0.0)]


def use(admin, pool, template):
    config_import(actor=admin, pool=pool, upload=ConfigUpload(f"use POLICY : {template}"))


def test_the_desktop_template_suspends_evicts_and_hands_the_slot_to_its_owner(admin, pool, desk):
    use(admin, pool, "Desktop")
    assert state(desk) == "Claimed/Busy"
    assert state(desk, 0) == "Claimed/Suspended"
    let_pass(601)
    assert state(desk) == "Preempting/Vacating"
    desk.end("1.0", "stopped")
    assert (state(desk), cycle().matches) == ("Owner/Idle", 0)
    assert (state(desk, 901), cycle().matches) == ("Unclaimed/Idle", 1)


def test_the_desktop_template_suspends_after_two_minutes_of_the_owners_load(admin, pool, desk):
    use(admin, pool, "Desktop")
    desk.readings.load_avg = 0.9
    assert state(desk) == "Claimed/Busy"
    slot = Slot.objects.get()
    slot.ad["CpuBusyTime"] -= 121
    slot.claim["JobStart"] -= 121
    slot.save()
    assert state(desk) == "Claimed/Suspended"


def test_the_memory_template_holds_a_job_that_outgrows_its_slot(admin, pool, desk):
    use(admin, pool, "Hold_If_Memory_Exceeded")
    assert state(desk) == "Claimed/Busy"
    desk.runs["1.0"].memory_mb = 9000
    assert state(desk) == "Preempting/Vacating"
    desk.end("1.0", "stopped")
    held = job("1.0")
    assert (held.status, held.hold_code, held.hold_subcode) == (Job.Status.HELD, 21, 102)
    assert "memory usage exceeded request_memory" in held.reason


def test_a_drained_machine_finishes_its_job_and_takes_none_until_resumed(admin, ann, desk):
    machine_drain(actor=admin, machine=desk.machine, reason="new disk")
    submit(ann)
    assert state(desk) == "Claimed/Busy"
    desk.end("1.0")
    assert (state(desk), cycle().matches) == ("Drained/Idle", 0)
    machine_resume(actor=admin, machine=desk.machine)
    assert (state(desk), cycle().matches) == ("Unclaimed/Idle", 1)


def test_a_drain_can_evict(admin, ann, desk):
    with pytest.raises(ForbiddenError):
        machine_drain(actor=ann, machine=desk.machine)
    machine_drain(actor=admin, machine=desk.machine, evict=True)
    assert state(desk) == "Preempting/Vacating"


def test_an_earlier_runs_memory_does_not_evict_the_next(admin, pool, desk):
    use(admin, pool, "Preempt_If_Memory_Exceeded")
    desk.runs["1.0"].memory_mb = 9000
    desk.report()
    desk.end("1.0", "stopped")
    cycle()
    assert (state(desk), job("1.0").starts) == ("Claimed/Busy", 2)


def test_a_machine_that_cannot_suspend_asks_preempt_instead(admin, desk):
    desk.hardware.can_suspend = False
    set_policy(admin, WANT_SUSPEND="true", SUSPEND="true", PREEMPT="true")
    assert state(desk) == "Preempting/Vacating"
