"""The agent's life: set up, work until told to stop, leave."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import psutil

from poolweb.agent.benchmark import measure_kflops
from poolweb.agent.cache import Cache
from poolweb.agent.chunks import Lanes
from poolweb.agent.errors import AgentError
from poolweb.agent.joining import JOIN_TOKEN_VARIABLE
from poolweb.agent.machine import measure_hardware
from poolweb.agent.pulse import Pulse
from poolweb.agent.reporter import Reporter
from poolweb.agent.restart import listen_for_restart
from poolweb.agent.runs import Runs
from poolweb.agent.scratch import ensure_scratch_parent
from poolweb.agent.server import RefusedError, Server
from poolweb.agent.site import Site
from poolweb.agent.state import StateFolder
from poolweb.agent.strays import is_alive
from poolweb.agent.system.supervision import Supervisors, on_stop_signal

log = logging.getLogger(__name__)

PARENT_CHECK_SECONDS = 0.5
# Read now: an upgrade may replace the files while this code still runs.
VERSION = version("poolweb")


@dataclass(frozen=True)
class Options:
    url: str
    name: str
    slots: int | None
    state_dir: Path
    scratch_dir: Path
    cache_bytes: int
    first_uid: int
    console_devices: Sequence[Path]
    stop_jobs_on_exit: bool
    parent_pid: int | None


class Agent:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._server = Server(options.url)
        if options.scratch_dir.resolve().is_relative_to(options.state_dir.resolve()):
            raise AgentError("--scratch-dir must lie outside the state folder, which is private.")
        self._state = StateFolder(options.state_dir)
        self._server.on_report_answered = Pulse(options.state_dir / "pulse").beat
        self._scratch_parent = ensure_scratch_parent(options.scratch_dir)
        self._stop = asyncio.Event()
        self._reporter: Reporter | None = None
        self.wants_restart = False

    async def run(self) -> None:
        """Returns with tasks still waiting; what they have not done, the next agent will."""
        on_stop_signal(partial(self._end, restart=False))
        listen_for_restart(partial(self._end, restart=True), self._options.state_dir / "pid")
        working = asyncio.create_task(self._work())
        stopping = asyncio.create_task(self._wait_for_stop())
        await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
        elif self._reporter:
            # A parent that crashed will be started again, and its next agent adopts the jobs.
            stop_jobs = self._options.stop_jobs_on_exit and self._stop.is_set()
            await self._reporter.leave(stop_jobs=stop_jobs and not self.wants_restart)

    def _end(self, *, restart: bool) -> None:
        """A stop outranks a restart, whichever comes first."""
        self.wants_restart = restart and (self.wants_restart or not self._stop.is_set())
        self._stop.set()

    async def _work(self) -> None:
        options, state = self._options, self._state
        self._server.authorize(await state.credential(self._server, options.name))
        supervisors = Supervisors(state.runs, state.supervisor_log)
        hardware = await asyncio.to_thread(measure_hardware, self._scratch_parent, options.slots)
        hardware.kflops = await asyncio.to_thread(measure_kflops)
        hardware.agent_version = VERSION
        log.info(
            "Offering %d cores and %d MB to %s.",
            hardware.cpus,
            hardware.memory_mb,
            self._server.url,
        )
        due = asyncio.Event()
        disk = Lanes()
        site = Site(
            server=self._server,
            supervisors=supervisors,
            runs_folder=state.runs,
            scratch_parent=self._scratch_parent,
            first_uid=options.first_uid,
            on_change=due.set,
            cache=Cache(state.cache, options.cache_bytes, disk),
            disk=disk,
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                runs = Runs(site, tasks)
                runs.adopt()
                tasks.create_task(runs.keep_measuring())
                self._reporter = Reporter(
                    self._server, runs, due, hardware, options.console_devices
                )
                self._reporter.start(tasks)
        except ExceptionGroup as errors:
            if not isinstance(error := errors.exceptions[0], RefusedError):
                raise error from None
            raise AgentError(
                f"{self._server.url} refused this machine's credential ({error}). To join again, "
                f"remove {state.credential_file} and set {JOIN_TOKEN_VARIABLE}."
            ) from None

    async def _wait_for_stop(self) -> None:
        if self._options.parent_pid is None:
            await self._stop.wait()
            return
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self._options.parent_pid)
            while is_alive(parent) and not self._stop.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stop.wait(), PARENT_CHECK_SECONDS)
