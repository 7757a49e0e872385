"""A run's life after its match. Callers hold the pool's lock."""

import signal
from collections.abc import Sequence
from datetime import datetime, timedelta

from matchmaking.engine.jobs.policy import Verdict, exit_verdict
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import Result
from matchmaking.models import Job, JobEvent, Machine, Pool, Preemption, Reservation, Run, Slot
from matchmaking.models.ads import job_ad
from matchmaking.models.files import OutputFile
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.changed_rows import fields_save
from matchmaking.services.cycle.preemptions import preemptions_cancel, slot_hand_over
from matchmaking.services.jobs.status import job_move, jobs_hold, jobs_move, verdict_apply
from matchmaking.services.machines.health import machine_rest
from matchmaking.services.machines.slots import slots_release
from matchmaking.services.pools import cycle_request, refill_request
from matchmaking.services.runs.outputs import outputs_name

# Between the soft signal and the kill, for a job that was held or removed.
STOP_GRACE = timedelta(seconds=5)
SHORT_RUN = timedelta(minutes=1)
FREE_SHORT_RUNS = 3
LONGEST_REST_SECONDS = 1800
# What a run's last report and its end can change, of the run and of its job.
RUN_FIELDS = [
    *("phase", "outcome", "showing", "started_at", "ended_at", "slot_id", "gpu_ids"),
    *("wall_seconds", "cpu_seconds", "memory_mb", "disk_kb"),
]
JOB_FIELDS = [
    *("starts", "started_at", "first_started_at", "completions", "exit_code", "exit_signal"),
    *("wall_seconds", "cpu_seconds", "memory_mb", "disk_kb"),
    *("status", "status_since", "version", "reason", "wait_cause", "hold_code", "hold_subcode"),
]

End = tuple[Run, Result]


def jobs_leave_slots(pool: Pool, jobs: JobQuerySet, reason: str, now: datetime) -> None:
    """End the jobs' runs soon. Each keeps its slot until its machine confirms that it is gone."""
    preemptions_cancel(Preemption.objects.filter(job__in=jobs))
    Reservation.objects.filter(job__in=jobs).delete()
    runs = Run.objects.live().filter(job__in=jobs)
    Machine.objects.filter(runs__in=runs).update(has_orders=True)
    for run in runs.select_related("slot"):
        run.stop_reason = reason
        run_vacate(run, STOP_GRACE, now)
    cycle_request(pool)


def run_vacate(run: Run, patience: timedelta, now: datetime) -> None:
    """Send the soft signal, and kill when the patience, or an earlier one, has run out."""
    assert run.slot is not None
    run.kill_at = min(run.kill_at or now + patience, now + patience)
    is_over = run.kill_at <= now
    run.want = Run.Want.KILL if is_over else Run.Want.VACATE
    run.save()
    activity = Slot.Activity.KILLING if is_over else Slot.Activity.VACATING
    run.slot.enter(Slot.State.PREEMPTING, activity, now)
    run.slot.save()


def run_started(run: Run, started_at: datetime) -> JobEvent:
    """The caller saves the run, its job and the event."""
    run.started_at = run.job.started_at = started_at
    run.job.starts += 1
    run.job.first_started_at = run.job.first_started_at or started_at
    return _event(run, JobEvent.Kind.STARTED, f"Started on {run.slot_name}.", started_at)


def run_paused(run: Run, is_suspended: bool, now: datetime) -> None:
    """Its machine confirms that it has stopped or continued the job's processes."""
    job = _job_of(run).filter(status__in=Job.ON_A_SLOT)
    if is_suspended:
        jobs_move(job, Job.Status.SUSPENDED, JobEvent.Kind.SUSPENDED, "SUSPEND is true.", now)
    else:
        jobs_move(job, Job.Status.RUNNING, JobEvent.Kind.CONTINUED, "It runs again.", now)


def runs_finish(ends: Sequence[End], scopes: Scopes, now: datetime) -> None:
    """Free the slots, and move the jobs on as the results demand.

    The jobs were read under the lock. Any number that just complete share a few statements.
    """
    if not ends:
        return
    for run, result in ends:
        if result.kind == "failed" and result.hold_code is None:
            machine_rest(run.machine, result.message, scopes, now)
    ends = _with_outputs_named(ends)
    _close(ends, scopes, now)
    events: list[JobEvent] = []
    verdicts = [_settle(run, result, events, scopes, now) for run, result in ends]
    fields_save([run.job for run, _ in ends], JOB_FIELDS)
    JobEvent.objects.bulk_create(events)
    requeued = [
        _move_on(run, result, verdict, now)
        for (run, result), verdict in zip(ends, verdicts, strict=True)
        if run.job.status in Job.ON_A_SLOT or run.job.status == Job.Status.IDLE
    ]
    (cycle_request if any(requeued) else refill_request)(ends[0][0].pool)


def _with_outputs_named(ends: Sequence[End]) -> list[End]:
    files = OutputFile.objects.filter(run__in=[run.pk for run, _ in ends]).order_by()
    with_uploads, checked = set(files.values_list("run", flat=True)), []
    for run, result in ends:
        if (result.outputs or run.pk in with_uploads) and (lost := outputs_name(run, result)):
            text = (
                f"The output {lost[0]} did not reach the server. Release the job to run it again."
            )
            code = HoldCode.TRANSFER_OUTPUT_ERROR
            checked.append((run, Result(kind="failed", message=text, hold_code=code)))
        else:
            checked.append((run, result))
    return checked


def _settle(
    run: Run, result: Result, events: list[JobEvent], scopes: Scopes, now: datetime
) -> Verdict | None:
    """In memory: the job's totals, its exit and, unless its rules object, its completion."""
    job = run.job
    job.wall_seconds += run.wall_seconds
    job.cpu_seconds += run.cpu_seconds
    job.version += 1
    # A hold or a removal stands, however the run then ended.
    if job.status in (Job.Status.HELD, Job.Status.REMOVED):
        events.append(_event(run, JobEvent.Kind.EVICTED, f"Has left {run.slot_name}.", now))
    elif result.kind == "exited":
        job.exit_code, job.exit_signal = result.exit_code, result.exit_signal
        job.completions += 1
        status = {"exit_code": job.exit_code, "exit_signal": job.exit_signal}
        events.append(_event(run, JobEvent.Kind.EXITED, _exit_sentence(result), now, **status))
        if verdict := exit_verdict(job_ad(job), scopes.settings.job_rules, now.timestamp()):
            return verdict
        job_move(job, Job.Status.COMPLETED, now)
        events.append(_event(run, JobEvent.Kind.COMPLETED, "", now, **status))
    return None


def _move_on(run: Run, result: Result, verdict: Verdict | None, now: datetime) -> bool:
    """For a job that has not completed. Returns whether it is idle again."""
    job = _job_of(run)
    if verdict:
        verdict_apply(job, verdict, now)
    elif result.kind == "failed" and result.hold_code is not None:
        jobs_hold(job, result.message, result.hold_code, result.hold_subcode, now)
    else:
        cause = run.stop_reason or result.message or "Its agent ended it."
        message = f"Left {run.slot_name} and went back to the queue. {cause}"
        jobs_move(job, Job.Status.IDLE, JobEvent.Kind.EVICTED, message, now, _details(run))
    return job_rest(run.job, now, was_short=now - run.matched_at < SHORT_RUN)


def job_rest(job: Job, now: datetime, *, was_short: bool = True) -> bool:
    """Cycles are prompt, so a job that comes straight back again and again would spin the pool.

    Returns whether it is idle.
    """
    short_runs = job.short_runs + 1 if was_short else 0
    fields: dict[str, object] = {"short_runs": short_runs}
    if short_runs > FREE_SHORT_RUNS:
        seconds = min(2 ** min(short_runs - FREE_SHORT_RUNS, 20), LONGEST_REST_SECONDS)
        fields["not_before"] = now + timedelta(seconds=seconds)
        fields["wait_cause"] = Job.RESTING
        fields["reason"] = (
            f"It came back to the queue within a minute {short_runs} times in a row, "
            f"so it rests for {seconds} seconds."
        )
    return bool(Job.objects.filter(pk=job.pk, status=Job.Status.IDLE).update(**fields))


def _close(ends: Sequence[End], scopes: Scopes, now: datetime) -> None:
    slots, successors = [], []
    for run, result in ends:
        assert run.slot is not None
        slots.append(run.slot)
        successors.append(_successor_taken(run.slot))
        run.phase, run.outcome, run.ended_at, run.slot = Run.Phase.ENDED, result.kind, now, None
    fields_save([run for run, _ in ends], RUN_FIELDS)
    for (run, _), freed, successor in zip(ends, slots_release(slots, now), successors, strict=True):
        victim = run.job.submission.owner if successor else ""
        if successor and not slot_hand_over(run.pool, freed, successor, victim, scopes, now):
            job_rest(successor, now)
            cycle_request(run.pool)


def _successor_taken(slot: Slot) -> Job | None:
    """The job that the slot was promised to. The promise ends here."""
    if "PreemptingUser" not in slot.claim:
        return None
    successor = Job.objects.filter(preemption__slot=slot).select_related("preemption").first()
    if successor:
        preemptions_cancel(Preemption.objects.filter(slot=slot))
    return successor


def _job_of(run: Run) -> JobQuerySet:
    return Job.objects.filter(pk=run.job_id)


def _event(run: Run, kind: JobEvent.Kind, message: str, at: datetime, **more: object) -> JobEvent:
    details = _details(run) | more
    return JobEvent(job_id=run.job_id, at=at, kind=kind, message=message, details=details)


def _details(run: Run) -> dict[str, object]:
    used = ("wall_seconds", "cpu_seconds", "memory_mb", "disk_kb") if run.ended_at else ()
    return {"slot": run.slot_name, **{name: getattr(run, name) for name in used}}


def _exit_sentence(result: Result) -> str:
    if result.exit_signal is None:
        return f"Exited with code {result.exit_code}."
    known = result.exit_signal in set(signal.Signals)
    name = f" ({signal.Signals(result.exit_signal).name})" if known else ""
    return f"Was ended by signal {result.exit_signal}{name}."
