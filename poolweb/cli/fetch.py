"""`fetch` and `discard`: the output that the server keeps."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import click

from matchmaking.classad import ClassAd
from matchmaking.formats.job_records import JobOutput
from matchmaking.formats.submit.spooled import as_submitted
from matchmaking.formats.wording import counted
from poolweb.cli.client import Client, pool_option, with_client
from poolweb.cli.collector import Collector
from poolweb.cli.destinations import Confined
from poolweb.cli.job_logs import JobLogs
from poolweb.cli.job_terms import COMPLETED, ENDED, HELD, job_name
from poolweb.cli.progress import Progress
from poolweb.cli.transfers import TransferClient

Submissions = dict[int, dict[int, ClassAd]]

jobs_argument = click.argument("jobs", nargs=-1, required=True, metavar="JOB...", type=job_name)


@click.command()
@jobs_argument
@click.option(
    "--to",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    metavar="DIR",
    help="Nothing is written outside this folder.  [default: the current one]",
)
@pool_option
def fetch(jobs: tuple[str, ...], folder: Path, pool: str) -> None:
    """Bring back jobs' output and log. A job is 12.3, a whole submission 12."""
    with Progress() as progress:
        client = TransferClient(pool, progress)
        collector = Collector(client, Confined(folder, progress.say_once))
        left_out: Counter[str] = Counter()
        for at, names in client.retried(lambda: _by_schedd(client, jobs)).items():
            submissions = client.retried(partial(_submissions, client, names))
            _write_logs(client, collector, submissions, at)
            left_out += _bring_outputs(client, collector, submissions, names, at)
        for path in collector.overwritten():
            progress.say(f"Replaced {path}, which held something else.")
        for why, count in left_out.items():
            progress.say(f"Nothing to fetch for {counted(count, 'job')}: {why}.")
    click.echo(f"Fetched {counted(collector.written, 'file')}.")
    collector.raise_if_incomplete()


@click.command()
@jobs_argument
@with_client
def discard(client: Client, jobs: tuple[str, ...]) -> None:
    """Delete ended jobs' output on the server, to free your storage."""
    count = sum(client.call("DELETE", f"{client.pool}/jobs/{job}/outputs")["jobs"] for job in jobs)
    click.echo(f"Discarded the output of {counted(count, 'job')}.")


def _by_schedd(client: Client, names: tuple[str, ...]) -> dict[str, list[str]]:
    """In an HTCondor pool the server says which schedd a name means, as "@SCHEDD"."""
    groups = defaultdict(list)
    for name in names:
        page = client.call("GET", f"{client.pool}/jobs/{name}/outputs", params={"limit": 1})
        at = f"@{page['schedd']}" if page["schedd"] else ""
        groups[at].append(name.partition("@")[0] + at)
    return groups


def _submissions(client: Client, names: list[str]) -> Submissions:
    found: Submissions = defaultdict(dict)
    for ad in client.ads("jobs", job=names, state="all"):
        found[ad["ClusterId"]][ad["ProcId"]] = as_submitted(ClassAd.from_json(ad))
    return found


def _write_logs(
    client: TransferClient, collector: Collector, submissions: Submissions, at: str
) -> None:
    for cluster_id, jobs in submissions.items():
        logs = JobLogs(collector, cluster_id, jobs, client.url)
        for page in client.events(f"{cluster_id}{at}") if logs.are_wanted else ():
            logs.append(page)


def _bring_outputs(
    client: TransferClient,
    collector: Collector,
    submissions: Submissions,
    names: list[str],
    at: str,
) -> Counter[str]:
    """Returns how many jobs were left out, for each reason."""
    left_out: Counter[str] = Counter()
    for name in names:
        cluster_id = int(name.removesuffix(at).partition(".")[0])
        for output in client.outputs(name):
            job = submissions[cluster_id].pop(output.proc_id, None)
            if job is None:
                continue  # It was named twice.
            if why := _why_nothing(output):
                left_out[why] += 1
            else:
                collector.bring(f"{cluster_id}.{output.proc_id}", job, output, at=at)
    return left_out


def _why_nothing(output: JobOutput) -> str | None:
    if output.absence and output.status != COMPLETED:
        return output.absence[0].lower() + output.absence[1:].removesuffix(".")
    if output.is_running or output.status not in (*ENDED, HELD):
        return "not ended yet; `poolweb tail` shows the output so far"
    if output.run is None and not output.absence:
        return "never ran"
    return "ran in place, on shared storage" if output.ran_in_place else None
