"""`status`, `groups`, `drain` and `resume`."""

from urllib.parse import quote

import click

from matchmaking.formats.wording import counted
from poolweb.cli.ad_listing import Form, ad_listing
from poolweb.cli.client import Client, json_option, with_client
from poolweb.cli.listings import number, since
from poolweb.cli.terminal import Columns, duration, print_ads

SLOT_COLUMNS: Columns = {
    "NAME": lambda slot: slot["Name"],
    "OPSYS": lambda slot: slot.get("OpSys", ""),
    "ARCH": lambda slot: slot.get("Arch", ""),
    "STATE": lambda slot: "Absent" if slot.get("Absent") else slot["State"],
    "ACTIVITY": lambda slot: slot.get("Activity", ""),
    ">CPUS": lambda slot: slot["Cpus"],
    ">MEMORY": lambda slot: slot["Memory"],
    ">SINCE": lambda slot: duration(since(slot, "EnteredCurrentActivity")),
    "USER": lambda slot: slot.get("RemoteUser", ""),
    "JOB": lambda slot: slot.get("JobId", ""),
}
GROUP_COLUMNS: Columns = {
    "NAME": lambda group: group["name"],
    ">ORDER": lambda group: group["order"],
    ">MACHINES": lambda group: sum(group["statuses"].values()),
    ">UP": lambda group: group["statuses"].get("up", 0),
    ">CPUS": lambda group: group["cores"],
    ">IN_USE": lambda group: group["busy_cores"],
    ">MEMORY": lambda group: group["memory_mb"],
    "CONSTRAINT": lambda group: group["constraint"],
}

group_option = click.option("--group", help="A machine group, in place of MACHINE.")


@ad_listing
@click.argument("name", default="")
@click.option("--absent", is_flag=True, help="Include machines whose agent does not report.")
@click.option("--constraint", default="", metavar="EXPR", help="Only slots for which it is true.")
@click.option("--group", default="", help="Only slots of this machine group.")
@with_client
def status(
    client: Client, name: str, absent: bool, constraint: str, group: str, form: Form
) -> None:
    """List the slots, or those with NAME in their name."""
    found = client.ads("slots", q=name, constraint=constraint, group=group)
    slots = [slot for slot in found if absent or not slot.get("Absent")]
    slots.sort(key=lambda slot: (str(slot.get("Machine")), number(slot, "SlotID")))
    form.print(slots, SLOT_COLUMNS)


@click.command()
@json_option
@with_client
def groups(client: Client, as_json: bool) -> None:
    """List the machine groups, with their totals."""
    found = sorted(client.ads("machine-groups"), key=lambda it: (it["order"], it["name"]))
    print_ads(found, GROUP_COLUMNS, as_json=as_json)


@click.command()
@click.argument("machine", required=False)
@group_option
@click.option("--evict", is_flag=True, help="Evict its jobs when their retirement time is over.")
@click.option("--reason", default="", help="Shown on the machine's page.")
@with_client
def drain(client: Client, machine: str | None, group: str | None, evict: bool, reason: str) -> None:
    """Give MACHINE, or a whole group, no new job."""
    path = f"{_path(client, machine, group)}/drain"
    done = client.call("POST", path, json={"evict": evict, "reason": reason})
    if group:
        click.echo(f"Draining {counted(done['machines'], 'machine')} of {group}.")
    else:
        click.echo(f"{machine} is draining.")


@click.command()
@click.argument("machine", required=False)
@group_option
@with_client
def resume(client: Client, machine: str | None, group: str | None) -> None:
    """End the draining of MACHINE, or of a whole group."""
    done = client.call("POST", f"{_path(client, machine, group)}/resume")
    if group:
        click.echo(f"Resumed {counted(done['machines'], 'machine')} of {group}.")
    else:
        click.echo(f"{machine} takes jobs again.")


def _path(client: Client, machine: str | None, group: str | None) -> str:
    if machine and not group:
        return f"{client.pool}/machines/{quote(machine, safe='')}"
    if group and not machine:
        return f"{client.pool}/machine-groups/{quote(group, safe='')}"
    raise click.UsageError("Name either a MACHINE or a --group.")
