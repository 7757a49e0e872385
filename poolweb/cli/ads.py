"""`ads`, which needs no server."""

import json
import shutil
import sys
import tempfile
from typing import IO

import click

from matchmaking.formats.ads.dump import read_dump
from poolweb.cli.terminal import printable

SPOOL_CHARACTERS = 32 * 1024**2


@click.command()
@click.argument("file", type=click.File("rb"))
def ads(file: IO[bytes]) -> None:
    """Print a dump in any of HTCondor's forms as JSON. A FILE of - is standard input."""
    found = read_dump(file, file.name, lambda notice: click.echo(printable(str(notice)), err=True))
    # A file that is refused halfway prints nothing.
    with tempfile.SpooledTemporaryFile(SPOOL_CHARACTERS, "w+") as spool:
        spool.write("[")
        for count, (_, ad) in enumerate(found):
            # Unlike `indent`, separators keep to the encoder that is written in C.
            members = json.dumps(ad.to_json(own=True), separators=(",\n  ", ": "))[1:-1]
            spool.write(f"{',' if count else ''}\n{{\n  {members}\n}}")
        spool.write("\n]\n")
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout)
