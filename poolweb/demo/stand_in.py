"""Reporting for a machine as its agent would. The pool's records are all the memory it needs."""

from datetime import datetime, timedelta

from django.utils import timezone

from matchmaking.classad import as_number
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import Report, Result, RunReport
from matchmaking.models import Machine, Run
from matchmaking.models.ads import job_ad
from matchmaking.models.machines import REPORT_INTERVAL
from matchmaking.services.runs.outputs import stream_store
from matchmaking.services.runs.reports import machine_report
from poolweb.agent.supervisor.memory_watch import MEMORY_SUBCODE
from poolweb.demo.fleet import FAILING, FLEET, readings_of

UNDECLARED_SECONDS = 30
# Half as often as an agent, which still keeps a machine present.
QUIET_SECONDS = 60
MOST_MEMORY_MB = 2**20
FAULT = "Cannot make the job's scratch folder: Read-only file system."


def report_for(machine: Machine) -> datetime:
    """Report until the machine has obeyed its orders. Returns when to report next."""
    while True:
        now = timezone.now()
        runs = machine.runs.filter(ended_at=None).exclude(phase=Run.Phase.MATCHED)
        known = {run.token: run for run in runs.select_related("slot", "job__submission")}
        facts = [_facts_of(run, now) for run in known.values()]
        readings = readings_of(machine.name, sum(each.load_avg for each in facts), now)
        report = Report(hardware=FLEET[machine.name], readings=readings, runs=facts)
        orders = machine_report(machine=machine, report=report)
        if all(each.token in known and each.want == known[each.token].want for each in orders.runs):
            break
    running = (known[each.token] for each in orders.runs if each.want == "run")
    ends = (_declared_seconds(run) - run.run_seconds(now) for run in running)
    is_quiet = orders.report_seconds >= REPORT_INTERVAL.total_seconds()
    pause = QUIET_SECONDS if is_quiet else orders.report_seconds
    return now + timedelta(seconds=min([pause, *ends]))


def _declared_seconds(run: Run) -> float:
    job = job_ad(run.job)
    declared = (as_number(job.evaluate(name)) for name in ("SimulatedRuntime", "ExpectedRuntime"))
    return next((each for each in declared if each is not None and each >= 0), UNDECLARED_SECONDS)


def _facts_of(run: Run, now: datetime) -> RunReport:
    assert run.slot is not None
    if run.slot_name.endswith(f"@{FAILING}"):
        return RunReport(
            token=run.token, state="ended", result=Result(kind="failed", message=FAULT)
        )
    needed_mb = int(as_number(job_ad(run.job).evaluate("SimulatedMemory")) or 0)
    declared = _declared_seconds(run)
    seconds = max(0.0, min(run.run_seconds(now), declared))
    facts = RunReport(
        token=run.token,
        state="ended",
        wall_seconds=seconds,
        cpu_seconds=seconds * run.slot.cpus,
        memory_mb=min(max(needed_mb, run.slot.memory_mb // 2), MOST_MEMORY_MB),
    )
    if run.is_stopping:
        facts.result = Result(kind="stopped")
    elif needed_mb > run.slot.memory_mb:
        facts.result = _out_of_memory(facts.memory_mb, run.slot.memory_mb)
    elif seconds >= declared:
        line = f"Simulated {seconds:,.0f} seconds on {run.slot_name}. No program ran.\n".encode()
        stream_store(run=run, stream="stdout", chunks=[line], offset=0, length=len(line))
        facts.result = Result(kind="exited", exit_code=0)
    elif run.want == Run.Want.SUSPEND:
        facts.state = "suspended"
    else:
        facts.state, facts.load_avg = "running", run.slot.cpus
    return facts


def _out_of_memory(used_mb: int, requested_mb: int) -> Result:
    message = (
        f"The job was killed for using {used_mb} MB of memory when it had requested "
        f"{requested_mb} MB."
    )
    return Result(
        kind="failed",
        message=message,
        hold_code=HoldCode.JOB_OUT_OF_RESOURCES,
        hold_subcode=MEMORY_SUBCODE,
    )
