"""A real `poolweb worker`, and how long it takes over a stored pool."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
from django.db import connection
from django.utils import timezone

from benchmarks.processes import running
from benchmarks.stored_pools import agents_report
from matchmaking.formats.protocol import Readings, Report, Result, RunReport
from matchmaking.models import Pool, Run
from matchmaking.services.pools import cycle_request
from matchmaking.services.runs.reports import machine_report
from poolweb.celery import app
from tests.support.waiting import wait_for

REFILLS = 21
PATIENCE_SECONDS = 600
POLL_SECONDS = 0.01


class WholeCycle(NamedTuple):
    seconds: float
    peak_mb: int
    matches: int

    @property
    def cells(self) -> tuple[str, ...]:
        return f"{self.seconds:.2f}", str(self.peak_mb), str(self.matches)


@contextmanager
def fresh_worker() -> Iterator[psutil.Process]:
    """It has run one task, and read no pool."""
    Pool.objects.update(cycle_wanted=False, refill_wanted=False)
    with TemporaryDirectory() as folder:
        pulse = Path(folder, "pulse")
        words = "worker", f"--pulse-file={pulse}"
        quiet = os.environ | {"PYTHONWARNINGS": "ignore"}  # about running as root
        with running(*words, env=quiet, stdout=subprocess.DEVNULL) as process:
            app.send_task("matchmaking.tasks.send_mail")
            wait_for(pulse.exists, "the worker to start")
            yield process


def first_cycle(pool: Pool, worker: psutil.Process) -> WholeCycle:
    seconds = _cycle_seconds(pool)
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in worker.children())
    peak_kb = max(int(kb) for status in statuses for kb in re.findall(r"VmHWM:\s*(\d+)", status))
    return WholeCycle(seconds, peak_kb >> 10, pool.cycles.get().matches)


def refill_seconds(pool: Pool) -> list[float]:
    """On the pool that a cycle has filled. The clock starts before the agent's report."""
    pool.runs.update(phase=Run.Phase.RUNNING, started_at=timezone.now())
    for _ in range(3):  # until the reasons have settled
        _cycle_seconds(pool)
    connection.cursor().execute("VACUUM ANALYZE")
    runs = Random(1).sample(list(pool.runs.filter(weight=1)), REFILLS)
    return [_refill_seconds(pool, run) for run in runs]


def _cycle_seconds(pool: Pool) -> float:
    agents_report(pool)
    return _until_next_cycle(pool, lambda: cycle_request(pool))


def _refill_seconds(pool: Pool, ending: Run) -> float:
    machine = ending.machine
    others = machine.runs.filter(ended_at=None).exclude(pk=ending.pk)
    runs = [RunReport(token=run.token, state="running") for run in others]
    done = RunReport(token=ending.token, state="ended", result=Result(kind="exited", exit_code=0))
    readings = Readings(keyboard_idle=machine.ad["KeyboardIdle"])
    report = Report(hardware=machine.reported_hardware, readings=readings, runs=[*runs, done])
    agents_report(pool, one_in=30)
    seconds = _until_next_cycle(pool, lambda: machine_report(machine=machine, report=report))
    if not Run.objects.live().filter(slot=ending.slot_id).exists():
        raise RuntimeError(f"{ending.slot_name} got no next job.")
    return seconds


def _until_next_cycle(pool: Pool, cause: Callable[[], object]) -> float:
    wait_for(Pool.objects.filter(pk=pool.pk, lease_token="").exists, "the last cycle to end")
    before, started = pool.cycles.count(), time.perf_counter()
    cause()
    with connection.cursor() as cursor:  # Django's own work on a query would be felt
        while time.perf_counter() - started < PATIENCE_SECONDS:
            cursor.execute("SELECT count(*) FROM matchmaking_cycle WHERE pool_id = %s", [pool.pk])
            if cursor.fetchone()[0] > before:
                return time.perf_counter() - started
            time.sleep(POLL_SECONDS)
    raise TimeoutError("No cycle was committed.")
