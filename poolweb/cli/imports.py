"""`import`."""

import os
import sys
import time
from typing import IO, Any

import click

from matchmaking.formats.ads.dump import MAX_IMPORT_BYTES, TOO_LARGE
from matchmaking.formats.wording import counted
from poolweb.cli.client import Client, RefusedError
from poolweb.cli.terminal import printable

POLL_SECONDS = 0.2


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=click.File("rb"))
@click.option(
    "--name", default="", metavar="POOL", help="The new pool's name.  [default: snapshot]"
)
def import_dumps(files: tuple[IO[bytes], ...], name: str) -> None:
    """Make a read-only pool from HTCondor's dumps, and print its name.

    The files are the output of condor_status, condor_q, condor_history and condor_userprio.
    """
    if sum(os.fstat(file.fileno()).st_size for file in files) > MAX_IMPORT_BYTES:
        raise click.ClickException(TOO_LARGE)
    client = Client("")
    # A pipe has no length to send ahead of its content.
    parts = [("files", (file.name, file if file.seekable() else file.read())) for file in files]
    started = client.call("POST", "imports", data={"name": name}, files=parts)
    outcome = _follow(client, started)
    if outcome["state"] == "failed":
        place = {"line": outcome["error_line"]} if outcome["error_line"] else {}
        raise RefusedError({"error": outcome["error"], **place})
    for warning in outcome["warnings"]:
        click.echo(printable(warning), err=True)
    totals = ", ".join(counted(count, noun) for noun, count in outcome["totals"].items())
    click.echo(f"Imported {totals}. Try `poolweb status --pool {outcome['name']}`.", err=True)
    click.echo(outcome["name"])


def _follow(client: Client, progress: dict[str, Any]) -> dict[str, Any]:
    with click.progressbar(length=100, label="Importing", file=sys.stderr) as bar:
        shown = 0
        while progress["state"] in ("waiting", "running"):
            time.sleep(POLL_SECONDS)
            progress = client.call("GET", f"imports/{progress['id']}")
            bar.update(progress["percent"] - shown)
            shown = progress["percent"]
    return progress
