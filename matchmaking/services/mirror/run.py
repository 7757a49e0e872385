"""A mirror's process. It lives as long as the worker that started it, and the connection.

Each daemon is read in a thread of its own, so one that is frozen holds up no other.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from django.db import DatabaseError, connection
from django.utils import timezone
from filelock import FileLock, Timeout

from matchmaking.models import Connection, Daemon, Pool
from matchmaking.models.connections import tokens_folder
from matchmaking.services.background import child_start
from matchmaking.services.errors import NotFoundError
from matchmaking.services.mirror.chores import mirror_chores_run
from matchmaking.services.mirror.connection_check import connection_check
from matchmaking.services.mirror.follow_ups import FOLLOW_UPS, FollowUp
from matchmaking.services.mirror.readers import Reader

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.5
READINGS_AT_ONCE = 8  # of daemons that answer, and as many again of those that last failed
LONGEST_REST = timedelta(minutes=1)  # of a follow-up


def mirror_start(pool_id: int) -> None:
    child_start("run_mirror", _lock(pool_id), str(pool_id))


def mirror_run(pool_id: int) -> None:
    parent, mirror = os.getppid(), _Mirror(pool_id)
    with suppress(Timeout, KeyboardInterrupt, Connection.DoesNotExist), _lock(pool_id):
        try:
            while os.getppid() == parent:
                mirror.start_what_is_due()
                time.sleep(POLL_SECONDS)
        except DatabaseError as error:
            logger.warning("The mirror of pool %s waits for the database: %s", pool_id, error)


def _lock(pool_id: int) -> FileLock:
    tokens_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return FileLock(tokens_folder() / f"{pool_id}.lock", timeout=0)


@dataclass
class _Duty:
    """Work that recurs, and never runs twice at once."""

    work: Callable[[Pool], timedelta | None]  # returns how long to rest
    began_at: datetime | None = None
    ended_at: datetime | None = None
    is_running: bool = False
    _rested_at: float = 0.0

    @property
    def is_rested(self) -> bool:
        return not self.is_running and time.monotonic() >= self._rested_at

    def has_missed(self, moment: datetime) -> bool:
        return not self.is_running and (self.began_at is None or self.began_at < moment)

    def start(self, pool: Pool) -> None:
        self.began_at, self.is_running = timezone.now(), True
        threading.Thread(target=self._run, args=[pool], daemon=True).start()

    def _run(self, pool: Pool) -> None:
        rest: timedelta | None = LONGEST_REST
        try:
            # The pool may be disconnected, or a schedd forgotten, at any moment.
            with suppress(Pool.DoesNotExist, Daemon.DoesNotExist, NotFoundError):
                rest = self.work(pool)
        except Exception:
            logger.exception("Some work on the mirror of %s failed", pool)
        finally:
            connection.close()
            self._rested_at = time.monotonic() + (rest.total_seconds() if rest else 0)
            self.ended_at, self.is_running = timezone.now(), False


class _Mirror:
    def __init__(self, pool_id: int) -> None:
        self._pool_id = pool_id
        self._readings: dict[int, _Duty] = {}
        self._check = _Duty(connection_check)
        self._chores = _Duty(mirror_chores_run)
        self._follow_ups = [_Duty(partial(_follow, each)) for each in FOLLOW_UPS]

    def start_what_is_due(self) -> None:
        link = Connection.objects.select_related("pool").defer("findings").get(pool=self._pool_id)
        if link.is_being_checked and self._check.is_rested:
            self._check.start(link.pool)
        self._start_readings(link)
        if self._chores.is_rested:
            self._chores.start(link.pool)
        if ends := [each.ended_at for each in self._readings.values() if each.ended_at]:
            for duty in self._follow_ups:
                if duty.is_rested and duty.has_missed(max(ends)):
                    duty.start(link.pool)

    def _start_readings(self, link: Connection) -> None:
        daemons = list(link.pool.daemons.order_by("read_at"))
        self._readings = {
            each.pk: self._readings.get(each.pk) or _Duty(Reader(each).read) for each in daemons
        }
        for has_failed in (False, True):
            duties = [self._readings[it.pk] for it in daemons if bool(it.error) == has_failed]
            due = [it for it in duties if it.is_rested or it.has_missed(link.refresh_wanted_at)]
            due.sort(key=lambda it: it.began_at.timestamp() if it.began_at else 0)
            for duty in due[: max(0, READINGS_AT_ONCE - sum(it.is_running for it in duties))]:
                duty.start(link.pool)


def _follow(follow_up: FollowUp, pool: Pool) -> timedelta:
    """One that computes rests for three times as long, and so takes at most a quarter of a core."""
    began = time.thread_time()
    follow_up(pool=pool)
    return min(timedelta(seconds=3 * (time.thread_time() - began)), LONGEST_REST)
