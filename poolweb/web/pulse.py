"""A web server says that it is up, so that its own downtime is not held against machines."""

import threading
import time
from contextlib import suppress
from datetime import timedelta

from django.db import Error, close_old_connections

from matchmaking.services.runs.server_pulse import BEAT, pulse_beat


def start_pulse() -> None:
    threading.Thread(target=_keep_beating, name="pulse", daemon=True).start()


def _keep_beating() -> None:
    known_offset = _clock_offset()
    while True:
        offset = _clock_offset()
        # Requests already log that the database is away.
        with suppress(Error):
            pulse_beat(clock_jump=timedelta(seconds=offset - known_offset))
            known_offset = offset
        close_old_connections()
        time.sleep(BEAT.total_seconds())


def _clock_offset() -> float:
    """It changes only when the wall clock is set."""
    return time.time() - time.monotonic()
