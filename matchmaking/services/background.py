"""Handing work to a Celery worker, or to a child process."""

import logging
import subprocess
import sys
import threading

from celery import current_app
from django.db import transaction
from filelock import FileLock, Timeout
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)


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
