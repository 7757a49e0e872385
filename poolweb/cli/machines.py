"""`drain` and `resume`."""

from urllib.parse import quote

import click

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


@click.command()
@click.option("--absent", is_flag=True, help="Include machines whose agent does not report.")
@json_option
@with_client
def status(client: Client, absent: bool, as_json: bool) -> None:
    """List the slots."""
    slots = [slot for slot in client.ads("slots") if absent or not slot.get("Absent")]
    slots.sort(key=lambda slot: (str(slot.get("Machine")), number(slot, "SlotID")))
    print_ads(slots, SLOT_COLUMNS, as_json=as_json)


@click.command()
@click.argument("machine")
@click.option("--evict", is_flag=True, help="Evict its jobs when their retirement time is over.")
@click.option("--reason", default="", help="Shown on the machine's page.")
@with_client
def drain(client: Client, machine: str, evict: bool, reason: str) -> None:
    """Give MACHINE no new job."""
    path = f"{client.pool}/machines/{quote(machine, safe='')}/drain"
    client.call("POST", path, json={"evict": evict, "reason": reason})
    click.echo(f"{machine} is draining.")


@click.command()
@click.argument("machine")
@with_client
def resume(client: Client, machine: str) -> None:
    """End the draining of MACHINE."""
    client.call("POST", f"{client.pool}/machines/{quote(machine, safe='')}/resume")
    click.echo(f"{machine} takes jobs again.")
