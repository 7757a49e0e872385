"""Commands that run the server or its parts. Django is loaded only once one of them runs."""

import gc
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click
from filelock import FileLock, Timeout

from poolweb.agent.pulse import Pulse
from poolweb.data_folder import data_folder, stored_secret

if TYPE_CHECKING:
    from celery.utils.dispatch import Signal

PORT = click.IntRange(0, 65535)
DEFAULT_PORT = 8000


@contextmanager
def django_ready(role: str = "") -> Iterator[None]:
    """Set Django up, and turn what an operator can mend into a message."""
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.db import OperationalError, connections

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
        raise click.ClickException(_database_problem(error)) from None
    finally:
        connections.close_all()
        gc.freeze()  # Else Python searches all of Django for garbage before it exits.


def _database_problem(error: Exception) -> str:
    where = "in DATABASE_URL" if os.environ.get("DATABASE_URL") else f"in {data_folder()}"
    reason = str(error).strip().partition("\n")[0]
    return f"The database {where} cannot be used: {reason}"


def require_broker() -> None:
    """A Redis that is down is waited for. One that refuses us would do so for ever."""
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    if not (url := os.environ.get("REDIS_URL")):
        raise click.ClickException("Separate processes need REDIS_URL. Or run `poolweb up`.")
    brief = {"socket_timeout": 1, "socket_connect_timeout": 1, "retry": Retry(NoBackoff(), 0)}
    try:
        with redis.Redis.from_url(url.partition("?")[0], **brief) as client:
            client.ping()
    except redis.AuthenticationError:
        raise click.ClickException("Redis refuses the user or password in REDIS_URL.") from None
    except redis.ResponseError as error:
        raise click.ClickException(f"Redis refuses REDIS_URL: {error}") from None
    except redis.RedisError as error:
        click.echo(f"REDIS_URL does not answer yet: {error}", err=True)


def require_connection() -> None:
    """Asks past the web server's pool of connections, which would only say that it timed out."""
    from django.db import connection

    if connection.vendor == "postgresql":
        import psycopg

        try:
            psycopg.connect(**connection.get_connection_params()).close()
        except psycopg.Error as error:
            raise click.ClickException(_database_problem(error)) from None


def is_migrated() -> bool:
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    return not executor.migration_plan(executor.loader.graph.leaf_nodes())


def require_database() -> None:
    """It must be up to date, and belong with the data folder."""
    from django.db import connection

    from matchmaking.services.installation import MARK_FILE, data_folder_claim

    require_connection()
    if not is_migrated():
        raise click.ClickException("The database is not up to date. Run `poolweb migrate` first.")
    data_folder_claim(mark=stored_secret(data_folder(), MARK_FILE))
    connection.close()


@contextmanager
def only_server() -> Iterator[None]:
    lock = FileLock(data_folder() / "up.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise click.ClickException(f"Another `poolweb up` uses {data_folder()}.") from None
    try:
        yield
    finally:
        lock.release()


def _use_data_dir(_context: click.Context, _option: click.Parameter, path: Path | None) -> None:
    if path:
        os.environ["POOLWEB_DATA_DIR"] = str(path.absolute())


data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_use_data_dir,
    expose_value=False,
    help="The data folder.  [default: POOLWEB_DATA_DIR]",
)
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
        from poolweb.web_server import web_server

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
        from matchmaking.services.machines import SHORTEST_JOIN_TOKEN, join_token_create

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

        from matchmaking.services.accounts import admin_recover
        from poolweb.cli.client import local_connection

        require_database()
        _, secret = admin_recover(username=username)
        url = settings.PUBLIC_URL or local_connection().get(
            "url", f"http://127.0.0.1:{DEFAULT_PORT}"
        )
        click.echo(url + reverse("link", args=[secret]))
