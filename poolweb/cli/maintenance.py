"""`maintenance`: listing, scheduling, changing and cancelling windows."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from poolweb.cli.client import Ad, Client, json_option, with_client
from poolweb.cli.terminal import Columns, iso_moment, print_ads

WINDOW_COLUMNS: Columns = {
    ">ID": lambda window: window["id"],
    "GROUP": lambda window: window["group"] or "(pool)",
    "STATUS": lambda window: window["status"],
    "START": lambda window: iso_moment(window["starts_at"]),
    "END": lambda window: iso_moment(window["ends_at"]),
    "REASON": lambda window: window["reason"],
}


def _time(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    try:
        at = datetime.now(UTC) if text == "now" else datetime.fromisoformat(text)
        return at.astimezone().isoformat()
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter("write `now`, or a time such as '2030-01-31 08:00'.") from None


def _terms(*, required: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    time: dict[str, Any] = {"metavar": "TIME", "callback": _time, "required": required}
    options = [
        click.option("--group", help="A machine group, rather than the whole pool."),
        click.option("--start", "starts_at", help="`now`, or local as '2030-01-31 08:00'.", **time),
        click.option("--end", "ends_at", help="Likewise.", **time),
        click.option("--reason", required=required, help="Everyone sees it."),
        click.option("--assumed-minutes", type=int, help="Run time of jobs that declare none."),
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _send(client: Client, method: str, path: str, terms: Ad) -> None:
    given = {name: value for name, value in terms.items() if value is not None}
    window = client.call(method, f"{client.pool}/{path}", json=given)
    print_ads([window], WINDOW_COLUMNS, as_json=False)


@click.group()
def maintenance() -> None:
    """List, schedule, change and cancel maintenance windows."""


@maintenance.command("list")
@click.option("--past", is_flag=True, help="Include those that are over.")
@json_option
@with_client
def list_windows(client: Client, past: bool, as_json: bool) -> None:
    """List the windows."""
    windows = sorted(client.ads("maintenance", past=str(past)), key=lambda it: it["starts_at"])
    print_ads(windows, WINDOW_COLUMNS, as_json=as_json)


@maintenance.command()
@_terms(required=True)
@with_client
def schedule(client: Client, /, **terms: object) -> None:
    """Schedule a window."""
    _send(client, "POST", "maintenance", terms)


@maintenance.command()
@click.argument("number", metavar="ID", type=int)
@_terms(required=False)
@with_client
def change(client: Client, /, number: int, **terms: object) -> None:
    """Change what is given of a window."""
    _send(client, "PATCH", f"maintenance/{number}", terms)


@maintenance.command()
@click.argument("number", metavar="ID", type=int)
@with_client
def cancel(client: Client, number: int) -> None:
    """Cancel a window, or end one that is under way."""
    status = client.call("DELETE", f"{client.pool}/maintenance/{number}")["status"]
    click.echo(f"Window {number} is {status}.")
