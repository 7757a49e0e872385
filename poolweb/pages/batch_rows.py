"""Batches as the list draws them: their progress, and which are open."""

from dataclasses import dataclass, field
from typing import NamedTuple

from django.http import HttpRequest

from matchmaking.models import Job
from matchmaking.services.jobs.lists import Batch
from poolweb.pages.lists import url_with

JOBS_SHOWN = 20
MOST_OPEN = 10


class Segment(NamedTuple):
    name: str
    jobs: int
    start: str  # in percent of the bar
    width: str


@dataclass(frozen=True)
class BatchRow:
    batch: Batch
    is_open: bool
    toggle_url: str
    jobs: list[Job] = field(default_factory=list)

    @property
    def key(self) -> int:
        return self.batch.submission.pk

    @property
    def selected(self) -> int:
        return self.batch.matching.total()

    @property
    def is_queued(self) -> bool:
        return any(self.batch.matching[status] for status in Job.QUEUED)

    @property
    def segments(self) -> list[Segment]:
        counts, total, before, segments = self.batch.counts, self.batch.total or 1, 0, []
        for name, jobs in {
            "completed": counts[Job.Status.COMPLETED],
            "removed": counts[Job.Status.REMOVED],
            "running": sum(counts[status] for status in Job.ON_A_SLOT),
            "idle": counts[Job.Status.IDLE],
            "held": counts[Job.Status.HELD],
        }.items():
            segments.append(Segment(name, jobs, f"{before / total:.2%}", f"{jobs / total:.2%}"))
            before += jobs
        return segments


def batch_rows(request: HttpRequest, batches: list[Batch]) -> list[BatchRow]:
    """`?open=4,7` has the open ones' numbers. Without it, a list of only a few jobs is all open."""
    keys = [str(batch.submission.cluster_id) for batch in batches]
    if "open" in request.GET:
        opened = [key for key in request.GET["open"].split(",") if key in keys][-MOST_OPEN:]
    else:
        opened = keys if sum(batch.matching.total() for batch in batches) <= MOST_OPEN else []

    rest = url_with(request, open=None, page=request.GET.get("page"))

    def toggle_url(key: str) -> str:
        after = [each for each in opened if each != key] if key in opened else [*opened, key]
        return f"{rest}{'&' if '?' in rest else '?'}open={'%2C'.join(after)}"

    return [
        BatchRow(batch, key in opened, toggle_url(key))
        for key, batch in zip(keys, batches, strict=True)
    ]
