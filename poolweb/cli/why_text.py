"""An explanation as text, from the form that the API gives it."""

import json
import shlex
from typing import Any

import click

from matchmaking.formats.wording import counted
from poolweb.cli.terminal import Columns, print_ads, printable

RIVAL_COLUMNS: Columns = {
    "USER": lambda rival: rival["name"],
    ">PRIORITY": lambda rival: f"{rival['priority']:.2f}",
    ">HOLDS": lambda rival: f"{rival['slots']:,}",
    "SERVED FIRST": lambda rival: "yes" if rival["is_waiting"] else "",
}
COUNTS = ("stops", "true", "false", "undefined", "error", "not_asked")


def print_explanation(explanation: dict[str, Any], *, as_json: bool, can_edit: bool) -> None:
    if as_json:
        click.echo(json.dumps(explanation, indent=2))
        return
    _say(f"Job {explanation['job']} is {explanation['status']}. {explanation['sentence']}")
    if not (analysis := explanation["analysis"]):
        return
    if analysis["funnel"]:
        click.echo()
    for step in analysis["funnel"]:
        _say(f"{step['slots']:>9,}  {step['label']}")
    if analysis["changes"]:
        click.echo("\nWhat would help")
    for change in analysis["changes"]:
        _say(f"  {change['sentence']}")
        if can_edit:
            _say(f"    poolweb qedit {shlex.join([explanation['job'], *change['assignments']])}")
    for table in analysis["tables"]:
        _print_table(table, (*COUNTS, "true_now") if analysis["partitionable"] else COUNTS)
    if analysis["rivals"]:
        click.echo()
        _say(f"Who is ahead of {analysis['submitter']}, at priority {analysis['priority']:.2f}")
        print_ads(analysis["rivals"], RIVAL_COLUMNS, as_json=False)
    if analysis["own_ahead"] and analysis["is_suited"]:
        click.echo(f"\nIts owner has {counted(analysis['own_ahead'], 'idle job')} ahead of it.")
    for note in analysis["notes"]:
        click.echo()
        _say(note)


def _print_table(table: dict[str, Any], counts: tuple[str, ...]) -> None:
    click.echo()
    _say(table["title"])
    widths = {name: max(len(name), 6) + 1 for name in counts}
    click.echo("".join(name.upper().rjust(width) for name, width in widths.items()) + "  CLAUSE")
    indent = " " * (sum(widths.values()) + 4)
    for clause in table["clauses"]:
        cells = "".join(f"{clause[name]:>{width},}" for name, width in widths.items())
        alike = f"  (and {clause['alike']:,} like it)" if clause["alike"] else ""
        _say(f"{cells}  {clause['text']}{alike}")
        for line in (*clause["missing"], *(clause["values"] if clause["stops"] else ())):
            _say(indent + line)
    if table["unlisted"]:
        click.echo(f"{table['unlisted']:>{widths['stops']},}  by clauses that are not listed")


def _say(line: str) -> None:
    click.echo(printable(line))
