"""`poolweb submit`."""

import getpass
import os
from pathlib import Path
from typing import BinaryIO

import click

from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.submit import MAX_FILE_BYTES, LocalWorkspace, read_submit
from matchmaking.formats.text import decode
from poolweb.cli.dry_run import print_dry_run


@click.command()
@click.argument("file", type=click.File("rb"))
@click.argument("settings", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("--dry-run", is_flag=True, required=True, help="Show the jobs and submit nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def submit(file: BinaryIO, settings: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Submit the jobs that an HTCondor submit file describes."""
    # `getenv = true` must not copy the user's credential into a job ad.
    environ = {name: value for name, value in os.environ.items() if name != "POOLWEB_TOKEN"}
    submission = read_submit(
        _read(file),
        LocalWorkspace(Path.cwd(), environ),
        name=file.name,
        overrides=_overrides(settings),
        owner=getpass.getuser(),
    )
    print_dry_run(submission, as_json=as_json)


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
