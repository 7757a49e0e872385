"""Reports to the server whenever there is reason to, and passes its orders on."""

import asyncio
import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from matchmaking.formats.protocol import Hardware, HeldLease, Orders, Readings, Report
from poolweb.agent import system
from poolweb.agent.disks import disk_fault
from poolweb.agent.machine import free_kb, take_readings
from poolweb.agent.runs import Runs
from poolweb.agent.server import (
    LONGEST_PAUSE_SECONDS,
    RefusedError,
    Server,
    UnreachableError,
    backoff,
)

log = logging.getLogger(__name__)

# A poll that comes back empty sooner than this is not repeated at once.
SHORTEST_POLL_SECONDS = 1.0
# Jobs that started together and end at once share a report, and so a cycle.
GATHER_SECONDS = 0.1
# The steps of leaving. The last two together keep a plain exit under two seconds.
VACATE_SECONDS = 2.0
DELIVERY_SECONDS = 2.0
REPORT_IN_FLIGHT_SECONDS = 0.4
LAST_REPORT_SECONDS = 1.1


class Reporter:
    def __init__(
        self,
        server: Server,
        runs: Runs,
        due: asyncio.Event,
        hardware: Hardware,
        console_devices: Sequence[Path],
    ) -> None:
        self._server = server
        self._runs = runs
        self._due = due
        self._hardware = hardware
        self._console_devices = console_devices
        self._in_flight = asyncio.Lock()
        self._up_to_date = asyncio.Event()
        self._lease_seconds = self._lease_end = 0.0
        self._began_without_room = bool(disk_fault(runs.scratch_parent))
        self._loops: list[asyncio.Task[None]] = []

    def start(self, tasks: asyncio.TaskGroup) -> None:
        self._loops = [
            tasks.create_task(self._keep_reporting()),
            tasks.create_task(self._keep_polling()),
        ]

    async def _keep_reporting(self) -> None:
        while True:
            # An outage just short of the lease must not be outlasted by our own pause.
            pause = min(self._lease_seconds / 20 or LONGEST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
            orders = await self._server.keep_trying(self._report, pause)
            await _wait_for_all([self._due], orders.report_seconds)
            runs = self._runs.listed.values()
            if any(run.result for run in runs):
                await _wait_for_all([r.delivered for r in runs if r.is_young()], GATHER_SECONDS)

    async def _keep_polling(self) -> None:
        pauses = backoff()
        while True:
            # Until it has had a report, the server would only ask for one again.
            await self._up_to_date.wait()
            asked_at = system.clock()
            try:
                wants_report = await self._server.wants_report()
                pauses = backoff()
            except (UnreachableError, RefusedError):
                # A report finds out what is wrong, and fetches any order that we missed.
                await asyncio.sleep(next(pauses))
                wants_report = True
            if wants_report:
                async with self._in_flight:
                    self._up_to_date.clear()
                    self._due.set()
            else:
                await asyncio.sleep(asked_at + SHORTEST_POLL_SECONDS - system.clock())

    async def leave(self, *, stop_jobs: bool) -> None:
        # A report on its way should arrive first, or it could undo the last one.
        with suppress(TimeoutError):
            async with asyncio.timeout(REPORT_IN_FLIGHT_SECONDS), self._in_flight:
                pass
        for loop in self._loops:
            loop.cancel()
        if stop_jobs:
            await self._stop_jobs()
        try:
            async with asyncio.timeout(LAST_REPORT_SECONDS):
                await self._report_leaving(stop_jobs=stop_jobs)
        except (TimeoutError, UnreachableError, RefusedError):
            if self._runs.listed:
                log.warning("The server did not answer; results are kept for the next start.")

    async def _stop_jobs(self) -> None:
        runs = list(self._runs.listed.values())
        for run in runs:
            run.order("vacate")
        await _wait_for_all((run.ended for run in runs), VACATE_SECONDS)
        for run in runs:
            run.order("kill")
        await _wait_for_all((run.delivered for run in runs), DELIVERY_SECONDS)

    async def _report_leaving(self, *, stop_jobs: bool) -> None:
        """Goes on while the answers bring new runs, which are handed straight back."""
        reported: set[str] | None = None
        while reported is None or not reported.issuperset(self._runs.listed):
            unstarted = [run for run in self._runs.listed.values() if not run.is_supervised()]
            for run in unstarted:
                if stop_jobs:
                    run.order("kill")
                run.call_off_start()
            await _wait_for_all((run.delivered for run in unstarted), REPORT_IN_FLIGHT_SECONDS)
            reported = set(self._runs.listed)
            await self._report(leaving=True)
        await self._runs.wait_for_clean_up()

    async def _report(self, *, leaving: bool = False) -> Orders:
        async with self._in_flight:
            self._due.clear()
            report = Report(
                readings=self._take_readings(),
                hardware=self._hardware,
                runs=self._runs.reports(),
                leaving=leaving,
                lease=self._held_lease(),
            )
            sent_at = system.clock()
            orders = await self._server.report(report)
            self._runs.obey(orders, sent_at)
            self._runs.settle(report.runs)
            if orders.lease_seconds != self._lease_seconds and self._runs.listed:
                self._due.set()  # An admin may be waiting for us to confirm it.
            self._lease_seconds = orders.lease_seconds
            self._lease_end = sent_at + orders.lease_seconds
            self._up_to_date.set()
            return orders

    def _held_lease(self) -> HeldLease | None:
        if not self._lease_seconds:
            return None
        left = max(self._lease_end - system.clock(), 0)
        return HeldLease(seconds=self._lease_seconds, seconds_left=left)

    def _take_readings(self) -> Readings:
        scratch = self._runs.scratch_parent
        readings = take_readings(self._console_devices, [scratch, self._runs.folder])
        if self._began_without_room and not readings.disk_fault:
            # Else the machine would offer no disk until its agent was restarted.
            with suppress(OSError):
                self._hardware.disk_kb, self._began_without_room = free_kb(scratch), False
        return readings


async def _wait_for_all(events: Iterable[asyncio.Event], seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            for event in events:
                await event.wait()
