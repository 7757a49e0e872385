"""Warning that a list comes from an HTCondor daemon that has not answered lately."""

from collections.abc import Iterable, Mapping
from typing import Any

import click

from poolweb.cli.terminal import iso_moment, printable

MOST_NAMED = 3


def warn_of_old_data(daemons: Iterable[Mapping[str, Any]], kind: str) -> None:
    stale = [each for each in daemons if each["kind"] == kind and each["is_stale"]]
    for each in stale[:MOST_NAMED]:
        daemon = printable(f"{kind} {each['name']}".strip())
        state = f"was last read {iso_moment(each['read_at'])}" if each["read_at"] else "is unread"
        click.echo(f"Warning: this is out of date. The {daemon} {state}.", err=True)
    if more := len(stale[MOST_NAMED:]):
        click.echo(f"Warning: and so for {more:,} more.", err=True)
