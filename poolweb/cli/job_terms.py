"""Jobs' names and statuses, as the commands that bring output need them."""

import re

import click

REMOVED, COMPLETED, HELD = 3, 4, 5
ENDED = (REMOVED, COMPLETED)


def job_name(text: str) -> str:
    """Checked here because it becomes part of an address."""
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?(@[\w.@-]+)?", text):
        raise click.BadParameter(f"{text!r} names no job: write 12.3, or 12 for a submission.")
    return text


def at_schedd(name: str) -> str:
    """The part of `12.3@SCHEDD` that says which of an HTCondor pool's schedds is meant."""
    return "".join(name.partition("@")[1:])


constraint_option = click.option(
    "--constraint", default="", metavar="EXPR", help="Only the jobs for which this is true."
)


def jobs_and_owners(words: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """As for condor_q, a word that is no job's number is an owner."""
    jobs = [word for word in words if word.partition("@")[0].replace(".", "").isdigit()]
    return jobs, [word for word in words if word not in jobs]
