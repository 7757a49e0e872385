"""Commands that run the server or its parts. Django is loaded only once one of them runs."""

import os
import socket
from pathlib import Path
from typing import TYPE_CHECKING

import click

from poolweb.agent.pulse import Pulse
from poolweb.cli.startup import (
    data_dir_option,
    django_ready,
    is_migrated,
    only_server,
    require_broker,
    require_connection,
    require_database,
)
from poolweb.data_folder import data_folder

if TYPE_CHECKING:
    from celery.utils.dispatch import Signal

PORT = click.IntRange(0, 65535)
DEFAULT_PORT = 8000


pulse_option = click.option(
    "--pulse-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Touch this file every few seconds while all is well, for a health check.",
)


def _beat_on(signal: "Signal", path: Path | None) -> None:
    if path:
        try:
            signal.connect(Pulse(path).beat, weak=False)
        except OSError as error:
            raise click.ClickException(f"--pulse-file: {error}") from None


def listening(host: str, port: int) -> socket.socket:
    from poolweb.web.server import listen

    try:
        return listen(host, port)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        message = f"Cannot listen on {host}:{port}: {reason}. Choose another --host or --port."
        raise click.ClickException(message) from None


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=PORT, default=DEFAULT_PORT, show_default=True)
@data_dir_option
@click.option("--slots", type=click.IntRange(1, 4096), help="Offer this many one-core slots.")
@click.option("--keep-jobs", is_flag=True, help="On exit, leave jobs running for the next start.")
@click.option("--demo", is_flag=True, help="Add a simulated pool of 200 machines.")
def up(*, host: str, port: int, slots: int | None, keep_jobs: bool, demo: bool) -> None:
    """Run a whole pool on this machine."""
    agent_options = [f"--slots={slots}"] if slots else []
    agent_options += [] if keep_jobs else ["--stop-jobs-on-exit"]

    def announce(link: str) -> None:
        click.echo(f"poolweb is up, with its data in {data_folder()}. Ctrl-C stops it.", err=True)
        if demo:
            click.echo("The simulated pool is “demo”, under “Pool” in the menu.", err=True)
        click.echo(f"Sign in: {link}")

    with django_ready("web"), only_server():
        from django.core.management import call_command

        from matchmaking.services.pools import pool_ensure_first
        from poolweb.all_in_one import PartFailedError, serve

        listener = listening(host, port)
        require_connection()
        if not is_migrated():
            call_command("migrate", verbosity=0)
        pool_ensure_first()  # A first start may have been cut short.
        require_database()
        try:
            serve(listener, agent_options, announce, demo=demo)
        except PartFailedError as error:
            raise click.ClickException(str(error)) from None


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=PORT, default=DEFAULT_PORT, show_default=True)
def web(host: str, port: int) -> None:
    """Serve the pages and the API."""
    with django_ready("web"):
        from poolweb.web.server import web_server

        require_broker()
        require_database()
        listener = listening(host, port)
        click.echo(f"Listening on {host}:{listener.getsockname()[1]}.", err=True)
        web_server().run([listener])


@click.command()
@click.option("--concurrency", type=click.IntRange(1, 64), default=2, show_default=True)
@pulse_option
def worker(concurrency: int, pulse_file: Path | None) -> None:
    """Run negotiation cycles."""
    with django_ready("worker"):
        from celery.signals import task_success

        from poolweb.celery import app

        require_broker()
        require_database()
        _beat_on(task_success, pulse_file)
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.start(["--quiet", "worker", f"--concurrency={concurrency}", *quiet])


@click.command()
@pulse_option
def beat(pulse_file: Path | None) -> None:
    """Send the ticks that make cycles periodic."""
    with django_ready():
        from celery.signals import after_task_publish

        from poolweb.celery import app

        require_broker()
        _beat_on(after_task_publish, pulse_file)
        app.start(["--quiet", "beat"])


@click.command()
def migrate() -> None:
    """Create or update the database.

    If POOLWEB_JOIN_TOKEN is set, agents can enrol with it for the next day.
    """
    with django_ready():
        from django.core.management import call_command

        from matchmaking.models import Pool
        from matchmaking.services.machines.enrolment import SHORTEST_JOIN_TOKEN, join_token_create

        secret = os.environ.get("POOLWEB_JOIN_TOKEN", "")
        if 0 < len(secret) < SHORTEST_JOIN_TOKEN:
            raise click.ClickException(
                f"POOLWEB_JOIN_TOKEN needs {SHORTEST_JOIN_TOKEN} characters or more."
            )
        require_connection()
        call_command("migrate")
        if secret:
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

        from matchmaking.services.accounts.users import admin_recover
        from poolweb.cli.client import local_connection

        require_database()
        _, secret = admin_recover(username=username)
        url = settings.PUBLIC_URL or local_connection().get(
            "url", f"http://127.0.0.1:{DEFAULT_PORT}"
        )
        click.echo(url + reverse("link", args=[secret]))
