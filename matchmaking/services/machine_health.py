"""Resting machines that fail jobs, and telling their faults from the jobs' own.

Callers hold the pool's lock. docs/outages.md states the rules.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Count, F, Q

from matchmaking.engine.scopes import Scopes
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import Result
from matchmaking.models import Job, JobEvent, Machine, Pool, Run
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.machines import SILENCE, MachineQuerySet
from matchmaking.services.bulk import batches
from matchmaking.services.job_status import jobs_move
from matchmaking.services.machine_events import machines_note
from matchmaking.services.pools import cycle_request

AT_ONCE = timedelta(seconds=10)
FIRST_REST_SECONDS = 60
LONGEST_REST_SECONDS = 3600
# What it takes to blame a machine.
FAILURES_IN_A_ROW = 5
GOOD_RUNS_ELSEWHERE = 2
GOOD_RUNS_TO_A_FAILURE = 10
DIFFERENT_USERS = 3
# How much is looked at.
SUSPECT_FOR = timedelta(hours=1)
SUSPECTS_AT_A_TIME = 5
BATCHES_COMPARED = 10
RUNS_COMPARED = 200
LONGEST_STREAK = 10_000
MOST_SECOND_CHANCES = 3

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
HEALTHY = {"fault": "", "resting_until": None, "rests": 0, "quick_failures": 0}


def machine_rest(machine: Machine, fault: str, scopes: Scopes, now: datetime) -> None:
    """Twice as long as the last time, unless a job has gone well there since."""
    machine.fault = fault
    if not (machine.resting_until and machine.resting_until > now):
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


def machine_did_well(machine: Machine, now: datetime) -> None:
    """A rest is served in full, whatever jobs from before it do. The caller saves it."""
    if not (machine.resting_until and machine.resting_until > now):
        machine.fault, machine.rests, machine.quick_failures = "", 0, 0


def run_assess(run: Run, result: Result, now: datetime) -> None:
    """Note what a result from its agent says of the machine. The caller saves both."""
    is_quick = run.wall_seconds < AT_ONCE.total_seconds()
    if result.kind == "exited" and result.exit_code == 0:
        run.showing = Run.Showing.GOOD
        if is_quick:  # A longer one counted when it passed that age.
            machine_did_well(run.machine, now)
    elif not is_quick and run.started_at:
        run.showing = Run.Showing.GOOD
    elif not run.is_stopping and _may_be_the_machine(result):
        if blamed := _wrongly_blamed(run, now):
            run.showing = Run.Showing.JOB_BLAMED
            machines_pardon(Machine.objects.filter(pk__in=blamed, is_out_of_disk=False))
        else:
            run.showing = Run.Showing.FAILED_AT_ONCE
            run.machine.quick_failures += 1
            run.machine.quick_failure_at = now


def _may_be_the_machine(result: Result) -> bool:
    return result.kind in ("exited", "lost") or result.hold_code in DOUBTFUL_HOLDS


def _wrongly_blamed(run: Run, now: datetime) -> set[int]:
    """If the job fails again where others of its batch go well, the fault was its own."""
    earlier = Run.objects.filter(job=run.job_id, showing=Run.Showing.MACHINE_BLAMED)
    blamed = set(earlier.values_list("machine", flat=True)) - {run.machine_id}
    batch = Run.objects.filter(job__submission=run.job.submission_id, machine=run.machine_id)
    return blamed if blamed and batch.filter(_went_well(now)).exists() else set()


def _went_well(now: datetime) -> Q:
    return Q(showing=Run.Showing.GOOD) | Q(ended_at=None, started_at__lt=now - AT_ONCE)


def black_holes_find(
    pool: Pool, scopes: Scopes, now: datetime, among: Machine | None = None
) -> None:
    """Rest machines on which jobs fail at once that go well elsewhere, and requeue those jobs."""
    lately = pool.machines.filter(quick_failures__gt=0, quick_failure_at__gt=now - SUSPECT_FOR)
    suspects = lately.filter(Q(quick_failures__gte=FAILURES_IN_A_ROW) | Q(rests__gt=0))
    # A broken batch makes suspects of all machines, so each call takes only some.
    chosen = suspects.filter(pk=among.pk) if among else suspects.order_by("?")
    for machine in chosen[:SUSPECTS_AT_A_TIME]:
        if runs := _failures_to_blame_on(machine, now):
            _blame(machine, runs, scopes, now)


def _failures_to_blame_on(machine: Machine, now: datetime) -> list[int]:
    failed = machine.runs.filter(showing=Run.Showing.FAILED_AT_ONCE).order_by("-ended_at")
    streak = list(
        failed.values_list("pk", "job__submission", "job__submission__user")[
            : min(machine.quick_failures, LONGEST_STREAK)
        ]
    )
    if len({user for _, _, user in streak}) >= DIFFERENT_USERS:
        others = machine.pool.machines.open_for_jobs(now).filter(quick_failures=0)
        if others.exists():
            return [run for run, _, _ in streak]
    latest = list(dict.fromkeys(batch for _, batch, _ in streak))[:BATCHES_COMPARED]
    sound = {batch for batch in latest if _goes_well_elsewhere(batch, machine, now)}
    runs = [run for run, batch, _ in streak if batch in sound]
    return runs if machine.rests or len(runs) >= FAILURES_IN_A_ROW else []


def _goes_well_elsewhere(batch: int, machine: Machine, now: datetime) -> bool:
    """Machines on which none of it went well have no say: they may share the fault."""
    runs = Run.objects.filter(job__submission=batch).exclude(machine=machine)
    witnesses = runs.filter(machine__in=runs.filter(_went_well(now)).values("machine"))
    counts = Run.objects.filter(pk__in=witnesses.order_by("-pk")[:RUNS_COMPARED]).aggregate(
        good=Count("pk", filter=_went_well(now)),
        failed=Count("pk", filter=Q(showing=Run.Showing.FAILED_AT_ONCE)),
        own=Count("pk", filter=Q(showing=Run.Showing.JOB_BLAMED)),
    )
    needed = max(GOOD_RUNS_ELSEWHERE, counts["failed"] * GOOD_RUNS_TO_A_FAILURE)
    return not counts["own"] and bool(counts["good"] >= needed)


def _blame(machine: Machine, run_ids: Sequence[int], scopes: Scopes, now: datetime) -> None:
    latest = Run.objects.select_related("job__submission").get(pk=run_ids[0])
    fault = f"Jobs fail at once on it and not elsewhere, most recently job {latest.job}."
    if not (machine.resting_until and machine.resting_until > now):
        machines_note([machine.pk], MachineEvent.Kind.FAILED, fault, now)
    machine_rest(machine, fault, scopes, now)
    Machine.objects.filter(pk=machine.pk).update(quick_failures=0)
    message = f"Queued to run again, since jobs fail at once on {machine} and not elsewhere."
    for ids in batches(run_ids):
        Run.objects.filter(pk__in=ids).update(showing=Run.Showing.MACHINE_BLAMED)
        jobs = Job.objects.filter(pk__in=_jobs_owed_a_run(ids, now))
        unexited = {"exit_code": None, "exit_signal": None, "completions": F("completions") - 1}
        jobs.filter(status=Job.Status.COMPLETED).update(**unexited)
        jobs_move(jobs, Job.Status.IDLE, JobEvent.Kind.REQUEUED, message, now, not_before=None)
    cycle_request(machine.pool)


def _jobs_owed_a_run(run_ids: Sequence[int], now: datetime) -> list[int]:
    """Those still as the run left them. A batch that was reported as over stays over."""
    runs = Run.objects.filter(pk__in=run_ids, job__status_since=F("ended_at"), has_expired=False)
    siblings = Job.objects.filter(submission__in=runs.values("job__submission"))
    unfinished = siblings.filter(Q(status__in=Job.QUEUED) | Q(status_since=now))
    jobs = Job.objects.filter(
        pk__in=runs.values("job"),
        status__in=(Job.Status.HELD, Job.Status.COMPLETED),
        submission__in=unfinished.values("submission"),
    )
    chances = Count("runs", filter=Q(runs__showing=Run.Showing.MACHINE_BLAMED))
    owed = jobs.annotate(chances=chances).filter(chances__lte=MOST_SECOND_CHANCES)
    return list(owed.values_list("pk", flat=True))
