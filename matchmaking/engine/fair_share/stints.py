"""How much of a run falls within a period."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from matchmaking.classad import ClassAd, as_number
from matchmaking.classad.columns import Floats

# All add up, over runs and over periods. Memory is in megabytes times seconds.
MEASURES = (
    *("jobs_started", "runs", "wait_seconds"),  # at a run's start
    *("jobs_finished", "evictions"),  # at its end
    *("run_seconds", "core_seconds", "cpu_seconds", "gpu_seconds", "lost_core_seconds"),
    *("memory_requested", "memory_peak"),
)
LARGEST_AMOUNT = 2**43


@dataclass(frozen=True, slots=True)
class Stint:
    """A job's time on one slot, in Unix seconds. Its use is taken to be even throughout."""

    start: float
    end: float
    cores: float
    memory_mb: float
    gpus: float
    cpu_seconds: float
    peak_mb: float
    waited: float
    is_first: bool
    has_finished: bool
    was_evicted: bool

    def within(self, since: float, until: float) -> Floats:
        """In the order of MEASURES. `until` itself is outside."""
        starts, ends = since <= self.start < until, since <= self.end < until
        seconds = max(0.0, min(self.end, until) - max(self.start, since))
        part = seconds / (self.end - self.start) if self.end > self.start else ends
        core_seconds = self.cores * seconds
        measures = (
            *(starts and self.is_first, starts, starts * self.waited),
            *(ends and self.has_finished, ends and self.was_evicted),
            *(seconds, core_seconds, part * self.cpu_seconds, self.gpus * seconds),
            *(self.was_evicted * core_seconds, self.memory_mb * seconds, self.peak_mb * seconds),
        )
        return np.array(measures, np.float64)

    def cut(self, length: int) -> Iterator[tuple[int, Floats]]:
        """For each period of that length that it touches, the period's start and its part."""
        for since in range(int(self.start // length * length), int(self.end) + 1, length):
            yield since, self.within(since, since + length)


def no_usage() -> Floats:
    return np.zeros(len(MEASURES))


def amount(job: ClassAd, name: str, slot: ClassAd | None = None) -> float:
    """What is missing or makes no sense counts as nothing."""
    number = as_number(job.evaluate(name, slot))
    return number if number is not None and 0 <= number <= LARGEST_AMOUNT else 0.0
