"""`poolweb submit --wait`: follows a submission, and writes each job's output as it ends."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import click

from matchmaking.classad import ClassAd
from matchmaking.formats.job_records import Event, EventDetails, JobOutput
from matchmaking.formats.wording import counted, first_few
from poolweb.cli.collector import Collector
from poolweb.cli.destinations import AsSubmitted
from poolweb.cli.job_logs import JobLogs
from poolweb.cli.job_terms import ENDED, HELD
from poolweb.cli.progress import Progress
from poolweb.cli.transfers import TransferClient

INTERRUPTED = 130
MOST_NAMED = 10
# For a removed job's last words. Its machine may be gone, and never send them.
LEAVING_SECONDS = 20


def wait_for_end(
    pool: str, cluster_id: int, at: str, read_jobs: Callable[[], Sequence[ClassAd]]
) -> None:
    """`at` is "@SCHEDD" in an HTCondor pool."""
    with Progress() as progress:
        try:
            client = TransferClient(pool, progress, outlasts_outages=True)
            _Wait(client, cluster_id, at, read_jobs()).run()
        except KeyboardInterrupt:
            progress.say(
                f"The jobs go on. `poolweb fetch {cluster_id}` brings their output, "
                f"and `poolweb rm {cluster_id}` removes them."
            )
            raise click.exceptions.Exit(INTERRUPTED) from None


class _Wait:
    def __init__(
        self, client: TransferClient, cluster_id: int, at: str, jobs: Sequence[ClassAd]
    ) -> None:
        self._client = client
        self._progress = client.progress
        self._cluster_id = cluster_id
        self._at = at
        self._jobs = dict(enumerate(jobs))
        self._collector = Collector(client, AsSubmitted())
        self._logs = JobLogs(self._collector, cluster_id, self._jobs, client.url)
        self._last_event = 0
        self._due: set[int] = set()  # ended or held, with output still to bring
        self._exits: dict[int, EventDetails] = {}

    def run(self) -> None:
        if held := [n for n, job in self._jobs.items() if job.evaluate("JobStatus") == HELD]:
            self._progress.say(f"Submitted on hold, until `poolweb release`: {self._names(held)}.")
        pause = 0.05
        while (counts := self._catch_up()).keys() - {"completed", "removed"}:
            time.sleep(pause)
            pause = min(1.0, pause * 1.2)
        deadline = time.monotonic() + LEAVING_SECONDS
        while self._due:
            time.sleep(pause)
            self._bring_due(even_if_running=time.monotonic() > deadline)
        self._sum_up(counts)

    def _catch_up(self) -> dict[str, int]:
        """Returns how many jobs have each status. All that led to those counts has been seen."""
        path = f"{self._client.pool}/submissions/{self._cluster_id}{self._at}/progress"
        counts = {status: n for status, n in self._client.ask("GET", path).items() if n}
        self._progress.show(", ".join(f"{n:,} {status}" for status, n in counts.items()))
        for page in self._client.events(f"{self._cluster_id}{self._at}", self._last_event):
            self._logs.append(page)
            self._note(page.items)
        self._bring_due()
        return counts

    def _note(self, events: list[Event]) -> None:
        held: defaultdict[str, list[int]] = defaultdict(list)
        again: defaultdict[str, list[int]] = defaultdict(list)
        for event in events:
            self._last_event = event.id
            if event.kind in ("completed", "removed", "held"):
                self._due.add(event.proc_id)
            if event.kind == "exited":
                self._exits[event.proc_id] = event.details
            elif event.kind == "removed":
                self._exits.pop(event.proc_id, None)
            elif event.kind == "held":
                held[event.message].append(event.proc_id)
            elif event.details.suspect:
                again[event.message].append(event.proc_id)
        for reason, jobs in again.items():
            self._progress.say(f"{counted(len(jobs), 'job')} failed: {self._names(jobs)}. {reason}")
        for reason, jobs in held.items():
            subject = "Job {} is" if len(jobs) == 1 else "Jobs {} are"
            self._progress.say(f"{subject.format(self._names(jobs))} held: {reason}")

    def _bring_due(self, *, even_if_running: bool = False) -> None:
        for output in self._due_outputs():
            proc_id, has_ended = output.proc_id, output.status in ENDED
            if has_ended or output.status == HELD:
                if output.is_running and not even_if_running:
                    continue
                name = self._names([proc_id])
                self._collector.bring(
                    name, self._jobs[proc_id], output, files=has_ended, at=self._at
                )
            self._due.remove(proc_id)

    def _due_outputs(self) -> Iterable[JobOutput]:
        """One listing is cheaper than asking about a large share of the jobs one by one."""
        are_many = len(self._due) > len(self._jobs) / 10
        names = (
            [str(self._cluster_id)] if are_many else [self._names([n]) for n in sorted(self._due)]
        )
        outputs = (output for name in names for output in self._client.outputs(name + self._at))
        return (output for output in outputs if output.proc_id in self._due)

    def _sum_up(self, counts: dict[str, int]) -> None:
        failed: defaultdict[str, list[int]] = defaultdict(list)
        for proc_id, end in sorted(self._exits.items()):
            success = self._jobs[proc_id].evaluate("JobSuccessExitCode")
            if end.exit_signal is not None:
                failed[f"ended by signal {end.exit_signal}"].append(proc_id)
            elif end.exit_code != (success if isinstance(success, int) else 0):
                failed[f"exited with code {end.exit_code}"].append(proc_id)
        self._progress.say(f"Wrote {counted(self._collector.written, 'file')}.")
        for how, jobs in failed.items():
            self._progress.say(f"{counted(len(jobs), 'job')} {how}: {self._names(jobs)}.")
        if removed := counts.get("removed"):
            raise click.ClickException(f"{counted(removed, 'job')} did not complete: removed.")
        self._collector.raise_if_incomplete()

    def _names(self, proc_ids: Sequence[int]) -> str:
        return first_few([f"{self._cluster_id}.{each}" for each in proc_ids], MOST_NAMED)
