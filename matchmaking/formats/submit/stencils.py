"""Most large submits only put each job's number into its arguments and file names.

The rules for those treat any number as plain text, so they are run once, on stand-ins.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit.description import Description
from matchmaking.formats.submit.report import Report
from matchmaking.formats.submit.rules import Attributes, Rule

# The commands whose attribute is their text. With `arguments`, these have stencils.
TEXT_COMMANDS = ("output", "error")
_NUMBERS = ("process", "procid", "step", "row", "itemindex")
_STEM = "73105829461"
_STAND_INS = {name: f"{_STEM}{at}" for at, name in enumerate(_NUMBERS)}


class Stencil(NamedTuple):
    patterns: dict[str, str]  # for `str.format`, by attribute
    cost: int  # the work that the rules would take for each job

    def filled(self, bound: Mapping[str, str]) -> Attributes:
        return {name: pattern.format_map(bound) for name, pattern in self.patterns.items()}


def stencil_of(
    rules: Sequence[Rule], description: Description, own_names: Sequence[str], first: Attributes
) -> Stencil | None:
    """None if the rules compute anything, or read one of the queue statement's `own_names`."""
    macros, report, trial = description.macros, description.report, Report()
    bound, asked, made = macros.bound, macros.asked, {}
    macros.bound, macros.asked, description.report = bound | _STAND_INS, set(), trial
    try:
        with suppress(FormatError):
            made = {name: text for rule in rules for name, text in rule(description).items()}
        computes = any(name.startswith("$") or _STEM in name for name in macros.asked)
        if not made or computes or not macros.asked.isdisjoint(map(str.lower, own_names)):
            return None
    finally:
        macros.bound, macros.asked, description.report = bound, asked, report
    stencil = Stencil({name: _pattern(str(text)) for name, text in made.items()}, trial.spent)
    # The text itself could hold a stand-in.
    return stencil if stencil.filled(bound).items() <= first.items() else None


def _pattern(text: str) -> str:
    pattern = text.replace("{", "{{").replace("}", "}}")
    for name, stand_in in _STAND_INS.items():
        pattern = pattern.replace(stand_in, f"{{{name}}}")
    return pattern
