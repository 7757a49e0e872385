"""Handing work to a Celery worker, or to a child process."""

import logging
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from celery import current_app
from django.db import transaction
from filelock import FileLock, Timeout
from kombu.exceptions import OperationalError

from matchmaking.services.errors import ServiceError

logger = logging.getLogger(__name__)

INTERRUPTED = "It was stopped before its end: the server was shut down, or ran out of memory."
FAULT = "It failed on a fault in the server, whose log has the details."


def task_send_on_commit(task: str, *args: int) -> None:
    """The database says what is to be done, so the next tick makes up for a lost message."""

    def send() -> None:
        try:
            current_app.send_task(f"matchmaking.tasks.{task}", args=args)
        except OperationalError as error:
            logger.warning("Cannot reach the broker; the next tick will start %s: %s", task, error)

    transaction.on_commit(send)


def child_start(command: str, lock: FileLock, *arguments: str) -> None:
    """Run a management command, unless one holds its lock already.

    A child takes neither a worker nor the interpreter from negotiation.
    """
    try:
        with lock:
            pass
    except Timeout:
        return
    words = [sys.executable, "-P", "-m", "django", command, *arguments]
    child = subprocess.Popen(words, stdin=subprocess.DEVNULL)
    threading.Thread(target=child.wait, name=command, daemon=True).start()


@contextmanager
def failure_told(work: object, tell: Callable[[str], None]) -> Iterator[None]:
    """In a child: whoever asked for the work hears why it failed, and the next work goes on."""
    try:
        yield
    except ServiceError as error:
        tell(str(error))
    except KeyboardInterrupt:
        tell(INTERRUPTED)
        raise
    except Exception:
        logger.exception("The %s failed", work)
        tell(FAULT)
