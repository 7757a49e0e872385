"""How long users wait for jobs, through the real services, and what an idle server costs."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from statistics import median
from typing import NamedTuple

import click

from benchmarks import job_trials
from benchmarks.condor_jobs import condor_pool
from benchmarks.cycles import has_condor
from benchmarks.job_trials import MANY_JOBS, SHORT_JOBS, SLOTS, Poolweb, Scheduler
from benchmarks.live_pools import LivePool, pool_in_parts, pool_up, shares

IDLE_SECONDS, MOST_IDLE_PERCENT = 60, 3
ROW = "{:<36}{:>9}{:>9}{:>10}  {}"


class Trial(NamedTuple):
    name: str
    run: Callable[[Scheduler], float]
    recorded: float  # HTCondor 23.9.6's seconds, for a run that cannot time it
    speedup: int | None = None  # None: a delay, which must be under a second

    def target(self, theirs: float) -> float:
        """HTCondor may have had a long wait for its next cycle, which must not ease the target."""
        return min(theirs, self.recorded) / self.speedup if self.speedup else 1


TRIALS = {
    "submit": Trial("Submit to start", job_trials.submit_to_start, 17),
    "edit": Trial("START edit to start", job_trials.edit_to_start, 41),
    "short": Trial(f"{SHORT_JOBS} short jobs on {SLOTS} slots", job_trials.short_jobs, 12, 2),
    "large": Trial(f"Submit {MANY_JOBS:,} jobs", job_trials.large_submit, 41, 10),
}


@click.command()
@click.option("--only", type=click.Choice([*TRIALS, "idle"]), multiple=True, help="Default: all.")
@click.option("--no-condor", is_flag=True, help="Even where HTCondor is installed.")
def main(only: tuple[str, ...], no_condor: bool) -> None:
    """Time jobs on PostgreSQL and Redis, and under `poolweb up`. Exits 1 if a target is missed."""
    trials = [trial for key, trial in TRIALS.items() if key in only or not only]
    if trials and has_condor() and not no_condor:
        with condor_pool() as condor:
            theirs = {trial: trial.run(condor) for trial in trials}
    else:
        theirs = {trial: trial.recorded for trial in trials}
        click.echo("HTCondor's seconds are recorded ones.")
    missed = list(_run(theirs, idle="idle" in only or not only))
    for sentence in missed:
        click.echo(f"Missed: {sentence}")
    sys.exit(1 if missed else 0)


def _run(theirs: dict[Trial, float], *, idle: bool) -> Iterator[str]:
    click.echo(ROW.format("WORK", "SECONDS", "TARGET", "HTCONDOR", "CPU"))
    if theirs:
        with pool_in_parts() as pool:
            pool.start_agent(SLOTS)
            yield from _try(pool, theirs, "")
    delays = {trial: seconds for trial, seconds in theirs.items() if not trial.speedup}
    if delays or idle:
        with pool_up(SLOTS) as pool:
            yield from _try(pool, delays, ", poolweb up")
            if idle:
                yield from _idle(pool)


def _try(pool: LivePool, theirs: dict[Trial, float], where: str) -> Iterator[str]:
    for trial, condors in theirs.items():
        before, target = pool.cpu_seconds(), trial.target(condors)
        seconds = median(trial.run(Poolweb(pool)) for _ in range(1 if trial.speedup else 3))
        cpu = shares(pool.cpu_seconds() - before if trial.speedup else Counter(), 1, " s")
        figures = f"{seconds:.2f}", f"{target:.1f}", f"{condors:.1f}"
        click.echo(ROW.format(trial.name + where, *figures, cpu).rstrip())
        if seconds > target:
            yield f"{trial.name}{where}: over {target:.1f} s."
    yield from pool.complaints()


def _idle(pool: LivePool) -> Iterator[str]:
    before = pool.cpu_seconds().total()
    time.sleep(IDLE_SECONDS)
    percent = 100 * (pool.cpu_seconds().total() - before) / IDLE_SECONDS
    click.echo(f"An idle poolweb up takes {percent:.1f}% of a core.")
    if percent > MOST_IDLE_PERCENT:
        yield f"an idle poolweb up takes over {MOST_IDLE_PERCENT}% of a core."


if __name__ == "__main__":
    main()
