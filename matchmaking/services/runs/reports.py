"""An agent reports facts, and gets back the runs that it should have."""

from datetime import datetime, timedelta

from django.utils import timezone

from matchmaking.classad import ClassAd
from matchmaking.engine.machines.gpus import free_gpus
from matchmaking.engine.machines.readings import machine_readings
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.protocol import HeldLease, Orders, Report, Result, RunOrder, RunReport
from matchmaking.models import JobEvent, Machine, Run, Slot
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.machines import REPORT_INTERVAL
from matchmaking.models.policy import scopes_of
from matchmaking.services.changed_rows import Changes
from matchmaking.services.machines.enrolment import machine_still_enrolled
from matchmaking.services.machines.events import machines_note
from matchmaking.services.machines.health import disk_heed, results_weigh, run_assess
from matchmaking.services.machines.slot_states import slots_advance
from matchmaking.services.machines.slots import machine_configure
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.runs.full_disks import full_disk_judged
from matchmaking.services.runs.holdings import holdings_of
from matchmaking.services.runs.launch import LaunchError, launch_of
from matchmaking.services.runs.lifecycle import End, run_paused, run_started, runs_finish
from matchmaking.services.runs.restore_waits import (
    machine_accounted_for,
    machines_awaited,
    restore_wait_end_at,
)

UNHEARD_OF = (Run.Phase.MATCHED, Run.Phase.SENT)
# A machine's clock may run this much slower than ours.
CLOCK_DRIFT = 0.001
FULL_DISK_REPORT_SECONDS = 5
STRAYS_REPORT_SECONDS = 1
# What an earlier server derived from a machine's hardware may be of an earlier version.
SERVER_STARTED_AT = timezone.now()


def machine_report(*, machine: Machine, report: Report) -> Orders:
    """Most reports bring no news, so each step writes only what it has changed."""
    arrived_at = timezone.now()
    with pool_locked(machine.pool_id) as pool:
        now, scopes = timezone.now(), scopes_of(pool)
        machine = machine_still_enrolled(pool, machine)
        lease, changes = scopes.settings.lease_seconds, Changes([machine])
        is_changed = _take_readings(machine, report, now)
        _renew_lease(machine, report.lease, lease, arrived_at, now)
        machine.has_orders = False
        changes.save()
        is_awaited = bool(restore_wait_end_at(pool)) and machine in machines_awaited(pool)
        if is_awaited:
            _call_off_unheard(machine, report, scopes, now)
        slots, before = holdings_of(machine)
        may_hand_over = any("PreemptingUser" in slot.claim for slot in slots)
        _take_runs(before, report, scopes, now)
        disk_heed(machine, report.readings.disk_fault, now)
        # An edit of the policy configures every machine by itself.
        if is_changed := is_changed or machine.layout_is_stale or not machine.layout:
            machine_configure(machine, scopes, now)
        slots, runs = holdings_of(machine) if is_changed or may_hand_over else (slots, before)
        orders, due = _advance(machine, slots, runs, report, scopes, now)
        if may_hand_over:
            unheard = machine.runs.filter(ended_at=None, phase=Run.Phase.MATCHED).exists()
            pool.machines.filter(pk=machine.pk).update(has_orders=unheard)
        changes.save()
        if ended := {run.job.submission_id for run in (*before, *runs) if run.ended_at}:
            results_weigh(machine, ended, scopes, now)
        if is_awaited:
            # The reply has it kill its strays, but may be lost. Only its next report proves it.
            if {each.token for each in report.runs} <= {run.token for run in before}:
                machine_accounted_for(machine, now)
            else:
                due = [*due, STRAYS_REPORT_SECONDS]
    if machine.is_out_of_disk:
        due = [*due, FULL_DISK_REPORT_SECONDS]
    elif machine.resting_until:
        due = [*due, max((machine.resting_until - now).total_seconds(), 1)]
    pause = min(*due, REPORT_INTERVAL.total_seconds(), lease / 6)
    return Orders(runs=orders, lease_seconds=lease, report_seconds=pause)


def _advance(
    machine: Machine,
    slots: list[Slot],
    runs: list[Run],
    report: Report,
    scopes: Scopes,
    now: datetime,
) -> tuple[list[RunOrder], list[float]]:
    """Leaves out runs that have just ended, and their dynamic slots. Also gives what falls due."""
    slots, runs = [it for it in slots if it.pk], [run for run in runs if run.ended_at is None]
    loads, changes = {each.token: each.load_avg for each in report.runs}, Changes(runs)
    due = slots_advance(machine, slots, runs, loads, scopes, now)
    orders = [order for run in runs if (order := _order(run, runs, scopes, now))]
    machine.ad |= ClassAd({"AvailableGPUs": list(_free_gpus(machine, runs, scopes))}).to_json()
    changes.save()
    return orders, due


def _renew_lease(
    machine: Machine, held: HeldLease | None, seconds: float, arrived_at: datetime, now: datetime
) -> None:
    """The reply may be lost, so the machine will hold either its present lease or the new one."""
    longest = now + timedelta(seconds=seconds * (1 + CLOCK_DRIFT))
    machine.lease_until = max(longest, machine.lease_until or now)
    if held:
        machine.confirmed_until = arrived_at + timedelta(seconds=min(held.seconds_left, seconds))
        machine.confirmed_seconds = held.seconds
    elif machine.confirmed_until:
        shortest = arrived_at + timedelta(seconds=seconds)
        machine.confirmed_until = min(machine.confirmed_until, shortest)
    machine.confirmed_seconds = min(machine.confirmed_seconds, seconds)


def _take_readings(machine: Machine, report: Report, now: datetime) -> bool:
    """Returns whether the machine or the server may be another than at the last report."""
    hardware = report.hardware.model_dump()
    is_known = machine.reported_at is not None and machine.reported_at >= SERVER_STARTED_AT
    is_changed = not is_known or machine.is_absent or hardware != machine.hardware
    _note_presence(machine, report, now)
    if machine.is_absent != report.leaving or (
        machine.resting_until and machine.resting_until <= now
    ):
        machine.resting_until = None
        cycle_request(machine.pool)
    jobs_load = sum(each.load_avg for each in report.runs)
    machine.ad |= machine_readings(report.readings, jobs_load, now)
    machine.hardware = hardware
    machine.reported_at, machine.has_left = now, report.leaving
    return is_changed


def _note_presence(machine: Machine, report: Report, now: datetime) -> None:
    machine.silence_is_noted = False
    if machine.reported_at is None:
        size = f"{report.hardware.cpus:,} cores and {report.hardware.memory_mb:,} MB."
        machines_note([machine.pk], MachineEvent.Kind.JOINED, size, now)
    elif machine.is_absent and not report.leaving:
        machines_note([machine.pk], MachineEvent.Kind.BACK, "Its agent reports again.", now)
    if report.leaving and not (machine.has_left and machine.reported_at):
        machines_note([machine.pk], MachineEvent.Kind.LEFT, "Its agent shut down.", now)


def _judged(run: Run, result: Result, now: datetime) -> End:
    """A failure that holds the job is the job's own, and any other is the machine's."""
    if result.disk_was_full:
        result = full_disk_judged(run, result)
    if result.kind == "failed" and result.hold_code is None:
        message = f"Job {run.job}: {result.message}"
        machines_note([run.machine_id], MachineEvent.Kind.FAILED, message, now)
    return run, result


def _call_off_unheard(machine: Machine, report: Report, scopes: Scopes, now: datetime) -> None:
    """A run that was on its way at the backup may be long over, and its job elsewhere."""
    reported = {each.token for each in report.runs}
    _, runs = holdings_of(machine)
    unheard = [run for run in runs if run.phase in UNHEARD_OF and run.token not in reported]
    restored = Result(kind="stopped", message="The pool was restored.")
    runs_finish([(run, restored) for run in unheard], scopes, now)


def _take_runs(runs: list[Run], report: Report, scopes: Scopes, now: datetime) -> None:
    reported = {each.token: each for each in report.runs}
    going = [run for run in runs if run.token in reported and reported[run.token].state != "ended"]
    changes = Changes(going), Changes(run.job for run in going)
    starts, ends = [], []
    for run in runs:
        if facts := reported.get(run.token):
            starts += _take_usage(run, facts, now)
    JobEvent.objects.bulk_create(starts)
    for run in runs:
        if (facts := reported.get(run.token)) is None:
            if run.phase in UNHEARD_OF and (report.leaving or run.is_stopping):
                ends.append((run, Result(kind="stopped", message="Its agent shut down.")))
        elif facts.state == "ended":
            result = facts.result or Result(kind="lost")
            run_assess(run, result, now)
            ends.append(_judged(run, result, now))
        else:
            _take_phase(run, facts, now)
    for each in changes:
        each.save()
    runs_finish(ends, scopes, now)


def _take_usage(run: Run, facts: RunReport, now: datetime) -> list[JobEvent]:
    """Gives the event of its start, if that is news."""
    run.wall_seconds, run.cpu_seconds = facts.wall_seconds, facts.cpu_seconds
    run.memory_mb, run.disk_kb = facts.memory_mb, facts.disk_kb
    job = run.job
    job.memory_mb, job.disk_kb = max(job.memory_mb, run.memory_mb), max(job.disk_kb, run.disk_kb)
    exited = facts.result is not None and facts.result.kind == "exited"
    if run.started_at is None and (facts.state == "running" or facts.wall_seconds or exited):
        ran_for = min(facts.wall_seconds, (now - run.matched_at).total_seconds())
        return [run_started(run, now - timedelta(seconds=ran_for))]
    return []


def _take_phase(run: Run, facts: RunReport, now: datetime) -> None:
    if (facts.state == "suspended") != (run.phase == Run.Phase.SUSPENDED) and not run.is_stopping:
        run_paused(run, facts.state == "suspended", now)
    run.phase = facts.state


def _free_gpus(machine: Machine, runs: list[Run], scopes: Scopes) -> list[ClassAd]:
    if not (count := machine.ad.get("TotalGPUs")):
        return []
    hardware = machine.reported_hardware
    taken = {gpu for run in runs if run.ended_at is None for gpu in run.gpu_ids}
    return free_gpus(scopes.for_machine(machine.name, hardware).macros, hardware, count, taken)


def _order(run: Run, siblings: list[Run], scopes: Scopes, now: datetime) -> RunOrder | None:
    launch = None
    if run.phase in UNHEARD_OF:
        try:
            launch = launch_of(run, _free_gpus(run.machine, siblings, scopes), scopes, now)
        except LaunchError as error:
            runs_finish([_judged(run, error.result, now)], scopes, now)
            return None
        run.phase = Run.Phase.SENT
    followed = run.followed_until is not None and run.followed_until > now
    return RunOrder.model_validate(
        {"token": run.token, "want": str(run.want), "followed": followed, "launch": launch}
    )
