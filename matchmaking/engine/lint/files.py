"""Findings at their line and column in a file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from matchmaking.engine.lint.checking import Found
from matchmaking.engine.lint.findings import Finding
from matchmaking.formats.errors import Notice, Place
from matchmaking.formats.macros.statements import place_within

MAX_FINDINGS = 100


class FileFinding(NamedTuple):
    name: str  # of the setting or the command
    place: Place
    finding: Finding

    @property
    def notice(self) -> Notice:
        return Notice(self.place, self.finding.advice)

    def to_json(self) -> dict[str, object]:
        return {"name": self.name, **asdict(self.place), **asdict(self.finding)}


def in_files(found: Sequence[Found], texts: Mapping[str, str]) -> list[FileFinding]:
    """`texts` are the files, by name. Each finding comes once, in the files' order."""
    lines = {name: text.split("\n") for name, text in texts.items()} if found else {}
    placed: dict[tuple[Place, str], FileFinding] = {}
    for definition, finding in found:
        place = definition.place
        if place is None or len(placed) == MAX_FINDINGS:
            continue
        if place.file in lines:
            place = place_within(lines[place.file], place, definition.text[: finding.start])
        placed.setdefault((place, finding.code), FileFinding(definition.name, place, finding))
    return sorted(placed.values(), key=lambda it: (it.place.file, it.place.line, it.place.column))
