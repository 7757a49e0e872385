"""`poolweb backup` and `poolweb restore`."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import click

from poolweb.cli.startup import (
    data_dir_option,
    django_ready,
    only_server,
    require_connection,
    require_database,
)
from poolweb.data_folder import data_folder


@click.command()
@click.argument("archive", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@data_dir_option
def backup(archive: Path) -> None:
    """Save the database and the data folder as ARCHIVE, a .tar.gz. Run it on the server.

    The pool may be running. With `-`, it writes to standard output.
    """
    if not data_folder().is_dir():
        raise click.ClickException(f"There is no data folder {data_folder()}. Give --data-dir.")
    with django_ready():
        from matchmaking.services.backups.saving import backup_write

        require_database()
        with _failures_named("The backup failed"), _new_private_file(archive) as target:
            saved = backup_write(target=target)
    click.echo(f"Saved {saved.rows:,} rows and {saved.files:,} files.", err=True)
    if saved.missing_files:
        raise click.ClickException(
            f"The data folder lacks {saved.missing_files:,} of the files that the database lists. "
            "All else is saved."
        )


@click.command()
@click.argument("archive", type=click.File("rb"))
@data_dir_option
def restore(archive: IO[bytes]) -> None:
    """Fill a new database and data folder from ARCHIVE, with the server stopped.

    The database may be of the other kind, which moves a pool from SQLite to PostgreSQL.
    """
    with django_ready(), only_server(), _failures_named("The restore failed"):
        from matchmaking.services.backups.restoring import backup_restore

        require_connection()
        restored = backup_restore(source=archive)
    click.echo(
        f"Restored {restored.rows:,} rows and their files, as of "
        f"{restored.taken_at:%Y-%m-%d %H:%M:%S} UTC.\n"
        f"Jobs running then: {restored.live_runs:,}. Each carries on if its machine still has it, "
        "and else runs again.\n"
        "Jobs started since then are stopped and run again. Jobs submitted since then are gone.\n"
        "No job starts until every machine has reported, or a lease has passed: "
        "see `poolweb leases`."
    )


@contextmanager
def _failures_named(sentence: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"{sentence}: {error}") from None


@contextmanager
def _new_private_file(path: Path) -> Iterator[IO[bytes]]:
    """It gets its name only once it is whole."""
    if path == Path("-"):
        if sys.stdout.isatty():
            raise click.ClickException("Send standard output to a file, or name one.")
        yield sys.stdout.buffer
        return
    if path.exists():
        raise click.ClickException(f"{path} exists. Choose another name.")
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f"{path.name}.", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
