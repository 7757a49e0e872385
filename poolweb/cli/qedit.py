"""`qedit`."""

import click

from matchmaking.formats.wording import counted
from poolweb.cli.client import Client, with_client
from poolweb.cli.job_terms import constraint_option, jobs_and_owners


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="[JOB|OWNER]... NAME=EXPR...")
@constraint_option
@click.option("--dry-run", is_flag=True, help="Only count the jobs.")
@with_client
def qedit(client: Client, words: tuple[str, ...], constraint: str, dry_run: bool) -> None:
    """Set attributes of queued jobs. A job is 12.3, a whole submission 12."""
    if not any("=" in word for word in words):
        raise click.UsageError("Write each edit as NAME=EXPR, such as RequestMemory=4096.")
    jobs, owners = jobs_and_owners(tuple(word for word in words if "=" not in word))
    request = {
        "jobs": jobs,
        "owner": owners,
        "assignments": [word for word in words if "=" in word],
        "constraint": constraint,
        "dry_run": dry_run,
    }
    count = client.call("POST", f"{client.pool}/job-edits", json=request)["changed"]
    if not (count or dry_run):
        raise click.ClickException("Nothing to edit: no queued job that you manage was chosen.")
    click.echo(f"{'Would edit' if dry_run else 'Edited'} {counted(count, 'job')}.")
