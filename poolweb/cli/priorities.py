"""`userprio`."""

from urllib.parse import quote

import click

from poolweb.cli.client import Client, json_option, with_client
from poolweb.cli.terminal import Columns, duration, moment, print_ads

SUBMITTER_COLUMNS: Columns = {
    "USER": lambda user: user["Name"],
    ">EFFECTIVE": lambda user: f"{user['Priority']:.2f}",
    ">REAL": lambda user: f"{user['RealPriority']:.2f}",
    ">FACTOR": lambda user: f"{user['PriorityFactor']:.2f}",
    ">IN_USE": lambda user: f"{user['WeightedResourcesUsed']:g}",
    ">USAGE": lambda user: duration(user["WeightedAccumulatedUsage"]),
    "FIRST_USE": lambda user: moment(user["BeginUsageTime"]),
    "LAST_USE": lambda user: moment(user["LastUsageTime"]),
}


@click.command()
@click.argument("user", required=False)
@click.option("--factor", metavar="N|default", help="Set USER's priority factor.")
@click.option("--floor", metavar="N|default", help="Set the slot weight that USER gets first.")
@click.option("--ceiling", metavar="N|default", help="Set the most slot weight that USER gets.")
@json_option
@with_client
def userprio(client: Client, /, user: str | None, as_json: bool, **limits: str | None) -> None:
    """List users' priorities, best first, or set one user's."""
    changes = {k: None if text == "default" else text for k, text in limits.items() if text}
    if changes and not user:
        raise click.ClickException("Name the USER whose priority is to change.")
    if changes and user:
        path = f"{client.pool}/submitters/{quote(user, safe='')}"
        submitters = [client.call("PATCH", path, json=changes)]
    else:
        everyone = sorted(client.ads("submitters"), key=lambda each: each["Priority"])
        submitters = [ad for ad in everyone if user in (None, ad["Name"], ad["Name"].split("@")[0])]
    print_ads(submitters, SUBMITTER_COLUMNS, as_json=as_json)
