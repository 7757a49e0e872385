"""Django on a database that lasts only as long as a benchmark."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import django
from django.core.management import call_command

from tests.support.backends import Postgres, Redis


@contextmanager
def throwaway_database(*, sqlite: bool, broker: bool = False) -> Iterator[Path]:
    """Gives a temporary folder. Models can be imported only inside the block."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        os.environ.update(
            POOLWEB_DATA_DIR=str(folder / "data"),
            DJANGO_SETTINGS_MODULE="poolweb.settings",
            DATABASE_URL="",
            REDIS_URL="",
        )
        if not sqlite and Postgres.programs():
            server = Postgres()
            server.start()
            stack.callback(server.stop)
            os.environ["DATABASE_URL"] = server.new_database()
        if broker:
            redis = Redis()
            stack.callback(redis.stop)
            redis.start()
            os.environ["REDIS_URL"] = redis.url
        django.setup()
        call_command("migrate", verbosity=0)
        yield folder
