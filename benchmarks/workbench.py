"""`python -m benchmarks.workbench`: explanations, previews and a simulated day."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click

from benchmarks.database import throwaway_database
from benchmarks.simulation import simulated_day_seconds
from benchmarks.workloads import LEAST_SCALE, write_pool

EXPLANATION_SECONDS, PREVIEW_SECONDS, DAY_SECONDS = 0.3, 3.0, 60.0
JOBS_EXPLAINED = 9
EDITS = (
    {"START": '($(START)) && TARGET.Owner != "user001"'},
    {"RANK": "TARGET.RequestMemory"},
    {"NEGOTIATOR_POST_JOB_RANK": "Memory"},
)
ROW = "{:<34}{:>8}{:>8}{:>9}{:>8}"


class Timing(NamedTuple):
    work: str
    seconds: list[float]  # the first is that of a process that has not read the pool before
    target: float

    @property
    def usual(self) -> float:
        return median(self.seconds[1:] or self.seconds)

    @property
    def cells(self) -> list[str]:
        figures = (self.seconds[0], self.usual, max(self.seconds[1:] or self.seconds), self.target)
        return [self.work, *(f"{figure:.2f}" for figure in figures)]


@click.command()
@click.option("--scale", type=click.FloatRange(LEAST_SCALE), default=1.0, help="Of `campus`.")
@click.option("--sqlite", is_flag=True, help="Even where PostgreSQL is installed.")
def main(scale: float, sqlite: bool) -> None:
    """Time the workbench through its services and the database. Exits 1 if a target is missed."""
    with throwaway_database(sqlite=sqlite) as root:
        timings = list(_on_stored_pools(write_pool(root, "campus", scale)))
    timings.append(Timing("Simulated day", [simulated_day_seconds()], DAY_SECONDS))
    click.echo(ROW.format("WORK, SECONDS", "FIRST", "MEDIAN", "SLOWEST", "TARGET"))
    for timing in timings:
        click.echo(ROW.format(*timing.cells))
    missed = [timing for timing in timings if timing.usual > timing.target]
    for timing in missed:
        click.echo(f"Missed: {timing.work} takes over {timing.target:g} s.")
    sys.exit(1 if missed else 0)


def _on_stored_pools(folder: Path) -> Iterator[Timing]:
    from benchmarks.stored_pools import agents_report, as_native, as_snapshot
    from matchmaking.models import Pool, User
    from matchmaking.services.cycle.snapshots import readers_forget
    from matchmaking.services.explain.job_reasons import job_explain
    from matchmaking.services.policy.edits import policy_preview

    def timed(pool: Pool, works: list[Callable[[], object]]) -> list[float]:
        readers_forget()
        seconds = []
        for work in works:
            agents_report(pool)
            started = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started)
        return seconds

    admin = User.objects.create_user("admin", is_superuser=True)
    for pool in as_native(folder, "native", admin), as_snapshot(folder, "snapshot"):
        firsts = list(pool.jobs.filter(proc_id=0))
        jobs = firsts[:: max(1, len(firsts) // JOBS_EXPLAINED)]
        explain = partial(job_explain, actor=admin, pool=pool)
        seconds = timed(pool, [partial(explain, job=job) for job in jobs])
        yield Timing(f"Explanation, {pool} pool", seconds, EXPLANATION_SECONDS)
        preview = partial(policy_preview, actor=admin, pool=pool)
        seconds = timed(pool, [partial(preview, changes=edit) for edit in (EDITS[0], *EDITS)])
        yield Timing(f"Preview, {pool} pool", seconds, PREVIEW_SECONDS)


if __name__ == "__main__":
    main()
