"""`poolweb config`: what an HTCondor config file amounts to."""

import json
import os
import socket
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from matchmaking.classad import ClassAd
from matchmaking.engine.lint import lint_config
from matchmaking.engine.machines.layout import LayoutError, lay_out, machine_totals
from matchmaking.engine.machines.slot_ads import (
    detected_macros,
    identity_attributes,
    machine_attributes,
    size_attributes,
)
from matchmaking.engine.settings.checks import check_scopes
from matchmaking.engine.settings.config_import import SortedConfig, sort_config
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import Scopes, merged
from matchmaking.formats.config.defaults import DEFAULTS, IMPLIED
from matchmaking.formats.errors import Notice, Place
from matchmaking.formats.macros import Macros
from matchmaking.formats.protocol import Hardware
from poolweb.agent.machine import measure_hardware
from poolweb.cli.config_files import CONFIG_FILE, ConfigFiles
from poolweb.cli.terminal import print_ads, printable

SLOT_COLUMNS = {
    "NAME": lambda slot: slot["Name"],
    "TYPE": lambda slot: slot["SlotType"],
    ">CPUS": lambda slot: slot["Cpus"],
    ">MEMORY": lambda slot: slot["Memory"],
    ">GPUS": lambda slot: slot["GPUs"],
}


@click.command("config")
@click.argument("file", type=CONFIG_FILE)
@click.option("--cpus", type=click.IntRange(1, 16384), help="In place of this machine's cores.")
@click.option("--memory", type=click.IntRange(1, 2**31 - 1), metavar="MB", help="And its memory.")
@click.option("--knob", "knobs", multiple=True, metavar="NAME", help="Also print this setting.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def config_command(
    file: str, cpus: int | None, memory: int | None, knobs: tuple[str, ...], as_json: bool
) -> None:
    """Expand an HTCondor config file, lint it, and show the slots that it makes."""
    given = {name: size for name, size in (("cpus", cpus), ("memory_mb", memory)) if size}
    hardware = measure_hardware(Path(tempfile.gettempdir()), None).model_copy(update=given)
    host = socket.gethostname()
    start = Macros(DEFAULTS | detected_macros(host, hardware), environ=os.environ)
    config = ConfigFiles(file).read(start)
    expanded = config.knobs()
    for name in knobs:
        text = config.expanded(name) or IMPLIED.get(name.upper(), config.expanded(name))
        if text is not None and name.lower() not in config.places:
            expanded[name] = text

    settings = sort_config(config, Scopes(), None)
    # Expanded here, since a pool has no environment for $ENV to read.
    scopes = Scopes({name: config.macros.expand(text) for name, text in settings.taken.items()})
    slots, problems = _slots(scopes, host, hardware, settings, file)
    findings = lint_config(config)
    # Lint says the same of these, and at the very character.
    errors = (each for each in findings if each.finding.severity == "error")
    broken = {settings.places.get(each.name.lower()) for each in errors}
    problems = [each for each in problems if each.place not in broken]
    notices = (*settings.warnings, *problems, *(each.notice for each in findings))
    warnings = [str(notice) for notice in notices]
    for warning in warnings:
        click.echo(printable(warning), err=True)
    left_out = {each.name: f"{each.name} {each.why}" for each in settings.left_out}
    if as_json:
        document = {"knobs": expanded, "slots": slots, "warnings": warnings, "left_out": left_out}
        found = [each.to_json() for each in findings]
        click.echo(json.dumps({**document, "findings": found}, indent=2))
    else:
        _print(expanded, left_out, slots)


def _slots(
    scopes: Scopes, host: str, hardware: Hardware, settings: SortedConfig, file: str
) -> tuple[list[dict[str, object]], list[Notice]]:
    """A setting that would stop an import costs only itself here, so that the rest can be seen."""
    problems: list[Notice] = []
    while True:
        try:
            check_scopes(scopes, {host: hardware})
            return _slot_ads(scopes, host, hardware), problems
        except SettingError as error:
            problems.append(
                Notice(settings.places.get(error.name.lower(), Place(file)), str(error))
            )
            rest = merged(scopes.pool, {error.name: None})
            if rest == scopes.pool or isinstance(error, LayoutError):
                return [], problems
            scopes = Scopes(rest)


def _slot_ads(scopes: Scopes, host: str, hardware: Hardware) -> list[dict[str, object]]:
    policy = scopes.for_machine(host, hardware)
    specs, totals = lay_out(policy.macros, hardware), machine_totals(policy.macros, hardware)
    machine = ClassAd(machine_attributes(host, host, hardware, totals, specs))
    machine.update(policy.common)
    ads = []
    for spec in specs:
        ad = ClassAd(policy.for_slot(spec.number, spec.type_number), machine)
        ad.update(identity_attributes(spec.name_on(host), spec.number, spec.type_number, spec.kind))
        ad.update({**spec.resources, **size_attributes(spec.resources)})
        ads.append(ad.to_json())
    return ads


def _print(
    knobs: Mapping[str, str], left_out: Mapping[str, str], slots: list[dict[str, object]]
) -> None:
    for name, text in knobs.items():
        if name not in left_out:
            click.echo(printable(f"{name} = {text}", keep_lines=True))
    if left_out:
        click.echo("\nLeft out of an import:")
        click.echo(printable("\n".join(f"  {why}" for why in left_out.values()), keep_lines=True))
    click.echo()
    print_ads(slots, SLOT_COLUMNS, as_json=False)
