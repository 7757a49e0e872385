"""The private folders in which files wait on their way to and from a schedd."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from django.conf import settings

ABANDONED_SECONDS = 86400


def spool_folder() -> Path:
    return Path(settings.DATA_DIR, "spool")


@contextmanager
def private_folder() -> Iterator[Path]:
    spool_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(dir=spool_folder()) as name:
        yield Path(name).resolve()


def folders_sweep() -> None:
    """Those of processes that were killed."""
    for path in spool_folder().glob("*"):
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                shutil.rmtree(path, ignore_errors=True)
