"""`poolweb negotiate`: one cycle on a folder of ads, with no server."""

import gc
import json
import os
import socket
import time
from pathlib import Path
from typing import Any

import click

from matchmaking.classad import ClassAd, as_number
from matchmaking.engine.negotiate import negotiate
from matchmaking.engine.plan import Match, Plan, Waiting
from matchmaking.engine.policy import Policy, SettingError, false_limits
from matchmaking.engine.slot_ads import detected_macros
from matchmaking.engine.snapshot import Snapshot, Standing
from matchmaking.engine.usage import BEST_REAL_PRIORITY
from matchmaking.formats.ads.long import read_long
from matchmaking.formats.config.defaults import DEFAULTS
from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.formats.macros import Macros
from matchmaking.formats.text import decode
from poolweb.agent.machine import measure_hardware
from poolweb.cli.config import ConfigFiles
from poolweb.cli.terminal import Columns, counted, print_ads, printable

DEFAULT_DOMAIN = "example.org"
OWN_PREFIX = "negotiator."  # NEGOTIATOR.NAME wins over NAME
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
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
def negotiate_command(folder: Path, as_json: bool) -> None:
    """Run one negotiation cycle on the ads in FOLDER.

    It holds slots.ads and jobs.ads, as `condor_status -long` and `condor_q -long` print them,
    and may hold userprio.ads and condor_config.
    """
    policy = read_policy(folder)
    snapshot = read_snapshot(folder, policy)
    gc.freeze()  # The ads live until the command ends, so the collector need not walk them.
    started = time.process_time()
    plan = negotiate(snapshot, policy, time.time())
    seconds = time.process_time() - started
    gc.unfreeze()
    result = describe(plan, snapshot) | {"cycle_cpu_s": round(seconds, 6)}
    if as_json:
        click.echo(json.dumps(result))
    else:
        _print_tables(result)


def read_policy(folder: Path) -> Policy:
    path = folder / "condor_config"
    if not path.exists():
        return Policy.from_settings({})
    built_in = detected_macros(socket.gethostname(), measure_hardware(folder, None))
    config = ConfigFiles(str(path)).read(Macros(DEFAULTS | built_in, environ=os.environ))
    settings = {name.lower(): text for name, text in config.knobs().items()}
    warnings, places = list(config.warnings), dict(config.places)
    for name in [name for name in settings if name.startswith(OWN_PREFIX)]:
        plain = name.removeprefix(OWN_PREFIX)
        settings[plain], places[plain] = settings.pop(name), places[name]

    def place_of(name: str) -> Place:
        return places.get(name.lower(), Place(str(path)))

    for name in sorted(false_limits(settings)):
        del settings[name]
        warnings.append(Notice(place_of(name), f"{name.upper()} is no concurrency limit."))
    for warning in warnings:
        click.echo(printable(str(warning)), err=True)
    try:
        return Policy.from_settings(settings)
    except SettingError as error:
        raise FormatError(place_of(error.name), printable(str(error))) from None


def read_snapshot(folder: Path, policy: Policy) -> Snapshot:
    slots, jobs = (_ads(folder / name) for name in ("slots.ads", "jobs.ads"))
    priorities = folder / "userprio.ads"
    users = _ads(priorities) if priorities.exists() else []
    standings = {
        name: _standing(ad, policy)
        for ad in users
        if isinstance(name := ad.evaluate("Name"), str) and "@" in name
    }
    names = (name for job in jobs if isinstance(name := job.evaluate("User"), str) and "@" in name)
    known = next(names, None) or next(iter(standings), DEFAULT_DOMAIN)
    return Snapshot(slots, jobs, standings, domain=known.rpartition("@")[2])


def describe(plan: Plan, snapshot: Snapshot) -> dict[str, Any]:
    def job_id(job: int) -> str:
        return ".".join(str(snapshot.jobs[job].evaluate(name)) for name in ("ClusterId", "ProcId"))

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


def _standing(ad: ClassAd, policy: Policy) -> Standing:
    priority, factor, floor, ceiling = (
        as_number(ad.evaluate(name)) for name in ("Priority", "PriorityFactor", "Floor", "Ceiling")
    )
    factor = factor or policy.default_factor
    return Standing(
        priority=priority or BEST_REAL_PRIORITY * factor,
        factor=factor,
        floor=floor or 0,
        ceiling=None if ceiling is None or ceiling < 0 else ceiling,
    )


def _ads(path: Path) -> list[ClassAd]:
    try:
        text = decode(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise FormatError(Place(str(path)), "there is no such file") from None
    except OSError as error:
        raise FormatError(Place(str(path)), f"it cannot be read: {error.strerror}") from None
    return list(read_long(text, str(path)))
