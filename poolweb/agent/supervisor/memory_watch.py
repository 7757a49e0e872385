"""Samples a job's memory, more often the nearer it is to its limit."""

import math
import time

from matchmaking.formats.hold_codes import HoldCode
from poolweb.agent import system
from poolweb.agent.run_folder import Outcome

SHORTEST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 2.0
# About as fast as a few cores can fill fresh pages.
GROWTH_BYTES_PER_SECOND = 8 << 30
# Sampling takes at most this share of one core.
CPU_SHARE = 0.03
# HTCondor's HoldReasonSubCode for too much memory.
MEMORY_SUBCODE = 102


class MemoryWatch:
    def __init__(self, job: system.Job, limit_mb: int | None) -> None:
        self.peak_bytes = 0
        self._job = job
        self._limit_mb = limit_mb
        self.due = system.clock() + SHORTEST_PAUSE_SECONDS

    def sample_if_due(self) -> None:
        if system.clock() < self.due:
            return
        began = time.process_time()
        self.peak_bytes = self._job.memory_bytes(at_least=self.peak_bytes)
        affordable = (time.process_time() - began) / CPU_SHARE
        safe = min(self._room() / GROWTH_BYTES_PER_SECOND, LONGEST_PAUSE_SECONDS)
        self.due = system.clock() + max(safe, affordable, SHORTEST_PAUSE_SECONDS)

    def overrun(self) -> Outcome | None:
        if self._room() >= 0:
            return None
        return Outcome(
            "failed",
            f"The job was killed for using {math.ceil(self.peak_bytes / 2**20)} MB of memory when "
            f"it had requested {self._limit_mb} MB. It may have needed more still. "
            "Raise its memory and release it.",
            hold_code=HoldCode.JOB_OUT_OF_RESOURCES,
            hold_subcode=MEMORY_SUBCODE,
        )

    def _room(self) -> float:
        return math.inf if self._limit_mb is None else (self._limit_mb << 20) - self.peak_bytes
