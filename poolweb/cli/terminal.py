"""Printing tables and times, with other people's text made harmless."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

# Each column's heading, and how to get its cell from an ad. A heading that starts with > is
# aligned to the right.
Columns = Mapping[str, Callable[[dict[str, Any]], object]]

LAST_MOMENT = 2**37  # in the year 6325


def printable(text: str, *, keep_lines: bool = False) -> str:
    """Control characters would let a job's name move the cursor of whoever lists it."""
    kept = "\n" if keep_lines else ""
    return "".join(each if each.isprintable() or each in kept else "?" for each in text)


def print_verbatim(text: str) -> None:
    """Exactly for a file or a pipe, and harmless on a terminal."""
    if sys.stdout.isatty():
        text = "\t".join(printable(cell, keep_lines=True) for cell in text.split("\t"))
    click.echo(text.encode(errors="surrogateescape"), nl=False)


def print_ads(ads: Sequence[dict[str, Any]], columns: Columns, *, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(ads, indent=2))
        return
    rows = [[heading.lstrip(">") for heading in columns]]
    rows += [[printable(str(cell(ad))) for cell in columns.values()] for ad in ads]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.rjust if heading.startswith(">") else str.ljust for heading in columns]
    for row in rows:
        cells = (align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True))
        click.echo("  ".join(cells).rstrip())


def moment(timestamp: object) -> str:
    if not isinstance(timestamp, int | float) or not 0 < timestamp < LAST_MOMENT:
        return "-"
    return datetime.fromtimestamp(timestamp, UTC).astimezone().strftime("%Y-%m-%d %H:%M")


def iso_moment(text: str | None) -> str:
    """A time as the API writes it."""
    return moment(text and datetime.fromisoformat(text).timestamp())


def duration(seconds: float) -> str:
    """As HTCondor's tools print it: days+hours:minutes:seconds."""
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24}+{hours % 24:02}:{minute:02}:{second:02}"


def pointer(text: str, offset: int, end: int = 0) -> str:
    """The line of `text` around `offset`, marked from that character up to `end`."""
    start = max(text.rfind("\n", 0, offset) + 1, offset - 60)
    line = text[start : offset + 30].partition("\n")[0]
    rest = "~" * (min(end, start + len(line)) - offset - 1)
    return f"  {printable(line)}\n  {' ' * (offset - start)}^{rest}"
