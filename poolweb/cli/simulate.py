"""`poolweb simulate`: a folder's jobs replayed with and without an edit, with no server."""

import time
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import click

from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.engine.simulation import workload
from matchmaking.engine.simulation.ads import amount
from matchmaking.engine.simulation.comparison import ASSUMPTIONS, Comparison, Waits
from matchmaking.engine.simulation.figures import simulate
from matchmaking.engine.simulation.run_times import RunTimes
from matchmaking.engine.simulation.setup import Setup
from matchmaking.formats.wording import counted
from poolweb.cli.offline_edits import ASSIGNMENT, OfflineEdit
from poolweb.cli.pool_folder import read_config, read_snapshot
from poolweb.cli.progress import Progress
from poolweb.cli.terminal import Columns, print_ads, printable

WAIT_COLUMNS: Columns = {
    "JOBS OF": lambda row: row["label"],
    ">COUNT": lambda row: f"{row['jobs']:,}",
    "PRESENT: MEDIAN, 90%": lambda row: _waits(row["present"]),
    "PROPOSED: MEDIAN, 90%": lambda row: _waits(row["proposed"]),
}


@click.command("simulate")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--set",
    "assignments",
    metavar="NAME=EXPR",
    multiple=True,
    required=True,
    help="A setting of the proposed policy. May be repeated.",
)
@click.option(
    "--since",
    type=click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M"]),
    help="Replay the jobs from this local time on, instead of the queue.",
)
@click.option(
    "--hours",
    type=click.IntRange(1, workload.MOST_HOURS),
    default=workload.DEFAULT_HOURS,
    show_default=True,
)
@click.option(
    "--default-minutes",
    type=click.IntRange(1, workload.MOST_DEFAULT_MINUTES),
    default=workload.DEFAULT_MINUTES,
    show_default=True,
    help="The run time of a job of which nothing is known.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
def simulate_command(
    folder: Path,
    assignments: tuple[str, ...],
    since: datetime | None,
    hours: int,
    default_minutes: int,
    as_json: bool,
) -> None:
    """Replay the jobs in FOLDER under its policy, and under an edit of it.

    FOLDER is as for `poolweb negotiate`. Append `condor_history -long` to its jobs.ads for
    better run times, and for --since.
    """
    config = read_config(folder)
    try:
        policy, settings = config.policy(), PoolSettings.read(config.macros)
    except SettingError as error:
        raise config.refusal(error) from None
    pool = read_snapshot(folder, policy)
    stamps = (amount(slot, "MyCurrentTime", 0) for slot in pool.slots)
    now = int(max(stamps, default=0) or time.time())
    edit = OfflineEdit(config, assignments, pool, now)
    for warning in (*config.warnings, *edit.warnings):
        click.echo(printable(str(warning)), err=True)
    changes = {each[1]: each[2] for each in map(ASSIGNMENT.fullmatch, assignments) if each}
    try:
        edited = PoolSettings.read(config.edited(changes).macros)
    except SettingError as error:
        raise click.ClickException(printable(str(error))) from None
    present = Setup(pool.slots, pool.standings, pool.domain, policy, settings, now)
    proposed = replace(present, slots=edit.snapshot.slots, policy=edit.policy, settings=edited)

    times = RunTimes(pool.jobs, 60 * default_minutes, now)
    if since is None:
        jobs = workload.present_queue(pool.slots, pool.jobs, times, now, hours)
    else:
        jobs = workload.past_hours(pool.jobs, times, int(since.timestamp()), hours, now)
    if not jobs.tasks:
        raise click.ClickException("No job was queued then." if since else "The queue is empty.")
    with Progress() as progress:
        result = simulate(
            present,
            proposed,
            jobs,
            lambda done: progress.show(f"Simulating: {done // 0.25 / 4:.0%}"),
        )
    if as_json:
        click.echo(result.model_dump_json())
    else:
        _print(result)


def _print(result: Comparison) -> None:
    click.echo(printable(result.headline) + "\n")
    if rows := [*result.by_length, *result.by_size, *result.by_user]:
        print_ads([dict(row) for row in rows], WAIT_COLUMNS, as_json=False)
        click.echo()
    for name, each in ("Present", result.present), ("Proposed", result.proposed):
        click.echo(
            f"{name}: {each.utilisation:g}% used, {counted(each.completed, 'job')} completed, "
            f"{each.preempted:,} preempted, {each.evicted:,} evicted ({each.held:,} held), "
            f"{each.lost_core_hours:,.1f} core-hours lost."
        )
    click.echo("\nRun times:")
    for basis, count in result.run_times.items():
        if count:
            click.echo(f"  {counted(count, 'job')}: {ASSUMPTIONS[basis]}")


def _waits(waits: Waits) -> str:
    never = f" ({waits.never_started:,} never started)" if waits.never_started else ""
    return f"{waits.median}, {waits.p90}{never}"
