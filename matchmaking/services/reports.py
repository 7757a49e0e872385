"""An agent reports facts, and gets back the runs that it should have."""

from datetime import datetime, timedelta

from django.utils import timezone

from matchmaking.classad import ClassAd, as_number
from matchmaking.engine.gpus import free_gpus
from matchmaking.engine.readings import machine_readings
from matchmaking.engine.scopes import Scopes
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import HeldLease, Orders, Report, Result, RunOrder, RunReport
from matchmaking.models import Machine, Run
from matchmaking.models.ads import job_ad
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.machines import REPORT_INTERVAL
from matchmaking.models.policy import scopes_of
from matchmaking.services.bulk import save_all
from matchmaking.services.launch import LaunchError, launch_of
from matchmaking.services.machine_events import machines_note
from matchmaking.services.machine_health import disk_heed, results_weigh, run_assess
from matchmaking.services.machines import machine_still_enrolled
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.restore_waits import machine_accounted_for, machines_awaited
from matchmaking.services.runs import run_finish, run_paused, run_started
from matchmaking.services.slot_states import slots_advance
from matchmaking.services.slots import machine_configure

UNHEARD_OF = (Run.Phase.MATCHED, Run.Phase.SENT)
# A machine's clock may run this much slower than ours.
CLOCK_DRIFT = 0.001
FULL_DISK_REPORT_SECONDS = 5
STRAYS_REPORT_SECONDS = 1
MOST_FILLED_DISKS = 3
MOST_FULL_DISKS = 10
DISK_SUBCODE = 104  # HTCondor's HoldReasonSubCode for too much disk
PROGRESS_FIELDS = [
    *("phase", "want", "is_evicted", "started_at", "suspended_at", "suspended_seconds"),
    *("wall_seconds", "cpu_seconds", "memory_mb", "disk_kb", "gpu_ids", "ran_in_place"),
]


def machine_report(*, machine: Machine, report: Report) -> Orders:
    arrived_at = timezone.now()
    with pool_locked(machine.pool_id) as pool:
        now, scopes = timezone.now(), scopes_of(pool)
        machine = machine_still_enrolled(pool, machine)
        _take_readings(machine, report, now)
        is_awaited = machines_awaited(pool).filter(pk=machine.pk).exists()
        if is_awaited:
            _call_off_unheard(machine, report, scopes, now)
        before = _live_runs(machine)
        runs = _take_runs(machine, before, report, scopes, now)
        disk_heed(machine, report.readings.disk_fault, now)
        machine_configure(machine, scopes, now)
        loads = {each.token: each.load_avg for each in report.runs}
        due = slots_advance(machine, runs, loads, scopes, now)
        orders = [order for run in runs if (order := _order(run, runs, scopes, now))]
        machine.ad |= ClassAd({"AvailableGPUs": list(_free_gpus(machine, runs, scopes))}).to_json()
        save_all(runs, PROGRESS_FIELDS)

        lease = scopes.settings.lease_seconds
        _renew_lease(machine, report.lease, lease, arrived_at, now)
        # A run that ended just now may have handed its slot to another.
        machine.has_orders = machine.runs.filter(ended_at=None, phase=Run.Phase.MATCHED).exists()
        machine.save()
        if ended := {run.job.submission_id for run in before if run.ended_at}:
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


def _take_readings(machine: Machine, report: Report, now: datetime) -> None:
    _note_presence(machine, report, now)
    if machine.is_absent != report.leaving or (
        machine.resting_until and machine.resting_until <= now
    ):
        machine.resting_until = None
        cycle_request(machine.pool)
    jobs_load = sum(each.load_avg for each in report.runs)
    machine.ad |= machine_readings(report.readings, jobs_load, now)
    machine.hardware = report.hardware.model_dump()
    machine.reported_at, machine.has_left = now, report.leaving
    machine.save()


def _note_presence(machine: Machine, report: Report, now: datetime) -> None:
    machine.silence_is_noted = False
    if machine.reported_at is None:
        size = f"{report.hardware.cpus:,} cores and {report.hardware.memory_mb:,} MB."
        machines_note([machine.pk], MachineEvent.Kind.JOINED, size, now)
    elif machine.is_absent and not report.leaving:
        machines_note([machine.pk], MachineEvent.Kind.BACK, "Its agent reports again.", now)
    if report.leaving and not (machine.has_left and machine.reported_at):
        machines_note([machine.pk], MachineEvent.Kind.LEFT, "Its agent shut down.", now)


def _finish(run: Run, result: Result, scopes: Scopes, now: datetime) -> None:
    """A failure that holds the job is the job's own, and any other is the machine's."""
    if result.disk_was_full and _filled_the_disk(run):
        result = _overfilling(run)
    elif result.disk_was_full and _keeps_meeting_full_disks(run):
        result = _held_for_disk(
            f"A disk was full during this run, its {MOST_FULL_DISKS}th to fail."
        )
    if result.kind == "failed" and result.hold_code is None:
        message = f"Job {run.job}: {result.message}"
        machines_note([run.machine_id], MachineEvent.Kind.FAILED, message, now)
    run_finish(run, result, scopes, now)


def _filled_the_disk(run: Run) -> bool:
    """Whether it took half of its machine's disk, and all that it asked for."""
    requested = as_number(job_ad(run.job).evaluate("RequestDisk")) or 0
    return run.disk_kb >= max(requested, run.machine.reported_hardware.disk_kb / 2, 1)


def _overfilling(run: Run) -> Result:
    """Another machine may have the room, but the job must not go round filling them all."""
    run.showing = Run.Showing.FILLED_DISK
    message = f"It filled the disk of {run.machine} with {run.disk_kb >> 10:,} MB."
    if run.job.runs.filter(showing=run.showing).count() + 1 < MOST_FILLED_DISKS:
        return Result(kind="lost", message=message)
    return _held_for_disk(message)


def _keeps_meeting_full_disks(run: Run) -> bool:
    """As does a job that fills the disk and empties it again before its use is measured."""
    return run.job.runs.filter(outcome="failed").count() + 1 >= MOST_FULL_DISKS


def _held_for_disk(message: str) -> Result:
    return Result(
        kind="failed",
        message=f"{message} Raise its request_disk and release it.",
        hold_code=HoldCode.JOB_OUT_OF_RESOURCES,
        hold_subcode=DISK_SUBCODE,
    )


def _call_off_unheard(machine: Machine, report: Report, scopes: Scopes, now: datetime) -> None:
    """A run that was on its way at the backup may be long over, and its job elsewhere."""
    reported = {each.token for each in report.runs}
    for run in _live_runs(machine):
        if run.phase in UNHEARD_OF and run.token not in reported:
            run_finish(run, Result(kind="stopped", message="The pool was restored."), scopes, now)


def _take_runs(
    machine: Machine, runs: list[Run], report: Report, scopes: Scopes, now: datetime
) -> list[Run]:
    """Returns the machine's runs that are still live."""
    reported = {each.token: each for each in report.runs}
    for run in runs:
        if run.token in reported:
            _take_facts(run, reported[run.token], scopes, now)
        elif run.phase in UNHEARD_OF and (report.leaving or run.is_stopping):
            run_finish(run, Result(kind="stopped", message="Its agent shut down."), scopes, now)
    live = [run for run in runs if run.ended_at is None]
    if len(live) == len(runs):
        return live
    known = {run.pk: run for run in live}
    return [known.get(run.pk, run) for run in _live_runs(machine)]


def _live_runs(machine: Machine) -> list[Run]:
    runs = list(machine.runs.filter(ended_at=None).select_related("slot", "job__submission"))
    for run in runs:
        run.pool = machine.pool
    return runs


def _take_facts(run: Run, facts: RunReport, scopes: Scopes, now: datetime) -> None:
    run.wall_seconds, run.cpu_seconds = facts.wall_seconds, facts.cpu_seconds
    run.memory_mb, run.disk_kb = facts.memory_mb, facts.disk_kb
    job = run.job
    peaks = max(job.memory_mb, facts.memory_mb), max(job.disk_kb, facts.disk_kb)
    if peaks != (job.memory_mb, job.disk_kb):
        job.memory_mb, job.disk_kb = peaks
        job.save(update_fields=["memory_mb", "disk_kb"])
    exited = facts.result is not None and facts.result.kind == "exited"
    if run.started_at is None and (facts.state == "running" or facts.wall_seconds or exited):
        ran_for = min(facts.wall_seconds, (now - run.matched_at).total_seconds())
        run_started(run, now - timedelta(seconds=ran_for))
    if facts.state == "ended":
        result = facts.result or Result(kind="lost")
        run_assess(run, result, now)
        _finish(run, result, scopes, now)
        return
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
            _finish(run, error.result, scopes, now)
            return None
        run.phase = Run.Phase.SENT
    followed = run.followed_until is not None and run.followed_until > now
    return RunOrder.model_validate(
        {"token": run.token, "want": str(run.want), "followed": followed, "launch": launch}
    )
