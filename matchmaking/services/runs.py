"""A run's life after its match. Callers hold the pool's lock."""

import signal
from datetime import datetime, timedelta

from django.db.models import F

from matchmaking.engine.job_policy import exit_verdict
from matchmaking.engine.scopes import Scopes
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import Result
from matchmaking.models import Job, JobEvent, Machine, Pool, Preemption, Reservation, Run, Slot
from matchmaking.models.ads import job_ad
from matchmaking.models.jobs import JobQuerySet
from matchmaking.services.job_status import jobs_hold, jobs_move, verdict_apply
from matchmaking.services.machine_health import machine_rest
from matchmaking.services.outputs import outputs_name
from matchmaking.services.pools import cycle_request, refill_request
from matchmaking.services.preemptions import preemptions_cancel, slot_hand_over
from matchmaking.services.slots import slot_release

# Between the soft signal and the kill, for a job that was held or removed.
STOP_GRACE = timedelta(seconds=5)
SHORT_RUN = timedelta(minutes=1)
FREE_SHORT_RUNS = 3
LONGEST_REST_SECONDS = 1800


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


def run_started(run: Run, started_at: datetime) -> None:
    run.started_at = run.job.started_at = started_at
    run.job.starts += 1
    run.job.first_started_at = run.job.first_started_at or started_at
    run.job.save(update_fields=["starts", "started_at", "first_started_at"])
    _note(run, JobEvent.Kind.STARTED, f"Started on {run.slot_name}.", started_at)


def run_paused(run: Run, is_suspended: bool, now: datetime) -> None:
    """Its machine confirms that it has stopped or continued the job's processes."""
    job = _job_of(run).filter(status__in=Job.ON_A_SLOT)
    if is_suspended:
        jobs_move(job, Job.Status.SUSPENDED, JobEvent.Kind.SUSPENDED, "SUSPEND is true.", now)
    else:
        jobs_move(job, Job.Status.RUNNING, JobEvent.Kind.CONTINUED, "It runs again.", now)


def run_finish(run: Run, result: Result, scopes: Scopes, now: datetime) -> None:
    """Free the slot, and move the job on as the result demands."""
    if result.kind == "failed" and result.hold_code is None:
        machine_rest(run.machine, result.message, scopes, now)
    if lost := outputs_name(run, result):
        message = f"The output {lost[0]} did not reach the server. Release the job to run it again."
        result = Result(kind="failed", message=message, hold_code=HoldCode.TRANSFER_OUTPUT_ERROR)
    _close(run, result.kind, scopes, now)
    job = _job_of(run)
    job.update(
        wall_seconds=F("wall_seconds") + run.wall_seconds,
        cpu_seconds=F("cpu_seconds") + run.cpu_seconds,
        version=F("version") + 1,
    )
    # A hold or a removal stands, however the run then ended.
    if run.job.status in (Job.Status.HELD, Job.Status.REMOVED):
        _note(run, JobEvent.Kind.EVICTED, f"Has left {run.slot_name}.", now)
    elif result.kind == "exited":
        _exited(run, result, scopes, now)
    elif result.kind == "failed" and result.hold_code is not None:
        jobs_hold(job, result.message, result.hold_code, result.hold_subcode, now)
    else:
        cause = run.stop_reason or result.message or "Its agent ended it."
        message = f"Left {run.slot_name} and went back to the queue. {cause}"
        jobs_move(job, Job.Status.IDLE, JobEvent.Kind.EVICTED, message, now, _details(run))
    if job_rest(run.job, now, was_short=now - run.matched_at < SHORT_RUN):
        cycle_request(run.pool)
    else:
        refill_request(run.pool)


def job_rest(job: Job, now: datetime, *, was_short: bool = True) -> bool:
    """Cycles are prompt, so a job that comes straight back again and again would spin the pool.

    Returns whether it is idle.
    """
    short_runs = job.short_runs + 1 if was_short else 0
    fields: dict[str, object] = {"short_runs": short_runs}
    if short_runs > FREE_SHORT_RUNS:
        seconds = min(2 ** min(short_runs - FREE_SHORT_RUNS, 20), LONGEST_REST_SECONDS)
        fields["not_before"] = now + timedelta(seconds=seconds)
        fields["reason"] = (
            f"It came back to the queue within a minute {short_runs} times in a row, "
            f"so it rests for {seconds} seconds."
        )
    return bool(Job.objects.filter(pk=job.pk, status=Job.Status.IDLE).update(**fields))


def _exited(run: Run, result: Result, scopes: Scopes, now: datetime) -> None:
    job = _job_of(run)
    status = {"exit_code": result.exit_code, "exit_signal": result.exit_signal}
    job.update(**status, completions=F("completions") + 1)
    _note(run, JobEvent.Kind.EXITED, _exit_sentence(result), now, **status)
    ad = job_ad(job.select_related("submission").get())
    if verdict := exit_verdict(ad, scopes.settings.job_rules, now.timestamp()):
        verdict_apply(job, verdict, now)
    else:
        jobs_move(
            job, Job.Status.COMPLETED, JobEvent.Kind.COMPLETED, "", now, _details(run) | status
        )


def _close(run: Run, outcome: str, scopes: Scopes, now: datetime) -> None:
    slot = run.slot
    assert slot is not None
    run.phase, run.outcome, run.ended_at, run.slot = Run.Phase.ENDED, outcome, now, None
    run.save()
    successor = (
        Job.objects.filter(preemption__slot=slot).select_related("preemption").first()
        if "PreemptingUser" in slot.claim
        else None
    )
    if successor:
        preemptions_cancel(Preemption.objects.filter(slot=slot))
    freed = slot_release(slot, now)
    victim = run.job.submission.owner if successor else ""
    if successor and not slot_hand_over(run.pool, freed, successor, victim, scopes, now):
        job_rest(successor, now)
        cycle_request(run.pool)


def _job_of(run: Run) -> JobQuerySet:
    return Job.objects.filter(pk=run.job_id)


def _note(run: Run, kind: JobEvent.Kind, message: str, at: datetime, **more: object) -> None:
    details = _details(run) | more
    JobEvent.objects.create(job_id=run.job_id, at=at, kind=kind, message=message, details=details)


def _details(run: Run) -> dict[str, object]:
    used = ("wall_seconds", "cpu_seconds", "memory_mb", "disk_kb") if run.ended_at else ()
    return {"slot": run.slot_name, **{name: getattr(run, name) for name in used}}


def _exit_sentence(result: Result) -> str:
    if result.exit_signal is None:
        return f"Exited with code {result.exit_code}."
    known = result.exit_signal in set(signal.Signals)
    name = f" ({signal.Signals(result.exit_signal).name})" if known else ""
    return f"Was ended by signal {result.exit_signal}{name}."
