"""`poolweb submit`."""

import getpass
import json
import os
from functools import partial
from pathlib import Path
from typing import BinaryIO

import click

from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.submit import MAX_FILE_BYTES, LocalWorkspace, read_submit
from matchmaking.formats.text import decode, storable
from poolweb.cli.client import json_option, pool_option
from poolweb.cli.delivery import send
from poolweb.cli.progress import Progress
from poolweb.cli.terminal import printable
from poolweb.cli.transfers import TransferClient
from poolweb.cli.waiting import wait_for_end


@click.command()
@click.argument("file", type=click.File("rb"))
@click.argument("settings", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("--dry-run", is_flag=True, help="Show the jobs and submit nothing.")
@click.option(
    "--wait", is_flag=True, help="Return when the jobs have ended and their output is back."
)
@json_option
@pool_option
def submit(
    file: BinaryIO, settings: tuple[str, ...], dry_run: bool, wait: bool, as_json: bool, pool: str
) -> None:
    """Submit the jobs that an HTCondor submit file describes."""
    workspace = LocalWorkspace(Path.cwd(), _environment())
    text, overrides = _read(file), _overrides(settings)
    read = partial(
        read_submit, text, workspace, name=file.name, overrides=overrides, owner=getpass.getuser()
    )
    submission = read(abridged=not dry_run)
    if dry_run:
        from poolweb.cli.dry_run import print_dry_run  # It loads all of lint.

        print_dry_run(submission, as_json=as_json)
        return
    if submission.refusals:
        raise FormatError(submission.refusals[0].place, submission.refusals[0].message)

    request = {"text": text, "name": file.name, "overrides": overrides}
    with Progress() as progress:
        receipt = send(TransferClient(pool, progress), request, workspace, submission)
    for warning in receipt["warnings"]:
        click.echo(printable(warning), err=True)
    cluster_id, jobs = receipt["cluster_id"], receipt["jobs"]
    click.echo(
        json.dumps(receipt) if as_json else f"{jobs} job(s) submitted to cluster {cluster_id}."
    )
    at = f"@{schedd}" if (schedd := receipt.get("schedd")) else ""
    if wait:
        # The paths come from the submit file, never from the server.
        wait_for_end(pool, cluster_id, at, lambda: read(cluster_id=cluster_id).jobs)
    else:
        where = f"--pool {pool} " if at else ""
        click.echo(
            f"When they have ended, `poolweb fetch {where}{cluster_id}` brings the output.",
            err=True,
        )


def _environment() -> dict[str, str]:
    """For `getenv`: never the user's credential, and no variable that is not text."""
    texts = {
        name: text for name, text in os.environ.items() if storable(name + text) == name + text
    }
    return {name: text for name, text in texts.items() if name != "POOLWEB_TOKEN"}


def _read(file: BinaryIO) -> str:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise FormatError(Place(file.name), f"a submit file may hold {MAX_FILE_BYTES // 2**20} MiB")
    return decode(data, file.name)


def _overrides(settings: tuple[str, ...]) -> dict[str, str]:
    overrides = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise click.BadParameter(f"{setting!r} is not of the form NAME=VALUE.")
        overrides[name.strip()] = value.strip()
    return overrides
