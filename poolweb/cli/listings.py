"""`q` and `history`, with the tables of condor_q and condor_history."""

import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Any

import click

from poolweb.cli.ad_listing import Form, ad_listing
from poolweb.cli.client import Ad, Client, with_client
from poolweb.cli.job_terms import constraint_option, jobs_and_owners
from poolweb.cli.terminal import LAST_MOMENT, Columns, duration, print_ads

STATUSES = {
    1: "idle",
    2: "running",
    3: "removed",
    4: "completed",
    5: "held",
    6: "transferring",
    7: "suspended",
}


def number(ad: Ad, name: str) -> float:
    """An imported ad may lack any attribute, or hold anything under its name."""
    value = ad.get(name)
    return value if isinstance(value, int | float) else 0


def since(ad: Ad, name: str) -> float:
    """Seconds from that moment until now, or until the ad was dumped."""
    now = number(ad, "ServerTime") or number(ad, "MyCurrentTime") or time.time()
    return now - number(ad, name) if number(ad, name) else 0


def status_of(job: Ad) -> str:
    return STATUSES.get(int(number(job, "JobStatus")), "unknown")


def run_time(job: Ad) -> str:
    running = status_of(job) in ("running", "transferring", "suspended")
    start = "ShadowBday" if "ShadowBday" in job else "JobCurrentStartDate"
    present = since(job, start) if running else 0
    return duration(number(job, "RemoteWallClockTime") + present)


def short_date(timestamp: float) -> str:
    if not 0 < timestamp < LAST_MOMENT:
        return "???"
    local = datetime.fromtimestamp(timestamp, UTC).astimezone()
    return f"{local.month:2}/{local.day:<2} {local:%H:%M}"


def command_of(job: Ad) -> str:
    arguments = job.get("Arguments") or job.get("Args") or ""
    return f"{PurePosixPath(str(job.get('Cmd', ''))).name} {arguments}"[:LONGEST_CELL]


def _size(job: Ad) -> str:
    return f"{number(job, 'MemoryUsage') or number(job, 'ImageSize') / 1024:.1f}"


def _job_ids(batch: Ad) -> str:
    first, last = batch["first_proc"], batch["last_proc"]
    return f"{batch['cluster_id']}.{first}" + (f"-{last}" if last != first else "")


def _tally(part: str, *statuses: str) -> Callable[[Ad], object]:
    return lambda batch: sum(batch[part][status] for status in statuses) or "_"


LONGEST_CELL = 200
LETTERS = dict(zip(STATUSES.values(), "IRXCH>S", strict=True))
NAMING: Columns = {
    ">ID": lambda job: f"{job['ClusterId']}.{job['ProcId']}",
    "OWNER": lambda job: job.get("Owner", ""),
}
JOB_COLUMNS: Columns = {
    **NAMING,
    "SUBMITTED": lambda job: short_date(number(job, "QDate")),
    ">RUN_TIME": run_time,
    "ST": lambda job: LETTERS.get(status_of(job), "?"),
}
QUEUE_COLUMNS: Columns = {
    **JOB_COLUMNS,
    ">PRI": lambda job: job.get("JobPrio", 0),
    ">SIZE": _size,
    "CMD": command_of,
}
WHY_COLUMNS: Columns = {
    **JOB_COLUMNS,
    "WHERE OR WHY": lambda job: (
        job.get("RemoteHost") or job.get("HoldReason") or job.get("WaitReason", "")
    ),
}
HOLD_COLUMNS: Columns = {
    **NAMING,
    "HELD_SINCE": lambda job: short_date(number(job, "EnteredCurrentStatus")),
    "HOLD_REASON": lambda job: job.get("HoldReason", ""),
}
HISTORY_COLUMNS: Columns = {
    **JOB_COLUMNS,
    "COMPLETED": lambda job: short_date(number(job, "EnteredCurrentStatus")),
    "CMD": command_of,
}
BATCH_COLUMNS: Columns = {
    "OWNER": lambda batch: batch["owner"],
    "BATCH_NAME": lambda batch: batch["name"][:LONGEST_CELL],
    "SUBMITTED": lambda batch: short_date(
        datetime.fromisoformat(batch["submitted_at"]).timestamp()
    ),
    ">DONE": _tally("jobs", "completed", "removed"),
    ">RUN": _tally("matching", "running", "transferring", "suspended"),
    ">IDLE": _tally("matching", "idle"),
    ">HOLD": _tally("matching", "held"),
    ">TOTAL": _tally("jobs", *STATUSES.values()),
    "JOB_IDS": _job_ids,
}


def _print_totals(counts: Counter[str]) -> None:
    total = counts.total()
    counts["running"] += counts["transferring"]
    shown = ("completed", "removed", "idle", "running", "held", "suspended")
    parts = ", ".join(f"{counts[status]} {status}" for status in shown)
    click.echo(f"\nTotal for query: {total} jobs; {parts}")


def listing(command: Callable[..., None]) -> click.Command:
    for decorate in (
        with_client,
        click.option("--limit", type=click.IntRange(1), metavar="N", help="At most so many jobs."),
        constraint_option,
        click.argument("chosen", nargs=-1, metavar="[JOB|OWNER]..."),
    ):
        command = decorate(command)
    return ad_listing(command)


def _filters(state: str, chosen: tuple[str, ...], constraint: str) -> dict[str, Any]:
    jobs, owners = jobs_and_owners(chosen)
    return {"state": state, "job": jobs, "owner": owners, "constraint": constraint}


@listing
@click.option("--nobatch", is_flag=True, help="A line for each job.")
@click.option("--hold", is_flag=True, help="Held jobs, with their reasons.")
@click.option("--why", is_flag=True, help="Where each job runs, or why it does not.")
def q(
    client: Client,
    /,
    chosen: tuple[str, ...],
    constraint: str,
    limit: int | None,
    form: Form,
    **view: bool,
) -> None:
    """List the jobs in the queue, a line for each batch."""
    filters = _filters("held" if view["hold"] else "queued", chosen, constraint)
    if form.is_table and not (limit or any(view.values())):
        batches = list(client.items("job-batches", filters | {"sort": "id"}))
        print_ads(batches, BATCH_COLUMNS, as_json=False)
        _print_totals(sum((Counter(batch["matching"]) for batch in batches), Counter()))
        return
    jobs = list(client.items("jobs", filters | {"why": view["why"]}, limit))
    columns = HOLD_COLUMNS if view["hold"] else WHY_COLUMNS if view["why"] else QUEUE_COLUMNS
    form.print(jobs, columns)
    if form.is_table:
        _print_totals(Counter(map(status_of, jobs)))


@listing
def history(
    client: Client, chosen: tuple[str, ...], constraint: str, limit: int | None, form: Form
) -> None:
    """List the jobs that completed or were removed, the latest first."""
    filters = _filters("finished", chosen, constraint) | {"sort": "-since" if limit else ""}
    jobs = list(client.items("jobs", filters, limit))
    if not form.as_json:
        jobs.sort(key=lambda job: number(job, "EnteredCurrentStatus"), reverse=True)
    form.print(jobs, HISTORY_COLUMNS)
