"""`connect` and `connection`."""

import json
import time
from typing import IO
from urllib.parse import quote

import click

from matchmaking.formats.id_tokens import MAX_LENGTH
from poolweb.cli.client import Ad, Client, json_option, with_client
from poolweb.cli.terminal import iso_moment, printable

POLL_SECONDS = 0.5
PATIENCE_SECONDS = 180

token_option = click.option(
    "--token-file",
    type=click.File("r", errors="replace"),
    required=True,
    help="Holds the IDTOKEN; - is the standard input.",
)


@click.command()
@click.argument("name")
@click.argument("collector")
@token_option
def connect(name: str, collector: str, token_file: IO[str]) -> None:
    """Connect the HTCondor pool at COLLECTOR as NAME, read-only, and check it."""
    client, terms = Client(name), {"name": name, "collector": collector}
    started = client.call("POST", "connections", json=terms | _token(token_file))
    click.echo(f"Made the pool {name}. Checking its connection.", err=True)
    _follow_check(client, started)


@click.group()
def connection() -> None:
    """Look after the connection to an HTCondor pool."""


@connection.command()
@json_option
@with_client
def show(client: Client, as_json: bool) -> None:
    """Its settings, its owners, and the age of its data."""
    found = _call(client, "GET")
    if as_json:
        click.echo(json.dumps(found, indent=2))
    else:
        _print_state(found)


@connection.command()
@with_client
def check(client: Client) -> None:
    """Say what works, and what the pool lacks. Fails if something that is in use is missing."""
    _follow_check(client, _call(client, "POST", "/check"))


@connection.command("set")
@click.option("--allow-actions/--read-only", "allows_actions", default=None)
@click.option("--refresh-seconds", type=int, help="Between readings.")
@click.option("--history-days", type=int, help="Of history to keep; 0 is for ever.")
@with_client
def change(client: Client, /, **changes: object) -> None:
    """Allow actions, or change how it is mirrored."""
    _print_state(_call(client, "PATCH", json=changes))


@connection.command()
@token_option
@click.option("--collector", default="", help="If it has moved.")
@with_client
def token(client: Client, token_file: IO[str], collector: str) -> None:
    """Replace the token, and check it."""
    terms = {"collector": collector} | _token(token_file)
    _follow_check(client, _call(client, "PUT", "/token", json=terms))


@connection.command("map")
@click.argument("user")
@click.argument("owner")
@with_client
def map_owner(client: Client, user: str, owner: str) -> None:
    """Make the jobs of HTCondor's OWNER those of USER."""
    _print_state(_call(client, "PUT", f"/owners/{quote(user, safe='')}", json={"owner": owner}))


@connection.command()
@click.argument("user")
@with_client
def unmap(client: Client, user: str) -> None:
    """Take USER's owner away."""
    _print_state(_call(client, "DELETE", f"/owners/{quote(user, safe='')}"))


@connection.command()
@click.argument("schedd")
@with_client
def forget(client: Client, schedd: str) -> None:
    """Stop reading a schedd that the collector no longer lists."""
    _print_state(_call(client, "DELETE", f"/schedds/{quote(schedd, safe='')}"))


@connection.command()
@click.confirmation_option(prompt="Delete the copy of the pool, with its history and charts?")
@with_client
def delete(client: Client) -> None:
    """Disconnect. Nothing in HTCondor changes."""
    with client.stream("DELETE", f"{client.pool}/connection"):
        click.echo("Disconnected. The token still works until HTCondor revokes it.")


def _token(file: IO[str]) -> dict[str, str]:
    return {"token": file.read(2 * MAX_LENGTH)}


def _call(client: Client, method: str, path: str = "", **options: object) -> Ad:
    return dict(client.call(method, f"{client.pool}/connection{path}", **options))


def _follow_check(client: Client, found: Ad) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while found["is_being_checked"]:
        if time.monotonic() > deadline:
            raise click.ClickException("The check has not ended. Is `poolweb worker` running?")
        time.sleep(POLL_SECONDS)
        found = _call(client, "GET")
    for each in found["findings"]:
        verdict = "MISSING" if each["problem"] else "works"
        click.echo(printable(f"{verdict:8} {each['ability']} ({each['where']})"))
        for line in filter(None, [each["problem"], *each["remedy"].splitlines()]):
            click.echo(printable(f"{'':10} {line}"))
    needed = [it for it in found["findings"] if found["allows_actions"] or not it["is_action"]]
    if any(each["problem"] for each in needed):
        raise click.exceptions.Exit(1)


def _print_state(found: Ad) -> None:
    mode = "actions allowed" if found["allows_actions"] else "read-only"
    lines = [f"{found['pool']}: {found['collector']} as {found['identity']}, {mode}"]
    for each in found["daemons"]:
        at = each["read_at"] and iso_moment(each["read_at"])
        state = (f"read {at}" if at else "not read") + (", out of date" if each["is_stale"] else "")
        daemon = f"{each['kind']} {each['name']}".strip()
        lines.append(f"  {daemon}: {state}. {each['error'] or each['warning']}".rstrip())
    lines += [f"  {user} is the owner {owner}" for user, owner in found["owners"].items()]
    click.echo("\n".join(map(printable, lines)))
