"""Jobs' names and statuses, as the commands that bring output need them."""

import re

import click

REMOVED, COMPLETED, HELD = 3, 4, 5
ENDED = (REMOVED, COMPLETED)


def job_name(text: str) -> str:
    """Checked here because it becomes part of an address."""
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        raise click.BadParameter(f"{text!r} names no job: write 12.3, or 12 for a submission.")
    return text
