"""Pointing at the character that a syntax error is about."""

from dataclasses import dataclass

CHARACTERS_AROUND = 60


@dataclass(frozen=True)
class Pointer:
    """The line with a syntax error, split around the character to blame."""

    field: str
    line: int
    column: int
    before: str
    character: str
    after: str

    @classmethod
    def at(cls, field: str, text: str, offset: int) -> "Pointer":
        before, rest = text[:offset].rpartition("\n")[2], text[offset:].partition("\n")[0]
        line = text.count("\n", 0, offset) + 1
        shown = before[-CHARACTERS_AROUND:], rest[:1] or " ", rest[1:CHARACTERS_AROUND]
        return cls(field, line, len(before) + 1, *shown)
