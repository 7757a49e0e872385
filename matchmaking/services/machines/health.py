"""Resting machines that fail jobs, and giving those jobs another run.

Callers hold the pool's lock. docs/operations/promises.md states the rules.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from django.db.models import Q

from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import Result
from matchmaking.models import Job, Machine, Pool, Run, Slot
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.machines import SILENCE, MachineQuerySet
from matchmaking.services.machines.events import machines_note
from matchmaking.services.machines.second_chances import jobs_give_back, trial_start
from matchmaking.services.machines.suspects import (
    AT_ONCE,
    FAILURES_IN_A_ROW,
    Case,
    case_against,
    went_well,
)
from matchmaking.services.pools import cycle_request

FIRST_REST_SECONDS = 60
LONGEST_REST_SECONDS = 3600
# Long enough for a cycle to place a job on trial elsewhere.
STEP_ASIDE = timedelta(seconds=10)
# Ticks look at a suspect for this long. The end of a batch that failed there always does.
SUSPECT_FOR = timedelta(days=1)
# A broken batch makes suspects of all machines, so each look takes only some.
SUSPECTS_AT_A_TIME = 5

# The machine may be what lacks the interpreter, the account or the mount.
DOUBTFUL_HOLDS = (
    HoldCode.FAILED_TO_CREATE_PROCESS,
    HoldCode.UNABLE_TO_OPEN_OUTPUT,
    HoldCode.UNABLE_TO_OPEN_INPUT,
    HoldCode.TRANSFER_OUTPUT_ERROR,
    HoldCode.TRANSFER_INPUT_ERROR,
    HoldCode.IWD_ERROR,
    HoldCode.FAILED_TO_ACCESS_USER_ACCOUNT,
)
HEALTHY = {"fault": "", "resting_until": None, "rests": 0, "failures": 0}


def machine_rest(machine: Machine, fault: str, scopes: Scopes, now: datetime) -> None:
    """Twice as long as the last time, unless a job has gone well there since."""
    is_new = not (machine.fault and machine.is_resting(now))
    machine.fault = fault
    if is_new:
        first = min(FIRST_REST_SECONDS, scopes.settings.lease_seconds)
        seconds = min(first * 2 ** min(machine.rests, 20), LONGEST_REST_SECONDS)
        machine.resting_until = now + timedelta(seconds=seconds)
        machine.rests += 1
    machine.save(update_fields=["fault", "resting_until", "rests"])


def machines_pardon(machines: MachineQuerySet) -> None:
    machines.exclude(resting_until=None, rests=0).update(**HEALTHY, has_orders=True)


def disk_heed(machine: Machine, disk_fault: str, now: datetime) -> None:
    """It rests for as long as its agent says that a disk is full. The caller saves it."""
    if disk_fault:
        if not machine.is_out_of_disk:
            machines_note([machine.pk], MachineEvent.Kind.DISK_FULL, disk_fault, now)
        machine.fault, machine.resting_until = disk_fault, now + SILENCE
    elif machine.is_out_of_disk:
        machine.fault, machine.resting_until = "", None
        cycle_request(machine.pool)
    machine.is_out_of_disk = bool(disk_fault)


def _did_well(machine: Machine, now: datetime) -> None:
    """A rest is served in full, whatever jobs from before it do. The caller saves it."""
    if not (machine.fault and machine.is_resting(now)):
        machine.fault, machine.rests, machine.failures = "", 0, 0


def run_assess(run: Run, result: Result, now: datetime) -> None:
    """Note what a result from its agent says of the machine. The caller saves both."""
    if result.kind == "exited" and result.exit_code in (0, _success_code(run.job)):
        run.showing = Run.Showing.GOOD
        _did_well(run.machine, now)
    elif not run.is_stopping and _may_be_the_machine(run, result):
        if blamed := _wrongly_blamed(run, now):
            run.showing = Run.Showing.JOB_BLAMED
            machines_pardon(Machine.objects.filter(pk__in=blamed, is_out_of_disk=False))
        else:
            run.showing = Run.Showing.FAILED
            run.machine.failures += 1
            run.machine.failed_at = now


def _success_code(job: Job) -> object:
    return job.ad.get("JobSuccessExitCode", job.submission.ad.get("JobSuccessExitCode", 0))


def _may_be_the_machine(run: Run, result: Result) -> bool:
    if result.kind == "lost":  # An outage loses all of a sound machine's jobs together.
        return run.wall_seconds < AT_ONCE.total_seconds()
    return result.kind == "exited" or result.hold_code in DOUBTFUL_HOLDS


def _wrongly_blamed(run: Run, now: datetime) -> set[int]:
    """If the job fails again where others of its batch go well, the fault was its own."""
    earlier = Run.objects.filter(job=run.job_id, showing=Run.Showing.MACHINE_BLAMED)
    blamed = set(earlier.values_list("machine", flat=True)) - {run.machine_id}
    batch = Run.objects.filter(job__submission=run.job.submission_id, machine=run.machine_id)
    others_go_well = batch.exclude(pk=run.pk).filter(went_well(run.wall_seconds, now))
    return blamed if blamed and others_go_well.exists() else set()


def black_holes_find(pool: Pool, scopes: Scopes, now: datetime) -> None:
    """Evidence also comes with time: a job that runs on elsewhere, or a slot that is free."""
    suspects = pool.machines.filter(failures__gt=0, failed_at__gt=now - SUSPECT_FOR)
    for machine in suspects.order_by("?")[:SUSPECTS_AT_A_TIME]:
        _judge(machine, scopes, now)


def results_weigh(reporter: Machine, ended: Collection[int], scopes: Scopes, now: datetime) -> None:
    """Runs of the batches in `ended` have just ended there.

    In the report's own transaction, so that nobody sees a batch end that is about to go on.
    """
    suspects = reporter.pool.machines.filter(failures__gt=0).order_by("?")
    if not suspects.exists():
        return
    likely = suspects.filter(Q(failures__gte=FAILURES_IN_A_ROW) | Q(rests__gt=0))
    # A success here may be what tells against another machine.
    chosen = list((likely.filter(pk=reporter.pk) or likely)[:SUSPECTS_AT_A_TIME])
    going = Job.objects.filter(status__in=(Job.Status.IDLE, *Job.ON_A_SLOT))
    if over := [batch for batch in ended if not going.filter(submission=batch).exists()]:
        failed = Run.objects.filter(job__submission__in=over, showing=Run.Showing.FAILED)
        chosen += suspects.filter(pk__in=failed.values("machine"))[:SUSPECTS_AT_A_TIME]
    for machine in dict.fromkeys(chosen):
        _judge(machine, scopes, now)


def _judge(machine: Machine, scopes: Scopes, now: datetime) -> None:
    case = case_against(machine, now)
    if case.is_proved:
        _blame(case, scopes, now)
    elif case.doubts and _has_room_elsewhere(machine, now):
        started = [trial_start(doubt, machine, now) for doubt in case.doubts]
        if any(started):
            _step_aside(machine, now)


def _has_room_elsewhere(machine: Machine, now: datetime) -> bool:
    others = machine.pool.machines.open_for_jobs(now).exclude(pk=machine.pk)
    return Slot.objects.filter(machine__in=others, state=Slot.State.UNCLAIMED, cpus__gt=0).exists()


def _step_aside(machine: Machine, now: datetime) -> None:
    """Not a rest: it has no fault, and shows nowhere as failing."""
    until = max(now + STEP_ASIDE, machine.resting_until or now)
    Machine.objects.filter(pk=machine.pk).update(resting_until=until, has_orders=True)
    cycle_request(machine.pool)


def _blame(case: Case, scopes: Scopes, now: datetime) -> None:
    machine, run_ids = case.machine, case.wronged
    latest = Run.objects.select_related("job__submission").get(pk=run_ids[0])
    fault = f"Jobs fail on it and not elsewhere, most recently job {latest.job}."
    if not (machine.fault and machine.is_resting(now)):
        machines_note([machine.pk], MachineEvent.Kind.FAILED, fault, now)
    machine_rest(machine, fault, scopes, now)
    Machine.objects.filter(pk=machine.pk).update(failures=0)
    jobs_give_back(run_ids, machine, now)
    cycle_request(machine.pool)
