"""Reads options as HTCondor's tools spell them, for the commands that stand in for those."""

import re

import click

COUNTERPARTS = {
    *("q", "history", "status", "userprio", "submit", "tail"),
    *("hold", "release", "rm", "qedit", "drain"),
}
_WHY = "`poolweb why JOB` says why a job waits."
_EVERYONE = "Everyone's jobs are listed, from every schedd."
# What to do in place of an option that has no namesake here.
ADVICE = {
    ("q", "--analyze"): _WHY,
    ("q", "--better-analyze"): _WHY,
    ("q", "--allusers"): _EVERYONE,
    ("q", "--global"): _EVERYONE,
    ("q", "--run"): "`poolweb q --why` shows where each job runs.",
    ("rm", "--all"): "Name an owner, or give `--constraint true`.",
    ("status", "--avail"): """Write `--constraint 'State == "Unclaimed"'`.""",
    ("submit", "--append"): "Write NAME=VALUE after the file's name.",
    ("submit", "--batch-name"): "Write batch_name=NAME after the file's name.",
    ("drain", "--cancel"): "`poolweb resume MACHINE` ends a drain.",
    ("userprio", "--setfactor"): "Write `poolweb userprio USER --factor N`.",
}


def with_two_dashes(name: str, command: click.Command, words: list[str]) -> list[str]:
    """`-constraint` becomes `--constraint`, which click would read as `-c`, `-o` and so on."""
    if name not in COUNTERPARTS:
        return words
    options = [each for each in command.params if isinstance(each, click.Option)]
    with_value = {spelling for each in options if not each.is_flag for spelling in each.opts}
    result: list[str] = []
    is_value = False
    for place, typed in enumerate(words):
        if typed == "--" and not is_value:
            return result + words[place:]
        word = f"-{typed}" if not is_value and re.fullmatch(r"-[a-z][a-z:-]+", typed) else typed
        if not is_value and (name, word) in ADVICE:
            raise click.UsageError(f"There is no option {typed}. {ADVICE[name, word]}")
        result.append(word)
        is_value = not is_value and word in with_value
    return result
