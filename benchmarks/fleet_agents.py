"""Agents and dashboards that speak real HTTP, but run and draw nothing."""

import asyncio
import random
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

from matchmaking.formats.protocol import (
    Hardware,
    HeldLease,
    JoinReply,
    JoinRequest,
    Orders,
    Readings,
    Report,
    Result,
    RunReport,
)
from poolweb.agent.run import START_NEWS_SECONDS

CORES = 8
PATIENCE_SECONDS = 60  # a real agent's
# As in static/live.js.
REFRESH_SECONDS, REST_PER_WORK = 3, 4


@dataclass
class Tally:
    seconds: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: Counter[str] = field(default_factory=Counter)
    lost_leases: int = 0
    settled: int = 0  # agents that have had their first job
    started: int = 0
    ended: int = 0


class Line:
    """One kept connection. httpx would take more CPU than the server that it measures."""

    def __init__(self, port: int, tally: Tally, headers: str) -> None:
        self._port, self._tally, self._headers = port, tally, headers
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, kind: str, path: str, body: str = "") -> bytes | None:
        """None after an error, which is counted."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                status, answer = await self._exchange(path, body.encode())
        except (OSError, EOFError) as error:
            self.close()
            fault = type(error).__name__
        else:
            if status in (HTTPStatus.OK, HTTPStatus.NO_CONTENT):
                self._tally.seconds[kind].append(time.monotonic() - began)
                return answer
            fault = f"HTTP {status}"
        self._tally.errors[f"{kind}: {fault}"] += 1
        await asyncio.sleep(1)
        return None

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None

    async def _exchange(self, path: str, body: bytes) -> tuple[int, bytes]:
        self._streams = self._streams or await asyncio.open_connection("127.0.0.1", self._port)
        reader, writer = self._streams
        head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{self._headers}"
        writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines if line)
        answer = await reader.readexactly(int(headers.get("content-length", 0)))
        is_chunked = "transfer-encoding" in headers
        while is_chunked:
            size = int(await reader.readuntil(b"\r\n"), 16)
            answer += (await reader.readexactly(size + 2))[:-2]
            is_chunked = size > 0
        return int(first.split()[1]), answer


def agent_line(port: int, tally: Tally, secret: str) -> Line:
    return Line(port, tally, f"Authorization: Bearer {secret}\r\nContent-Type: application/json")


class Agent:
    """It reports and polls when `poolweb.agent.reporter` would."""

    def __init__(self, port: int, tally: Tally, mean_job_seconds: float) -> None:
        self._port, self._tally, self._mean_job_seconds = port, tally, mean_job_seconds
        self._hardware = Hardware(
            cpus=CORES,
            memory_mb=4096 * CORES,
            disk_kb=random.randrange(2**28, 2**29),
            arch="X86_64",
            opsys="LINUX",
            opsys_name="Debian",
            opsys_major_version=12,
            kflops=random.randrange(10**6, 2 * 10**6),
        )
        self._runs: dict[str, tuple[float, float]] = {}  # each one's start and end, by token
        self._due, self._up_to_date = asyncio.Event(), asyncio.Event()
        self._in_flight = asyncio.Lock()
        self._lease_seconds = self._lease_end = 0.0
        self._has_had_a_job = False

    @property
    def has_lost_its_lease(self) -> bool:
        return 0 < self._lease_end < time.monotonic()

    async def live(self, name: str, join_token: str) -> None:
        door, request = agent_line(self._port, self._tally, join_token), JoinRequest(name=name)
        reply = await door.ask("join", "/api/agent/join", request.model_dump_json())
        door.close()
        if reply:
            credential = JoinReply.model_validate_json(reply).credential
            lines = [agent_line(self._port, self._tally, credential) for _ in range(2)]
            try:
                await asyncio.gather(self._keep_reporting(lines[0]), self._keep_polling(lines[1]))
            finally:
                for line in lines:
                    line.close()

    async def _keep_reporting(self, line: Line) -> None:
        while True:
            async with self._in_flight:
                self._due.clear()
                sent_at = time.monotonic()
                report = self._report(sent_at)
                reply = await line.ask("report", "/api/agent/report", report.model_dump_json())
                if reply is None:
                    continue
                pause = self._obey(report, Orders.model_validate_json(reply), sent_at)
                self._up_to_date.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), pause)

    async def _keep_polling(self, line: Line) -> None:
        while True:
            await self._up_to_date.wait()
            if await line.ask("poll", "/api/agent/wait") != b"":
                async with self._in_flight:
                    self._up_to_date.clear()
                    self._due.set()

    def _report(self, now: float) -> Report:
        runs = [
            RunReport(
                token=token,
                state="ended" if end <= now else "running",
                wall_seconds=now - start,
                cpu_seconds=0.9 * (now - start),
                load_avg=random.uniform(0.9, 1),
                memory_mb=500,
                disk_kb=1000,
                result=Result(kind="exited", exit_code=0) if end <= now else None,
            )
            for token, (start, end) in self._runs.items()
        ]
        left = max(self._lease_end - now, 0)
        return Report(
            hardware=self._hardware,
            readings=Readings(load_avg=len(runs) + random.random(), keyboard_idle=int(now)),
            runs=runs,
            lease=HeldLease(seconds=self._lease_seconds, seconds_left=left) if left else None,
        )

    def _obey(self, report: Report, orders: Orders, sent_at: float) -> float:
        """Returns the pause before the next report."""
        now, tally, known = time.monotonic(), self._tally, self._runs
        ended = {run.token for run in report.runs if run.result}
        taken_away = known.keys() - ended - {order.token for order in orders.runs}
        tally.lost_leases += bool(taken_away or self.has_lost_its_lease)
        self._lease_seconds, self._lease_end = orders.lease_seconds, sent_at + orders.lease_seconds
        self._runs = {
            order.token: known.get(order.token)
            or (now, now + random.expovariate(1 / self._mean_job_seconds))
            for order in orders.runs
        }
        tally.ended += len(ended)
        if new := self._runs.keys() - known.keys():
            tally.started += len(new)
            tally.settled += not self._has_had_a_job
            self._has_had_a_job = True
            return START_NEWS_SECONDS
        return min([orders.report_seconds, *(end - now for _, end in self._runs.values())])


async def watch_page(port: int, tally: Tally, cookie: str, address: str) -> None:
    line = Line(port, tally, f"Cookie: {cookie}\r\nHX-Request: true")
    await asyncio.sleep(random.uniform(0, REFRESH_SECONDS))
    try:
        while True:
            began = time.monotonic()
            await line.ask("refresh", address)
            await asyncio.sleep(max(REFRESH_SECONDS, REST_PER_WORK * (time.monotonic() - began)))
    finally:
        line.close()
