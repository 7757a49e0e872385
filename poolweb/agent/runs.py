"""The machine's runs, kept in line with the server's orders."""

import asyncio
from collections import deque

from matchmaking.formats.protocol import Launch, Orders, RunReport
from poolweb.agent.run import Run
from poolweb.agent.run_folder import RunFolder
from poolweb.agent.scratch import remove_tree
from poolweb.agent.site import Site
from poolweb.agent.system.supervision import cpu_seconds_under

SAMPLE_SECONDS = 2.0
REMEMBERED_TOKENS = 4096
# With the rest of the largest report, this stays under the 32 MB that the server takes.
RESULT_BYTES_PER_REPORT = 16 * 2**20


class Runs:
    def __init__(self, site: Site, tasks: asyncio.TaskGroup) -> None:
        self.listed: dict[str, Run] = {}
        self._site = site
        self.scratch_parent, self.folder = site.scratch_parent, site.runs_folder
        self._tasks = tasks
        self._lives: dict[str, asyncio.Task[None]] = {}
        # Runs whose result the server has had, although it still lists them.
        self._settled: set[str] = set()
        # So that not even a confused server can have a run started twice.
        self._dropped_tokens: deque[str] = deque(maxlen=REMEMBERED_TOKENS)

    def adopt(self) -> None:
        """Take up the runs that an earlier agent left."""
        for path in self._site.runs_folder.iterdir():
            folder = RunFolder(path)
            if identity := folder.read_identity():
                self._add(Run(self._site, folder, identity), None)
            else:
                remove_tree(path)

    def reports(self) -> list[RunReport]:
        """Results that do not fit wait for the next report; those already sent wait longest."""
        reports, room = {}, RESULT_BYTES_PER_REPORT
        for token in sorted(self.listed, key=self._settled.__contains__):
            run = self.listed[token]
            if run.result and room >= 0:
                room -= len(run.result.model_dump_json().encode())
            reports[token] = run.report(with_result=room >= 0)
        return [reports[token] for token in self.listed]

    def settle(self, reports: list[RunReport]) -> None:
        """The server has taken these; ask for another report if a result is still waiting."""
        self._settled.update(report.token for report in reports if report.result)
        self._settled.intersection_update(self.listed)
        if any(run.result and run.token not in self._settled for run in self.listed.values()):
            self._site.on_change()

    def obey(self, orders: Orders, sent_at: float) -> None:
        for token in self.listed.keys() - {order.token for order in orders.runs}:
            self.listed.pop(token).drop()
            self._dropped_tokens.append(token)
        for order in orders.runs:
            if order.token not in self.listed:
                if order.token in self._lives:
                    continue  # Dropped, and still being ended; it will be reported lost after that.
                launch = None if order.token in self._dropped_tokens else order.launch
                self._add(Run.new(self._site, order.token), launch)
            self.listed[order.token].order(order.want, sent_at + orders.lease_seconds)
            self.listed[order.token].streams.set_followed(followed=order.followed)

    async def wait_for_clean_up(self) -> None:
        if dropped := [life for token, life in self._lives.items() if token not in self.listed]:
            await asyncio.wait(dropped)

    async def keep_measuring(self) -> None:
        while True:
            running = {
                run.status.supervisor_pid: run
                for run in self.listed.values()
                if run.status.supervisor_pid and not run.ended.is_set()
            }
            if running:
                for pid, seconds in (await asyncio.to_thread(cpu_seconds_under, running)).items():
                    running[pid].usage.add(seconds, running[pid].wall_seconds())
            await asyncio.sleep(SAMPLE_SECONDS)

    def _add(self, run: Run, launch: Launch | None) -> None:
        self.listed[run.token] = run
        self._lives[run.token] = self._tasks.create_task(run.live(launch))
        self._lives[run.token].add_done_callback(lambda _: self._lives.pop(run.token))
