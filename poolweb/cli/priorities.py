"""`userprio` and `usage`."""

import json
from collections.abc import Callable
from datetime import datetime
from urllib.parse import quote

import click

from matchmaking.formats.wording import counted
from poolweb.cli.client import Ad, Client, json_option, with_client
from poolweb.cli.terminal import Columns, duration, moment, print_ads, printable


def figure(name: str, decimals: int = 1) -> Callable[[Ad], str]:
    return lambda ad: "-" if ad.get(name) is None else f"{ad[name]:.{decimals}f}"


SUBMITTER_COLUMNS: Columns = {
    "USER": lambda user: user["Name"],
    ">EFFECTIVE": figure("Priority", 2),
    ">REAL": figure("RealPriority", 2),
    ">FACTOR": figure("PriorityFactor", 2),
    ">FLOOR": lambda user: f"{user['Floor']:g}" if user["Floor"] else "-",
    ">CEILING": lambda user: f"{user['Ceiling']:g}" if user["Ceiling"] >= 0 else "-",
    ">IN_USE": lambda user: f"{user['WeightedResourcesUsed']:g}",
    ">DESERVED": figure("DeservedShare"),
    ">USAGE": lambda user: duration(user["WeightedAccumulatedUsage"]),
    "FIRST_USE": lambda user: moment(user["BeginUsageTime"]),
    "LAST_USE": lambda user: moment(user["LastUsageTime"]),
}
GROUP_COLUMNS: Columns = {
    "GROUP": lambda group: "  " * group["depth"] + group["name"],
    ">QUOTA": lambda group: group["quota"],
    ">EFFECTIVE": figure("effective_quota"),
    "SURPLUS": lambda group: "yes" if group["accepts_surplus"] else "no",
    ">REQUESTED": figure("wanted"),
    ">IN_USE": figure("actual"),
    ">DESERVED": figure("deserved"),
}
USAGE_COLUMNS: Columns = {
    "NAME": lambda row: row["name"],
    ">STARTED": figure("jobs_started", 0),
    ">FINISHED": figure("jobs_finished", 0),
    ">CORE_H": figure("core_hours_requested", 2),
    ">USED_H": figure("core_hours_used", 2),
    ">USED_%": figure("percent_used", 0),
    ">MEMORY": figure("memory_requested_mb", 0),
    ">PEAK": figure("memory_peak_mb", 0),
    ">GPU_H": figure("gpu_hours", 2),
    ">LOST_H": figure("core_hours_lost", 2),
    ">MEAN_WAIT": lambda row: "-" if (s := row["mean_wait_seconds"]) is None else duration(s),
}
MOMENT = click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M%z"])


@click.command()
@click.argument("name", required=False, metavar="[USER|GROUP]")
@click.option("--constraint", default="", metavar="EXPR", help="Only users for whom it is true.")
@click.option("--groups", is_flag=True, help="List the accounting groups.")
@click.option("--versus", metavar="OTHER", help="Say why USER or OTHER is ahead.")
@click.option("--factor", metavar="N|default", help="Set USER's priority factor.")
@click.option("--floor", metavar="N|default", help="Set the slot weight that USER gets first.")
@click.option("--ceiling", metavar="N|default", help="Set the most slot weight that USER gets.")
@click.option("--quota", metavar="N|N%", help="Set GROUP's quota.")
@click.option("--reset-usage", is_flag=True, help="Forget USER's past usage, or everyone's.")
@click.option("--yes", is_flag=True, help="Confirm a reset, or a quota that harms jobs.")
@json_option
@with_client
def userprio(
    client: Client,
    /,
    name: str | None,
    constraint: str,
    groups: bool,
    versus: str | None,
    quota: str | None,
    reset_usage: bool,
    yes: bool,
    as_json: bool,
    **limits: str | None,
) -> None:
    """List users' priorities, best first, or change one."""
    changes = {k: None if text == "default" else text for k, text in limits.items() if text}
    if sum(map(bool, (constraint, groups, versus, quota, reset_usage, changes))) > 1:
        raise click.UsageError("Those options do different things; give them one at a time.")
    if not name and (changes or versus or quota):
        raise click.ClickException(f"Name the {'GROUP' if quota else 'USER'} that you mean.")
    escaped = quote(name or "", safe="")
    user = f"{client.pool}/submitters/{escaped}"
    if reset_usage:
        if not yes:
            click.confirm(f"Forget the past usage of {name or 'ALL users'}?", abort=True, err=True)
        answer = client.call("POST", f"{client.pool if name is None else user}/reset-usage")
        _say(answer, f"Reset the usage of {counted(answer['reset'], 'user')}.", as_json)
    elif versus:
        answer = client.call("GET", f"{user}/versus/{quote(versus, safe='')}")
        _say(answer, f"{answer['sentence']} {answer['outlook']}".strip(), as_json)
    elif changes:
        print_ads([client.call("PATCH", user, json=changes)], SUBMITTER_COLUMNS, as_json=as_json)
    elif quota or groups:
        if quota:
            path = f"{client.pool}/accounting-groups/{escaped}/quota"
            client.call("PUT", path, json={"quota": quota, "confirmed": yes})
        tree = [it for it in client.ads("accounting-groups") if name in (None, it["name"]) or quota]
        print_ads(tree, GROUP_COLUMNS, as_json=as_json)
    else:
        ads = sorted(client.ads("submitters", constraint=constraint), key=lambda ad: ad["Priority"])
        named = [ad for ad in ads if name in (None, ad["Name"], ad["Name"].split("@")[0])]
        print_ads(named, SUBMITTER_COLUMNS, as_json=as_json)


def _say(answer: Ad, sentence: str, as_json: bool) -> None:
    click.echo(json.dumps(answer, indent=2) if as_json else printable(sentence))


@click.command()
@click.option("--since", type=MOMENT, metavar="DATE[THH:MM]", help="[default: 30 days earlier]")
@click.option("--until", type=MOMENT, metavar="DATE[THH:MM]", help="Not included. [default: now]")
@click.option("--by", type=click.Choice(["user", "group"]), default="user", show_default=True)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@json_option
@with_client
def usage(
    client: Client, /, by: str, as_csv: bool, as_json: bool, **period: datetime | None
) -> None:
    """Report what was requested and used in a period, given in local time."""
    try:
        params = {key: at.astimezone().isoformat() for key, at in period.items() if at}
    except (ValueError, OverflowError, OSError):
        raise click.UsageError("That date is out of range.") from None
    params["by"] = by
    if as_csv:
        with client.stream("GET", f"{client.pool}/usage.csv", params=params) as response:
            text = response.read().decode("utf-8-sig").replace("\r\n", "\n")
        click.echo(printable(text, keep_lines=True), nl=False)
        return
    report = client.call("GET", f"{client.pool}/usage", params=params)
    print_ads(report["items"] + [report["total"]] * (not as_json), USAGE_COLUMNS, as_json=as_json)
    if report["caveat"]:
        click.echo(report["caveat"], err=True)
