"""What a command on the server does first: set Django up, and check what it depends on."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from filelock import FileLock, Timeout

from poolweb.data_folder import data_folder, stored_secret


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
    help="The data folder.  [default: POOLWEB_DATA_DIR, else ~/.local/share/poolweb]",
)
