"""`drain` and `resume`."""

from urllib.parse import quote

import click

from poolweb.cli.client import Client, with_client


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
