"""`q` and `history`."""

import time
from collections import Counter
from pathlib import PurePosixPath

import click

from matchmaking.formats.wait_sentences import PAUSED, UNSEEN
from poolweb.cli.client import Ad, Client, json_option, with_client
from poolweb.cli.terminal import Columns, counted, duration, moment, print_ads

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


def exit_status(job: Ad) -> object:
    return f"signal {job['ExitSignal']}" if "ExitSignal" in job else job.get("ExitCode", "-")


JOB_COLUMNS: Columns = {
    ">ID": lambda job: f"{job['ClusterId']}.{job['ProcId']}",
    "OWNER": lambda job: job.get("Owner", ""),
    "NAME": lambda job: job.get("JobBatchName") or PurePosixPath(str(job.get("Cmd", ""))).name,
    "SUBMITTED": lambda job: moment(job.get("QDate")),
    ">RUN_TIME": run_time,
    "STATUS": status_of,
}
QUEUE_COLUMNS: Columns = {
    **JOB_COLUMNS,
    ">PRIO": lambda job: job.get("JobPrio", 0),
    "WHERE OR WHY": lambda job: (
        job.get("RemoteHost") or job.get("HoldReason") or job.get("WaitReason", "")
    ),
}
HISTORY_COLUMNS: Columns = {
    **JOB_COLUMNS,
    "ENDED": lambda job: moment(job.get("EnteredCurrentStatus")),
    "EXIT": exit_status,
}


def read_jobs(client: Client, state: str, chosen: tuple[str, ...]) -> list[Ad]:
    """As for condor_q, a word that is no job's number is an owner."""
    jobs = [word for word in chosen if word.replace(".", "").isdigit()]
    owners = [word for word in chosen if word not in jobs]
    return list(client.ads("jobs", state=state, job=jobs, owner=owners))


def _complete_reasons(client: Client, idle: list[Ad]) -> None:
    """An ad holds only what the last cycle said of it."""
    pools = client.call("GET", "pools") if idle else []
    pool: Ad = next((each for each in pools if f"pools/{each['name']}" == client.pool), {})
    for job in idle:
        if pool.get("matching_is_paused"):
            job["WaitReason"] = PAUSED
        elif pool.get("takes_actions"):
            job.setdefault("WaitReason", UNSEEN)


@click.command()
@click.argument("chosen", nargs=-1, metavar="[JOB|OWNER]...")
@json_option
@with_client
def q(client: Client, chosen: tuple[str, ...], as_json: bool) -> None:
    """List the jobs in the queue."""
    jobs = read_jobs(client, "queued", chosen)
    if not as_json:
        _complete_reasons(client, [job for job in jobs if status_of(job) == "idle"])
    print_ads(jobs, QUEUE_COLUMNS, as_json=as_json)
    if not as_json:
        counts = Counter(map(status_of, sorted(jobs, key=lambda job: number(job, "JobStatus"))))
        parts = ", ".join(f"{count:,} {status}" for status, count in counts.items())
        click.echo(f"\n{counted(len(jobs), 'job')}{': ' if parts else ''}{parts}")


@click.command()
@click.argument("chosen", nargs=-1, metavar="[JOB|OWNER]...")
@json_option
@with_client
def history(client: Client, chosen: tuple[str, ...], as_json: bool) -> None:
    """List the jobs that completed or were removed."""
    print_ads(read_jobs(client, "finished", chosen), HISTORY_COLUMNS, as_json=as_json)
