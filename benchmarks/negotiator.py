"""`python -m benchmarks.negotiator`: the engine alone, on pools read from files."""

import sys
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.cycles import Cycle, by_condor, by_poolweb, has_condor
from benchmarks.targets import misses
from benchmarks.workloads import LEAST_SCALE, SCALES, write_pools

ROW = "{:<16}{:>7}{:>10}{:>9}{:>13}{:>16}{:>10}{:>9}{:>13}"
HEADINGS = ("POOL", "CPU S", "X CAMPUS", "MATCHES", "PREEMPTIONS")
CONDOR_HEADINGS = ("HTCONDOR CPU S", "SPEED-UP", "MATCHES", "PREEMPTIONS")


@click.command()
@click.option("--no-condor", is_flag=True, help="Even where HTCondor is installed.")
@click.option("--scale", type=click.FloatRange(LEAST_SCALE), default=1.0, help="Of every pool.")
@click.option("--runs", type=click.IntRange(1), default=3, help="The median of so many counts.")
def main(no_condor: bool, scale: float, runs: int) -> None:
    """Time one negotiation cycle on each pool. Exits 1 if a target is missed."""
    condor = has_condor() and not no_condor
    with TemporaryDirectory() as root:
        pools = write_pools(Path(root), scale)
        condors = {name: by_condor(pools[name]) for name in SCALES if condor}
        # The pools take turns, so that a busy minute does not fall on one alone.
        rounds = [{name: by_poolweb(pool) for name, pool in pools.items()} for _ in range(runs)]
    ours = {name: _median([each[name] for each in rounds]) for name in pools}
    _print_table(ours, condors)
    missed = list(misses(ours, condors))
    for sentence in missed:
        click.echo(f"Missed: {sentence}")
    sys.exit(1 if missed else 0)


def _median(cycles: list[Cycle]) -> Cycle:
    return sorted(cycles, key=attrgetter("cpu_seconds"))[len(cycles) // 2]


def _print_table(ours: Mapping[str, Cycle], condors: Mapping[str, Cycle]) -> None:
    blank = ("",) * len(CONDOR_HEADINGS)
    click.echo(ROW.format(*HEADINGS, *(CONDOR_HEADINGS if condors else blank)).rstrip())
    for name, cycle in ours.items():
        theirs = _cells(condors[name], cycle) if name in condors else blank
        click.echo(ROW.format(name, *_cells(cycle, ours["campus"]), *theirs).rstrip())


def _cells(cycle: Cycle, base: Cycle) -> tuple[str, ...]:
    seconds, ratio = cycle.cpu_seconds, cycle.cpu_seconds / base.cpu_seconds
    return f"{seconds:.2f}", f"{ratio:.1f}", str(cycle.matches.total()), str(cycle.preemptions)


if __name__ == "__main__":
    main()
