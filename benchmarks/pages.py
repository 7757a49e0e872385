"""`python -m benchmarks.pages`: every page and fragment of a full pool with a long past."""

import math
import re
import sys

import click

from benchmarks.database import throwaway_database
from benchmarks.pages_server import (
    FEWEST_FETCHES,
    REFRESH_SECONDS,
    Row,
    Visitor,
    percentile,
    web_server,
)
from benchmarks.workloads import LEAST_SCALE, write_pool
from tests.support.backends import Postgres, Redis

TARGET_MS, TARGET_CORES = 150, 0.5
DASHBOARDS_OPEN = 20
ROW = "{:>7}{:>7}{:>8}{:>6}  {}"


@click.command()
@click.option("--scale", type=click.FloatRange(LEAST_SCALE), default=1.0, help="Of `campus`.")
@click.option("--fetches", type=click.IntRange(FEWEST_FETCHES), default=20, help="Of each address.")
@click.option("--only", default="", help="Fetch only the addresses that this pattern finds.")
def main(scale: float, fetches: int, only: str) -> None:
    """Time the pages of a real web server on PostgreSQL. Exits 1 if a target is missed."""
    if not (Postgres.programs() and Redis.program()):
        raise click.ClickException("This benchmark needs PostgreSQL and Redis to be installed.")
    with throwaway_database(sqlite=False) as root:
        from benchmarks.pages_pool import pool_with_a_past

        pool_with_a_past(write_pool(root, "campus", scale), scale)
        misses = measure(fetches, only)
    for miss in misses:
        click.echo(f"Missed: {miss}")
    sys.exit(1 if misses else 0)


def measure(fetches: int, only: str) -> list[str]:
    """Prints the figures, and returns the misses."""
    from benchmarks.pages_addresses import DASHBOARDS, Examples, addresses
    from benchmarks.pages_pool import agents_reporting
    from matchmaking.models import Pool

    pool, rows = Pool.objects.get(name="main"), []
    examples = Examples.of(pool)
    with agents_reporting(pool), web_server() as server:
        visitors = [Visitor(server, name) for name in ("admin", examples.user)]
        visitors[0].fetch("/sign-in/", {})  # The server imports its views at its first request.
        click.echo(ROW.format("MEDIAN", "95TH", "SLOWEST", "CPU", "MILLISECONDS FOR"))
        for address in filter(re.compile(only).search, addresses(examples)):
            rows.append(row := Row.fetched(address, visitors, fetches))
            figures = (*(percentile(row.times, share) for share in (50, 95, 100)), row.cpu)
            click.echo(ROW.format(*(f"{each:.0f}" for each in figures), address))
        polled = [Row.refreshed(each, visitors, DASHBOARDS_OPEN) for each in DASHBOARDS]

    times = [each for row in rows for each in row.times]
    within = sum(each < TARGET_MS for each in times) / max(1, len(times))
    click.echo(f"All {len(times):,} fetches: 95th percentile {percentile(times, 95):.0f} ms.")
    click.echo(f"Under {TARGET_MS} ms: {within:.1%} of them.")
    misses = [
        f"{row.address} {'is refused' if math.inf in row.times else f'takes over {TARGET_MS} ms'}."
        for row in rows
        if percentile(row.times, 95) >= TARGET_MS or math.inf in row.times
    ]
    for row in polled:
        cores = row.cpu / 1000 * DASHBOARDS_OPEN / REFRESH_SECONDS
        click.echo(sentence := f"{DASHBOARDS_OPEN} open on {row.address}: {cores:.2f} of a core.")
        misses += [sentence] if cores >= TARGET_CORES else []
    return misses


if __name__ == "__main__":
    main()
