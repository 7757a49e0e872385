"""How fast one core is. The figure compares poolweb's agents; HTCondor's own is far higher."""

import time

CPU_SECONDS = 0.1
ROUNDS = 5
ROW_LENGTH = 1000


def measure_kflops() -> int:
    """The best round, to two digits, so that like machines mostly get the same figure."""
    best = max(_flops_for(CPU_SECONDS / ROUNDS) for _ in range(ROUNDS))
    return max(1, int(float(f"{best / 1000:.2g}")))


def _flops_for(seconds: float) -> float:
    """Adds a multiple of one row to another, as in Gaussian elimination."""
    pivot = row = [1 / number for number in range(1, ROW_LENGTH + 1)]
    operations, started = 0, time.thread_time()
    while (spent := time.thread_time() - started) < seconds:
        row = [cell + 0.5 * other for cell, other in zip(row, pivot, strict=True)]
        operations += 2 * ROW_LENGTH
    return operations / spent
