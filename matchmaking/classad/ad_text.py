"""Reads a whole ad from text."""

import re

from matchmaking.classad.ad import ClassAd, Stored
from matchmaking.classad.errors import ClassAdSyntaxError
from matchmaking.classad.nodes import Record
from matchmaking.classad.parser import parse

_NEW_SYNTAX = re.compile(r"\s*+(?:\[|//|/\*)")
_LINE = re.compile(r"^[^\S\n]*+([^#\s].*)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"([A-Za-z_][\w.]*+)\s*+=(?![=?]|!=)", re.ASCII)


def parse_ad(text: str) -> ClassAd:
    """One ad, as `[a = 1; b = 2]` or as lines of `Name = expression`."""
    if not _NEW_SYNTAX.match(text):
        return ClassAd(dict(map(_old_attribute, _LINE.finditer(text))))
    record = parse(text)
    if not isinstance(record, Record):
        raise ClassAdSyntaxError("Expected one ad, such as [a = 1]", text, record.span.start)
    return ClassAd(dict(record.attributes))


def _old_attribute(line: re.Match[str]) -> tuple[str, Stored]:
    assignment = _ASSIGNMENT.match(line[1])
    if not assignment:
        raise ClassAdSyntaxError("Expected Name = expression", line.string, line.start(1))
    try:
        return assignment[1], parse(line[1][assignment.end() :], old_syntax=True)
    except ClassAdSyntaxError as error:
        offset = line.start(1) + assignment.end() + error.offset
        raise ClassAdSyntaxError(error.message, line.string, offset) from None
