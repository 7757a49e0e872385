"""Reads ads as `-long` prints them: `Name = expression` lines, and a blank line after each ad."""

import re
from collections.abc import Iterator
from functools import lru_cache

from matchmaking.classad import ClassAd, ClassAdSyntaxError, as_stored, parse
from matchmaking.classad.ad import Stored
from matchmaking.formats.errors import FormatError, Place

_ASSIGNMENT = re.compile(r"\s*+([A-Za-z_][\w.]*+)\s*+=(?![=?]|!=)\s*+", re.ASCII)
# Most values that differ from ad to ad are one of these, and need no parser.
_PLAIN = re.compile(r'(?P<integer>0|[1-9][0-9]{0,17})|"(?P<string>[^"\\\0]{0,4096})"')
_LONGEST_REMEMBERED = 4096


def read_long(text: str, file: str) -> Iterator[ClassAd]:
    """Raises FormatError. Ads share the value of a line that they have in common."""
    attributes: dict[str, Stored] = {}
    for number, line in enumerate(text.split("\n"), start=1):
        if not line or line.isspace():
            if attributes:
                yield ClassAd(attributes)
                attributes = {}
            continue
        try:
            found = _remembered(line) if len(line) <= _LONGEST_REMEMBERED else _attribute(line)
        except ClassAdSyntaxError as error:
            raise FormatError(Place(file, number), str(error)) from None
        if found:
            attributes[found[0]] = found[1]
    if attributes:
        yield ClassAd(attributes)


def _attribute(line: str) -> tuple[str, Stored] | None:
    """None for a comment."""
    assignment = _ASSIGNMENT.match(line)
    if not assignment:
        if line.lstrip().startswith("#"):
            return None
        raise ClassAdSyntaxError("Expected Name = expression", line, 0)
    name, text = assignment[1], line[assignment.end() :].rstrip()
    if plain := _PLAIN.fullmatch(text):
        return name, int(text) if plain["integer"] else plain["string"]
    try:
        return name, as_stored(parse(text, old_syntax=True))
    except ClassAdSyntaxError as error:
        raise ClassAdSyntaxError(error.message, line, assignment.end() + error.offset) from None


_remembered = lru_cache(maxsize=2**16)(_attribute)
