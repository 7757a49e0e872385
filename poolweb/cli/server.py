"""Commands that run the server or its parts. Django is loaded only once one of them runs."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from filelock import FileLock, Timeout

from poolweb.data_folder import data_folder

PORT = click.IntRange(0, 65535)
DEFAULT_PORT = 8000


@contextmanager
def django_ready(role: str = "") -> Iterator[None]:
    """Set Django up, and turn what an operator can mend into a message."""
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.db import OperationalError

    os.environ["DJANGO_SETTINGS_MODULE"] = "poolweb.settings"
    os.environ["POOLWEB_ROLE"] = role
    try:
        django.setup()
    except (ImproperlyConfigured, OSError) as error:
        raise click.ClickException(str(error)) from None

    from matchmaking.services.errors import ServiceError

    try:
        yield
    except ServiceError as error:
        raise click.ClickException(str(error)) from None
    except OperationalError as error:
        raise click.ClickException(f"The database cannot be used: {error}") from None


def require_broker() -> None:
    if not os.environ.get("REDIS_URL"):
        raise click.ClickException("Separate processes need REDIS_URL. Or run `poolweb up`.")


def require_migrated() -> None:
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise click.ClickException("The database is not up to date. Run `poolweb migrate` first.")
    connection.close()


def listening(host: str, port: int) -> socket.socket:
    from poolweb.web_server import listen

    try:
        return listen(host, port)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        message = f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        raise click.ClickException(message) from None


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=PORT, default=DEFAULT_PORT, show_default=True)
@click.option(
    "--data-dir", type=click.Path(file_okay=False, path_type=Path), help="Where to store."
)
@click.option("--slots", type=click.IntRange(1, 4096), help="Offer this many one-core slots.")
@click.option("--keep-jobs", is_flag=True, help="On exit, leave jobs running for the next start.")
@click.option("--demo", is_flag=True, help="Add a simulated pool of 200 machines.")
def up(
    *, host: str, port: int, data_dir: Path | None, slots: int | None, keep_jobs: bool, demo: bool
) -> None:
    """Run a whole pool on this machine."""
    if data_dir:
        os.environ["POOLWEB_DATA_DIR"] = str(data_dir.absolute())
    agent_options = [f"--slots={slots}"] if slots else []
    agent_options += [] if keep_jobs else ["--stop-jobs-on-exit"]

    def announce(link: str) -> None:
        click.echo(f"poolweb is up, with its data in {data_folder()}. Ctrl-C stops it.", err=True)
        if demo:
            click.echo("The simulated pool is “demo”, under “Pool” in the menu.", err=True)
        click.echo(f"Sign in: {link}")

    with django_ready("web"):
        from poolweb.all_in_one import PartFailedError, serve

        try:
            with FileLock(data_folder() / "up.lock", timeout=0):
                serve(listening(host, port), agent_options, announce, demo=demo)
        except Timeout:
            raise click.ClickException(f"Another `poolweb up` uses {data_folder()}.") from None
        except PartFailedError as error:
            raise click.ClickException(str(error)) from None


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=PORT, default=DEFAULT_PORT, show_default=True)
def web(host: str, port: int) -> None:
    """Serve the pages and the API."""
    require_broker()
    with django_ready("web"):
        from poolweb.web_server import web_server

        require_migrated()
        listener = listening(host, port)
        click.echo(f"Listening on {host}:{listener.getsockname()[1]}.", err=True)
        web_server().run([listener])


@click.command()
@click.option("--concurrency", type=click.IntRange(1, 64), default=2, show_default=True)
def worker(concurrency: int) -> None:
    """Run negotiation cycles."""
    require_broker()
    with django_ready():
        from poolweb.celery import app

        require_migrated()
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.start(["--quiet", "worker", f"--concurrency={concurrency}", *quiet])


@click.command()
def beat() -> None:
    """Send the ticks that make cycles periodic."""
    require_broker()
    with django_ready():
        from poolweb.celery import app

        app.start(["--quiet", "beat"])


@click.command()
def migrate() -> None:
    """Create or update the database.

    If POOLWEB_JOIN_TOKEN is set, agents can enrol with it for the next day.
    """
    with django_ready():
        from django.core.management import call_command

        from matchmaking.models import Pool
        from matchmaking.services.machines import join_token_create

        call_command("migrate")
        if secret := os.environ.get("POOLWEB_JOIN_TOKEN"):
            pool = Pool.objects.filter(kind=Pool.Kind.NATIVE).earliest("pk")
            join_token_create(actor=None, pool=pool, secret=secret)


@click.command("recover-admin")
@click.argument("username", default="admin")
@click.option("--data-dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
def recover_admin(username: str, data_dir: Path | None) -> None:
    """Make USERNAME an admin, and print a link to set the password. Run it on the server."""
    if data_dir:
        os.environ["POOLWEB_DATA_DIR"] = str(data_dir.absolute())
    with django_ready():
        from django.conf import settings
        from django.urls import reverse

        from matchmaking.services.accounts import admin_recover
        from poolweb.cli.client import local_connection

        require_migrated()
        _, secret = admin_recover(username=username)
        url = settings.PUBLIC_URL or local_connection().get(
            "url", f"http://127.0.0.1:{DEFAULT_PORT}"
        )
        click.echo(url + reverse("link", args=[secret]))
