"""One run as the agent sees it, from its order to the removal of its folders."""

import asyncio
import hashlib
import logging
import math
import secrets
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Self

from matchmaking.formats.protocol import Launch, Result, RunReport, Want
from poolweb.agent import system
from poolweb.agent.delivery import Delivery
from poolweb.agent.errors import AgentError, StartError
from poolweb.agent.run_folder import NAME_LENGTH, Identity, Outcome, RunFolder, Status
from poolweb.agent.scratch import remove_tree
from poolweb.agent.site import Site
from poolweb.agent.staging import stage
from poolweb.agent.strays import kill_strays
from poolweb.agent.streams import Streams
from poolweb.agent.system.supervision import news_of, send_order
from poolweb.agent.usage import Usage

log = logging.getLogger(__name__)

# Reports can follow each other closely; supervisors need not wake for each.
LEASE_RENEWAL_SECONDS = 0.1
# A job that ends sooner has its start told in the same report as its end.
START_NEWS_SECONDS = 0.25


class Run:
    def __init__(self, site: Site, folder: RunFolder, identity: Identity) -> None:
        self.token = identity.token
        self.status = Status()
        self.usage = Usage()
        # No process of the job is left; and after that, its output is with the server.
        self.ended = asyncio.Event()
        self.delivered = asyncio.Event()
        self.result: Result | None = None
        self.streams = Streams(site.server, self.token, folder)
        self._site = site
        self._folder = folder
        self._scratch = Path(identity.scratch)
        self._baseline = folder.path / "baseline.json"
        self._want: Want = "run"
        self._lease_end = 0.0
        self._last_sent: tuple[Want, float] | None = None
        self._start_called_off = asyncio.Event()
        self._dropped = asyncio.Event()
        self._young_until = system.clock() + START_NEWS_SECONDS

    @classmethod
    def new(cls, site: Site, token: str) -> Self:
        name = hashlib.sha256(token.encode()).hexdigest()[:NAME_LENGTH]
        scratch = site.scratch_parent / f"job-{secrets.token_hex(8)}"
        return cls(site, RunFolder(site.runs_folder / name), Identity(token, str(scratch)))

    def order(self, want: Want, lease_end: float | None = None) -> None:
        """A run that has been told to end cannot be told to go on."""
        if want == "kill" or self._want in ("run", "suspend"):
            self._want = want
        if self._want in ("vacate", "kill"):
            self.call_off_start()
        if lease_end is not None and not 0 <= lease_end - self._lease_end < LEASE_RENEWAL_SECONDS:
            self._lease_end = lease_end
        order = (self._want, self._lease_end)
        if order != self._last_sent and send_order(self._folder, *order):
            self._last_sent = order

    def call_off_start(self) -> None:
        """Does nothing once a supervisor has the job."""
        self._start_called_off.set()

    def is_supervised(self) -> bool:
        """Whether the run was ever given to a supervisor."""
        return self._folder.news.exists()

    def drop(self) -> None:
        self.order("kill")
        self.streams.abandon()
        self._dropped.set()

    def is_young(self) -> bool:
        return system.clock() < self._young_until

    def wall_seconds(self) -> float:
        if self.status.started_at is None:
            return 0.0
        return max((self.status.ended_at or system.clock()) - self.status.started_at, 0)

    def report(self, *, with_result: bool) -> RunReport:
        result = self.result if with_result else None
        return RunReport(
            token=self.token,
            state="ended" if result else self.status.state,
            wall_seconds=self.wall_seconds(),
            cpu_seconds=max(self.usage.cpu_seconds, self.status.cpu_seconds),
            load_avg=self.usage.load_avg,
            memory_mb=math.ceil(self.status.memory_bytes / 2**20),
            disk_kb=self.usage.peak_disk_kb,
            result=result,
        )

    async def live(self, launch: Launch | None) -> None:
        """Without a launch, takes up whatever an earlier agent left of the run."""
        outcome = await self._start(launch) if launch else None
        outcome = outcome or await self._follow()
        self._end(outcome)
        await _unless(self._dropped, self._deliver(outcome))
        self.delivered.set()
        self._site.on_change()
        await self._dropped.wait()
        await asyncio.to_thread(self._clean_up)

    async def _start(self, launch: Launch) -> Outcome | None:
        """An outcome means that no supervisor has the job."""
        try:
            if await _unless(self._start_called_off, self._prepare(launch)):
                self._site.supervisors.start(self._folder, self._want, self._lease_end)
                return None
        except StartError as error:
            return Outcome.of_failed_start(error)
        except Exception as error:
            # Whatever it is, one job must not take the agent down.
            unforeseen = not isinstance(error, OSError | AgentError)
            log.warning("Could not prepare job %s: %s", launch.job, error, exc_info=unforeseen)
            return Outcome("failed", f"The machine could not prepare the job: {error}")
        if self._want in ("vacate", "kill"):
            return Outcome("stopped")
        return Outcome("lost", "The agent shut down before the job had started.")

    async def _prepare(self, launch: Launch) -> None:
        self._folder.path.mkdir(mode=0o700)
        self._folder.write_identity(Identity(self.token, str(self._scratch)))
        plan = await stage(self._site, self.token, launch, self._scratch, self._baseline)
        self._folder.write_plan(plan)

    async def _follow(self) -> Outcome:
        measuring_disk = self.usage.measuring_disk(self._scratch)
        async with measuring_disk, aclosing(news_of(self._folder)) as news:
            async for _ in news:
                earlier, self.status = self.status, self._folder.read_status()
                if self.status.outcome:
                    return self.status.outcome
                if self.status.state != earlier.state:
                    delay = START_NEWS_SECONDS if earlier.state == "starting" else 0
                    asyncio.get_running_loop().call_later(delay, self._tell_state)
        if not self.is_supervised():
            return Outcome("lost", "The machine has no record of starting this run.")
        await asyncio.to_thread(kill_strays, self._scratch)
        return Outcome("lost", "The job's supervisor was killed, or the machine was restarted.")

    def _tell_state(self) -> None:
        if not self.delivered.is_set():
            self._site.on_change()

    def _end(self, outcome: Outcome) -> None:
        if self.status.outcome is None:
            self.status.outcome = outcome
            if self.status.started_at is not None:
                # Nobody saw the end, and the clock may have been restarted since.
                self.status.ended_at = self.status.started_at + self.usage.wall_seconds
            # Should this fail, the worst is that the next agent reports the run lost.
            with suppress(OSError):
                self._folder.write_status(self.status)
        self.ended.set()

    async def _deliver(self, outcome: Outcome) -> None:
        delivery = Delivery(self._site.server, self._site.disk, self.token, self._scratch)
        baseline = None if self.status.started_at is None else self._baseline
        self.result = await delivery.deliver(outcome, baseline, self.streams)

    def _clean_up(self) -> None:
        # The run's folder goes last: while it is there, the next agent will try again.
        try:
            remove_tree(self._scratch)
            remove_tree(self._folder.path)
        except OSError as error:
            log.warning("Could not remove %s: %s", self._scratch, error)


async def _unless(interruption: asyncio.Event, work: Coroutine[None, None, None]) -> bool:
    """Do the work, giving it up if the event comes first. Whether the event stayed away."""
    if interruption.is_set():
        work.close()
        return False
    working = asyncio.create_task(work)
    waiting = asyncio.create_task(interruption.wait())
    await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    working.cancel()
    await asyncio.wait([working])
    if not working.cancelled():
        working.result()
    return not interruption.is_set()
