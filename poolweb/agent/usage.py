"""Measures what running jobs use."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from poolweb.agent import system
from poolweb.agent.process_tree import descendants

# That of the machine's load average, so that one can be subtracted from the other.
LOAD_WINDOW_SECONDS = 60


class Sample(NamedTuple):
    cpu_seconds: float
    memory_bytes: int


@dataclass
class Usage:
    cpu_seconds: float = 0.0
    peak_memory_bytes: int = 0
    load_avg: float = 0.0
    wall_seconds: float = 0.0

    def add(self, sample: Sample, wall_seconds: float) -> None:
        elapsed = wall_seconds - self.wall_seconds
        if elapsed <= 0:
            return
        used = max(sample.cpu_seconds - self.cpu_seconds, 0)
        weight = -math.expm1(-elapsed / LOAD_WINDOW_SECONDS)
        self.load_avg += weight * (used / elapsed - self.load_avg)
        self.cpu_seconds += used
        self.peak_memory_bytes = max(self.peak_memory_bytes, sample.memory_bytes)
        self.wall_seconds = wall_seconds


def sample_jobs(supervisor_pids: Iterable[int]) -> dict[int, Sample]:
    table = list(system.processes())
    return {pid: _sample_job(pid, table) for pid in supervisor_pids}


def _sample_job(supervisor: int, table: list[system.Process]) -> Sample:
    cpu, memory = 0.0, 0
    # Parents come before children, so one that is collected meanwhile is not counted twice.
    for pid in (supervisor, *(process.pid for process in descendants([supervisor], table))):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            times = process.cpu_times()
            cpu += times.children_user + times.children_system
            if pid != supervisor:
                cpu += times.user + times.system
                memory += process.memory_info().rss
    return Sample(cpu, memory)
