"""`poolweb negotiate`: one cycle on a folder of ads, with no server."""

import gc
import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.plan import Match, Plan, Waiting
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.previews.tenants import label_of
from matchmaking.engine.settings.negotiator import Policy, SettingError
from matchmaking.formats.wording import counted
from poolweb.cli import previews
from poolweb.cli.pool_folder import read_config, read_snapshot
from poolweb.cli.terminal import Columns, print_ads, printable

MATCH_COLUMNS: Columns = {
    "JOB": lambda match: match["job"],
    "USER": lambda match: match["user"],
    "SLOT": lambda match: match["slot"],
    "PREEMPTS": lambda match: f"by {match['preempts']}" if match["preempts"] else "",
}
WAITING_COLUMNS: Columns = {
    ">WAITING": lambda alike: len(alike["jobs"]),
    "FIRST": lambda alike: alike["jobs"][0],
    "WHY": lambda alike: alike["reason"],
}


@click.command("negotiate")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="NAME=EXPR",
    help="Show what this edit would change. It may be given more than once.",
)
@click.option("--why", metavar="JOB", help="Explain one job; with --set, under the edit.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
def negotiate_command(
    folder: Path, assignments: tuple[str, ...], why: str | None, as_json: bool
) -> None:
    """Run one negotiation cycle on the ads in FOLDER.

    It holds slots.ads and jobs.ads, as `condor_status -long` and `condor_q -long` print them,
    and may hold userprio.ads and condor_config.
    """
    config, now = read_config(folder), time.time()
    for warning in config.warnings:
        click.echo(printable(str(warning)), err=True)
    try:
        policy = config.policy()
    except SettingError as error:
        raise config.refusal(error) from None
    snapshot = read_snapshot(folder, policy)
    edit = None
    if assignments:
        from poolweb.cli.offline_edits import OfflineEdit

        edit = OfflineEdit(config, assignments, snapshot, now)
        snapshot, policy = edit.snapshot, edit.policy
        for sentence in (*edit.warnings, *edit.findings()):
            click.echo(printable(sentence, keep_lines=True), err=True)

    plan, seconds = _timed_cycle(snapshot, policy, now)
    if why is not None:
        from poolweb.cli.why_offline import print_why

        print_why(snapshot, policy, plan, why, now, as_json)
        return
    result: dict[str, Any] = describe(plan, snapshot) | {"cycle_cpu_s": round(seconds, 6)}
    if edit:
        result["preview"] = asdict(edit.preview(plan))
    if as_json:
        click.echo(json.dumps(result))
        return
    _print_tables(result)
    if edit:
        click.echo("\nCompared with the cycle without the edit:\n")
        click.echo(previews.describe(result["preview"]))


def _timed_cycle(snapshot: Snapshot, policy: Policy, now: float) -> tuple[Plan, float]:
    gc.freeze()  # The ads live until the command ends, so the collector need not walk them.
    started = time.process_time()
    plan = negotiate(snapshot, policy, now)
    seconds = time.process_time() - started
    gc.unfreeze()
    return plan, seconds


def describe(plan: Plan, snapshot: Snapshot) -> dict[str, Any]:
    def job_id(job: int) -> str:
        return label_of(snapshot.jobs[job])

    def match(each: Match) -> dict[str, object]:
        return {
            "job": job_id(each.job),
            "user": each.submitter,
            "slot": str(snapshot.slots[each.slot].evaluate("Name")),
            "preempts": each.preempts,
        }

    def waiting(each: Waiting) -> dict[str, object]:
        return {"jobs": list(map(job_id, each.jobs)), "cause": each.cause, "reason": each.sentence}

    return {"matches": list(map(match, plan.matches)), "waiting": list(map(waiting, plan.waiting))}


def _print_tables(result: dict[str, Any]) -> None:
    for rows, columns in (result["matches"], MATCH_COLUMNS), (result["waiting"], WAITING_COLUMNS):
        if rows:
            print_ads(rows, columns, as_json=False)
            click.echo()
    matched = counted(len(result["matches"]), "job")
    waiting = sum(len(alike["jobs"]) for alike in result["waiting"])
    click.echo(f"{matched} matched and {waiting:,} waiting, in {result['cycle_cpu_s']:.3f} CPU s.")
