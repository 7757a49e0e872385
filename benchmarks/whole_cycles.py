"""`python -m benchmarks.whole_cycles`: cycles of a real worker, from the request to the commit."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import click

from benchmarks.cycles import by_condor, by_poolweb, has_condor
from benchmarks.database import throwaway_database
from benchmarks.workloads import LEAST_SCALE, write_pool

# HTCondor 23.9.6's, for a run that cannot time it.
RECORDED_SECONDS = {"campus": 30.0, "busy": 39.0}
SPEEDUP, REFILL_SECONDS = 10, 0.3
LARGE, SHAPES, MOST_MB, MOST_GROWTH = 10, 200, 2048, 12
ROW = "{:<16}{:>9}{:>9}{:>9}{:>10}{:>10}"


@click.command()
@click.option("--scale", type=click.FloatRange(LEAST_SCALE), default=1.0, help="Of every pool.")
@click.option("--no-large", is_flag=True, help="Leave out the pool of ten times the size.")
@click.option("--no-condor", is_flag=True, help="Even where HTCondor is installed.")
def main(scale: float, no_large: bool, no_condor: bool) -> None:
    """Time whole cycles on PostgreSQL and Redis. Exits 1 if a target is missed."""
    with throwaway_database(sqlite=False, broker=True) as root:
        missed = list(_run(root, scale, not no_large, has_condor() and not no_condor))
    for sentence in missed:
        click.echo(f"Missed: {sentence}")
    sys.exit(1 if missed else 0)


def _run(root: Path, scale: float, large: bool, condor: bool) -> Iterator[str]:
    from benchmarks.stored_pools import as_native
    from benchmarks.workers import first_cycle, fresh_worker, refill_seconds
    from matchmaking.models import User

    admin, ours, theirs = User.objects.create_user("admin", is_superuser=True), {}, {}
    click.echo(ROW.format("POOL", "SECONDS", "PEAK MB", "MATCHES", "HTCONDOR", "SPEED-UP"))
    for name, recorded in RECORDED_SECONDS.items():
        folder = write_pool(root, name, scale)
        theirs[name] = (condor and by_condor(folder).wall_seconds) or recorded
        pool = as_native(folder, name, admin)
        with fresh_worker() as worker:
            ours[name] = cycle = first_cycle(pool, worker)
            if name == "campus":
                refills = refill_seconds(pool)
        speedup = theirs[name] / cycle.seconds
        click.echo(ROW.format(name, *cycle.cells, f"{theirs[name]:.1f}", f"{speedup:.1f}"))
        # Else the stored pool is not the one that HTCondor was given.
        if not math.isclose(cycle.matches, by_poolweb(folder).matches.total(), rel_tol=0.02):
            yield f"{name} gives other matches than its files do."
        if speedup < SPEEDUP:
            yield f"{name} is under {SPEEDUP} times as fast as HTCondor."

    if large:
        folder = write_pool(root / "large", "campus", LARGE * scale, SHAPES)
        pool = as_native(folder, "large", admin)
        with fresh_worker() as worker:
            cycle, small = first_cycle(pool, worker), ours["campus"]
        click.echo(ROW.format(f"campus x {LARGE}", *cycle.cells, "", "").rstrip())
        if cycle.seconds > theirs["campus"] or cycle.peak_mb > MOST_MB:
            yield f"the large pool takes longer than HTCondor's campus, or over {MOST_MB} MB."
        if max(cycle.seconds / small.seconds, cycle.peak_mb / small.peak_mb) > MOST_GROWTH:
            yield f"time or memory grows over {MOST_GROWTH}-fold."

    if not condor:
        click.echo("HTCondor's seconds are recorded ones, and hold only for scale 1.")
    usual, slowest = median(refills), max(refills)
    click.echo(f"From a job's end to its slot's next match: {usual:.2f} s, at most {slowest:.2f}.")
    if usual > REFILL_SECONDS:
        yield f"a freed slot waits over {REFILL_SECONDS} s."


if __name__ == "__main__":
    main()
