"""`poolweb leases`."""

import json
import re
import time

import click

from poolweb.cli.client import Ad, Client, json_option, with_client
from poolweb.cli.terminal import Columns, duration, iso_moment, print_ads

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
POLL_SECONDS = 0.5
LAGGARD_COLUMNS: Columns = {
    "NOT_CONFIRMED": lambda machine: machine["name"],
    ">JOBS": lambda machine: machine["jobs"],
    "JOBS_RUN_UNTIL": lambda machine: iso_moment(machine["confirmed_until"]),
    "AGENT": lambda machine: "away" if machine["is_absent"] else "reporting",
}


def _seconds(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d{1,9}(?:\.\d{1,9})?)([smhd])", text, re.ASCII)):
        raise click.BadParameter("write a length such as 90m, 12h or 2d.")
    return round(float(found[1]) * UNITS[found[2]])


@click.command()
@click.argument("length", required=False, callback=_seconds)
@click.option(
    "--wait",
    type=click.IntRange(0, 86400),
    default=60,
    metavar="SECONDS",
    show_default=True,
    help="How long machines have to confirm a new LENGTH.",
)
@click.option(
    "--resume", is_flag=True, help="After a restore, match jobs without waiting for machines."
)
@json_option
@with_client
def leases(client: Client, length: int | None, wait: int, *, resume: bool, as_json: bool) -> None:
    """Show how long jobs run on without the server, or set that LENGTH, as in 12h.

    Exits 1 if a machine with jobs has not confirmed a new length.
    """
    path = f"{client.pool}/leases"
    if resume:
        client.call("DELETE", f"{path}/restore-wait")
    if length is None:
        _show(client.call("GET", path), as_json)
        return
    found = client.call("PUT", path, json={"seconds": length})
    deadline = time.monotonic() + wait
    while found["laggards"] and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        found = client.call("GET", path)
    _show(found, as_json)
    if found["laggards"]:
        raise click.ClickException("The lease is set, but not every machine has confirmed it.")


def _show(found: Ad, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(found))
        return
    if waiting := found["restore_wait"]:
        click.echo(
            f"After the restore, matching waits until {iso_moment(waiting['until'])} "
            f"at the latest. Machines yet to report: {waiting['machines']:,} "
            f"({', '.join(waiting['names'])})."
        )
    click.echo(f"Jobs run on for {duration(found['seconds'])} without the server.")
    counts = f"{found['confirmed']:,} of {found['machines']:,}"
    click.echo(f"Machines with jobs that have confirmed this: {counts}.")
    if until := found["safe_until"]:
        click.echo(f"If it stops now, no job is lost as long as it is back by {iso_moment(until)}.")
    else:
        click.echo("It is not yet safe to stop it: a machine's lease is unknown or nearly over.")
    if found["laggards"]:
        print_ads(found["laggards"], LAGGARD_COLUMNS, as_json=False)
