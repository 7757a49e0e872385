"""Keeps the files that a submission's `log` command names up to date."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from matchmaking.classad import ClassAd
from matchmaking.formats.event_log import EventLog, heading
from matchmaking.formats.job_records import EventPage
from poolweb.cli.collector import Collector
from poolweb.cli.destinations import Target


class JobLogs:
    """Give it every page of events from the first on. It appends only what a file lacks."""

    def __init__(
        self, collector: Collector, cluster_id: int, jobs: Mapping[int, ClassAd], server: str
    ) -> None:
        self._collector = collector
        self._server = server
        self._wording = EventLog(cluster_id)
        self._targets = {n: log for n, job in jobs.items() if (log := collector.log_of(job))}
        self._unannounced = list(self._targets)
        self._already_there: dict[Path, Counter[str | None]] = {}

    @property
    def are_wanted(self) -> bool:
        return bool(self._targets)

    def append(self, page: EventPage) -> None:
        by_target: defaultdict[Target, list[str]] = defaultdict(list)
        for proc_id, entry in self._entries(page):
            by_target[self._targets[proc_id]].append(entry)
        for target, entries in by_target.items():
            with self._collector.reporting(target):
                self._append_new(target.prepared(), entries)

    def _entries(self, page: EventPage) -> Iterator[tuple[int, str]]:
        for proc_id in self._unannounced:
            yield proc_id, self._wording.submitted(proc_id, page.submitted_at, self._server)
        self._unannounced = []
        for event in page.items:
            if event.proc_id in self._targets:
                yield from ((event.proc_id, entry) for entry in self._wording.entries(event))

    def _append_new(self, path: Path, entries: list[str]) -> None:
        if path not in self._already_there:
            self._already_there[path] = _headings(path)
        there, new = self._already_there[path], []
        for entry in entries:
            if there[heading(entry)]:
                there[heading(entry)] -= 1
            else:
                new.append(entry)
        # In one write, so that commands which share a log do not cut into each other's entries.
        with path.open("ab") as file:
            file.write("".join(new).encode())


def _headings(path: Path) -> Counter[str | None]:
    if not path.exists():
        return Counter()
    with path.open(encoding="utf-8", errors="replace") as lines:
        return Counter(map(heading, lines))
