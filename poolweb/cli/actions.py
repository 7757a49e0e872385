"""`hold`, `release` and `rm`."""

import click

from poolweb.cli.client import Client, with_client
from poolweb.cli.terminal import counted


def action(name: str, verb: str, done: str, why_not: str) -> click.Command:
    @click.command(name, help=f"{verb.title()} jobs. A job is 12.3, a whole submission 12.")
    @click.argument("jobs", nargs=-1, required=True, metavar="JOB...")
    @click.option("--reason", default="", help="Shown on the jobs' timelines.")
    @with_client
    def command(client: Client, jobs: tuple[str, ...], reason: str) -> None:
        request = {"jobs": jobs, "reason": reason}
        outcome = client.call("POST", f"{client.pool}/jobs/{verb}", json=request)
        left = f"{counted(outcome['unchanged'], 'job')} {why_not}."
        if not outcome["changed"]:
            raise click.ClickException(f"Nothing to {verb}: {left}")
        click.echo(f"{done} {counted(outcome['changed'], 'job')}.")
        if outcome["unchanged"]:
            click.echo(f"Left as before: {left}", err=True)

    return command


hold = action("hold", "hold", "Held", "already held or ended")
release = action("release", "release", "Released", "not held")
rm = action("rm", "remove", "Removed", "already ended")
