"""`join-token`, `retire` and `revoke`."""

from urllib.parse import quote

import click

from poolweb.cli.client import Client, json_option, with_client
from poolweb.cli.terminal import Columns, iso_moment, print_ads, printable

TOKEN_COLUMNS: Columns = {
    ">ID": lambda token: token["id"],
    "STATUS": lambda token: token["status"],
    "GROUP": lambda token: token["group"] or "",
    ">JOINED": lambda token: token["uses"],
    ">LIMIT": lambda token: token["max_uses"] or "",
    "EXPIRES": lambda token: iso_moment(token["expires_at"]),
    "LAST_USE": lambda token: (
        f"{iso_moment(token['used_at'])} {token['used_by']}" if token["used_at"] else ""
    ),
    "LABEL": lambda token: token["label"],
}


@click.group("join-token")
def join_token() -> None:
    """Make, list and revoke the tokens with which machines join."""


@join_token.command()
@click.option("--hours", type=float, default=24, show_default=True, help="How long it lasts.")
@click.option("--uses", "max_uses", type=int, help="How many machines may join.  [default: any]")
@click.option("--group", default="", help="A machine group that they enter.")
@click.option("--label", default="", help="To know it by.")
@with_client
def create(client: Client, /, **terms: object) -> None:
    """Print a new token. The command that adds a machine goes to standard error."""
    made = client.call("POST", f"{client.pool}/join-tokens", json=terms)
    click.echo(printable(made["token"]))
    if made["command"]:
        click.echo(f"On each machine, as root:\n{printable(made['command'])}", err=True)
    else:
        click.echo(f"No other machine can join yet. {printable(made['advice'])}", err=True)


@join_token.command("list")
@json_option
@with_client
def list_tokens(client: Client, as_json: bool) -> None:
    """List the tokens, with their last use."""
    print_ads(list(client.ads("join-tokens")), TOKEN_COLUMNS, as_json=as_json)


@join_token.command("revoke")
@click.argument("number", metavar="ID", type=click.IntRange(min=0))
@with_client
def revoke_token(client: Client, number: int) -> None:
    """Let no more machines join with it."""
    client.call("DELETE", f"{client.pool}/join-tokens/{number}")
    click.echo(f"Token {number} is revoked. Machines that joined with it stay.")


@click.command()
@click.argument("machine")
@click.option("--now", "at_once", is_flag=True, help="Stop its jobs, to run elsewhere.")
@with_client
def retire(client: Client, machine: str, at_once: bool) -> None:
    """Drain MACHINE, and then take it out of the pool. Its history is kept."""
    done = client.call("POST", f"{_path(client, machine)}/retire", json={"at_once": at_once})
    later = "retires when its jobs have ended, or their lease is over"
    click.echo(f"{printable(machine)} {'is retired' if done['retired_at'] else later}.")


@click.command()
@click.argument("machine")
@with_client
def revoke(client: Client, machine: str) -> None:
    """Refuse MACHINE's agent from now on."""
    client.call("POST", f"{_path(client, machine)}/revoke")
    click.echo(f"{printable(machine)} is shut out. Its jobs are requeued when their lease is over.")


def _path(client: Client, machine: str) -> str:
    return f"{client.pool}/machines/{quote(machine, safe='')}"
