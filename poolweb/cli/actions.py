"""`hold`, `release` and `rm`."""

import click

from matchmaking.formats.wording import counted
from poolweb.cli.client import Client, with_client
from poolweb.cli.job_terms import constraint_option, jobs_and_owners


def action(name: str, verb: str, done: str, why_not: str) -> click.Command:
    @click.command(name, help=f"{verb.title()} jobs. A job is 12.3, a whole submission 12.")
    @click.argument("chosen", nargs=-1, metavar="[JOB|OWNER]...")
    @constraint_option
    @click.option("--reason", default="", help="Shown on the jobs' timelines.")
    @click.option("--dry-run", is_flag=True, help="Only count the jobs.")
    @with_client
    def command(
        client: Client, chosen: tuple[str, ...], constraint: str, reason: str, dry_run: bool
    ) -> None:
        if not (chosen or constraint):
            raise click.UsageError("Name jobs or owners, or give --constraint.")
        jobs, owners = jobs_and_owners(chosen)
        request = {"jobs": jobs, "owner": owners, "constraint": constraint}
        outcome = client.call(
            "POST",
            f"{client.pool}/jobs/{verb}",
            json=request | {"reason": reason, "dry_run": dry_run},
        )
        obstacles = ((outcome["unchanged"], why_not), (outcome["not_yours"], "not yours"))
        left = ", ".join(f"{counted(count, 'job')} {why}" for count, why in obstacles if count)
        if not (outcome["changed"] or dry_run):
            raise click.ClickException(f"Nothing to {verb}: {left or 'no queued job matches'}.")
        click.echo(f"{f'Would {verb}' if dry_run else done} {counted(outcome['changed'], 'job')}.")
        if left:
            click.echo(f"Left as before: {left}.", err=True)

    return command


hold = action("hold", "hold", "Held", "already held or ended")
release = action("release", "release", "Released", "not held")
rm = action("rm", "remove", "Removed", "already ended")
