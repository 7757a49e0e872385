"""A real `poolweb web` on loopback, and people who fetch its pages."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Self

import httpx
import psutil
from django.conf import settings
from django.db import connection
from django.test import Client

from benchmarks.processes import running
from tests.support.backends import Redis, free_port, is_listening
from tests.support.waiting import wait_for

AS_PAGE: dict[str, str] = {}
AS_FRAGMENT = {"HX-Request": "true"}
AS_REFRESH = AS_FRAGMENT | {"HX-Trigger": "live"}  # Only these may share a reading.
REFRESH_SECONDS = 3
# An address that is always so slow is left early. Its times are repeated, to weigh as much.
FEWEST_FETCHES, HOPELESS_MS = 4, 300
OWN_BACKENDS = """SELECT pid FROM pg_stat_activity
WHERE backend_type = 'client backend' AND application_name != 'web'"""


@dataclass(frozen=True)
class Server:
    process: psutil.Process
    url: str

    def cpu_seconds(self) -> float:
        """With those of PostgreSQL's processes, living and ended, but for the benchmark's own."""
        with connection.cursor() as cursor:
            cursor.execute(OWN_BACKENDS)
            own = [psutil.Process(pid) for (pid,) in cursor.fetchall()]
        database, seconds = psutil.Process(own[0].ppid()), 0.0
        for each in {self.process, database, *database.children()}.difference(own):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(each.cpu_times()[:4])
        return seconds


@contextmanager
def web_server() -> Iterator[Server]:
    with ExitStack() as stack:
        redis, port = Redis(), free_port()
        stack.callback(redis.stop)
        redis.start()
        environment = os.environ | {"REDIS_URL": redis.url, "PGAPPNAME": "web"}
        process = stack.enter_context(running("web", f"--port={port}", env=environment))
        wait_for(lambda: is_listening(port), "the web server to start")
        yield Server(process, f"http://127.0.0.1:{port}")


class Visitor:
    def __init__(self, server: Server, username: str) -> None:
        from matchmaking.models import User

        self.server, self.user, browser = server, User.objects.get(username=username), Client()
        browser.force_login(self.user)
        cookies = {
            settings.SESSION_COOKIE_NAME: browser.cookies[settings.SESSION_COOKIE_NAME].value
        }
        self._client = httpx.Client(
            base_url=server.url, cookies=cookies, timeout=120, trust_env=False
        )

    def fetch(self, address: str, headers: dict[str, str]) -> httpx.Response:
        return self._client.get(address, headers=headers)


@dataclass(frozen=True)
class Row:
    address: str
    times: list[float]  # milliseconds; infinite for an error page, however quickly it came
    cpu: float  # milliseconds for each fetch

    @classmethod
    def fetched(cls, address: str, visitors: Sequence[Visitor], count: int) -> Self:
        """In turn by all who may, as a page and, if it refreshes itself, as a fragment."""
        return cls._timed(address, visitors[0].server, _turns(address, visitors), count)

    @classmethod
    def refreshed(cls, address: str, visitors: Sequence[Visitor], count: int) -> Self:
        """As by `count` open pages, each at its own moment."""

        def turns() -> Iterator[httpx.Response]:
            for visitor in cycle(visitors):
                due = time.monotonic() + REFRESH_SECONDS / count
                yield visitor.fetch(address, AS_REFRESH)
                time.sleep(max(0, due - time.monotonic()))

        return cls._timed(address, visitors[0].server, turns(), count)

    @classmethod
    def _timed(
        cls, address: str, server: Server, turns: Iterator[httpx.Response], count: int
    ) -> Self:
        before, times = server.cpu_seconds(), []
        for each in islice(turns, count):
            times.append(1000 * each.elapsed.total_seconds() if each.is_success else math.inf)
            if len(times) >= FEWEST_FETCHES and min(times) > HOPELESS_MS:
                break
        cpu = 1000 * (server.cpu_seconds() - before) / len(times)
        return cls(address, list(islice(cycle(times), count)), cpu)


def _turns(address: str, visitors: Sequence[Visitor]) -> Iterator[httpx.Response]:
    """The first fetches count too, though they find nothing warm."""
    ways = []
    for visitor in visitors:
        response = visitor.fetch(address, AS_PAGE)
        if visitor.user.is_admin or response.status_code != httpx.codes.FORBIDDEN:
            yield response
            ways += [(visitor, AS_FRAGMENT)] if 'id="live"' in response.text else []
            ways.append((visitor, AS_PAGE))
    for visitor, headers in cycle(ways):
        yield visitor.fetch(address, headers)


def percentile(values: Sequence[float], share: int) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(len(values) * share / 100) - 1] if values else 0.0
