"""Batches as the list draws them: their progress, and which are open."""

from dataclasses import dataclass, field
from functools import cached_property

from django.http import HttpRequest
from django.utils.safestring import mark_safe

from matchmaking.models import Job
from matchmaking.services.jobs.lists import Batch
from poolweb.pages.lists import url_with

JOBS_SHOWN = 20
MOST_OPEN = 10
# The parts of a progress bar, in order.
SEGMENTS = {
    "completed": (Job.Status.COMPLETED,),
    "removed": (Job.Status.REMOVED,),
    "running": Job.ON_A_SLOT,
    "idle": (Job.Status.IDLE,),
    "held": (Job.Status.HELD,),
}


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

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = self.batch.counts
        return {name: sum(counts[it] for it in statuses) for name, statuses in SEGMENTS.items()}

    @property
    def figures(self) -> dict[str, str]:
        """Nothing stands for none."""
        return {name: f"{jobs:,}" if jobs else "" for name, jobs in self.counts.items()}

    @property
    def bar(self) -> str:
        """In SVG, of numbers alone. A loop in the template would take as long as the rest."""
        total, before, parts = self.batch.total, 0, []
        for name, jobs in self.counts.items():
            if jobs:
                place = f'x="{before / total:.2%}" width="{jobs / total:.2%}"'
                parts.append(f'<rect class="is-{name}" {place} height="100%"/>')
            before += jobs
        return mark_safe("".join(parts))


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
