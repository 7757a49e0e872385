"""Text that is no expression, with the repair where it is plain."""

import re

from matchmaking.classad import ClassAdSyntaxError, Span
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.reading import Problem
from matchmaking.engine.lint.standard import MB, UNITS

TOKEN = re.compile(r"=[<>]|===|<>|[\w.]+|\S")
SIZE = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([KMGT])i?B?\b", re.I)
CURLY = re.compile(
    '[\u201c\u201d\u201e\u2018\u2019]([^\u201c\u201d\u2018\u2019"\n]*)[\u201c\u201d\u2019"]'
)
REPAIRS = {
    "=": "==",
    "=>": ">=",
    "=<": "<=",
    "<>": "!=",
    "===": "=?=",
    "!==": "=!=",
    "and": "&&",
    "or": "||",
    "not": "!",
    "\u2013": "-",
    "\u2014": "-",
    "\u2212": "-",
}
MISSPELT = re.compile(r"[=!]==|=[<>]|<>|\bnot\b", re.I)


def syntax_problem(error: ClassAdSyntaxError) -> Problem:
    text, at = error.text, error.offset
    message = f"{error.message}. It cannot be used as it is."
    if not text[at:].strip():
        end = len(text.rstrip())
        return Problem("syntax", Span(max(0, end - 1), end), message)
    span, repair = _repair(text, at)
    if repair in ("=?=", "=!="):
        message = f"There is no operator {text[span.start : span.end]}. It cannot be used as it is."
    fix = Fix(f"Write {repair}", repair) if repair else None
    return Problem("assignment" if repair == "==" else "syntax", span, message, fix)


def _repair(text: str, at: int) -> tuple[Span, str | None]:
    # The parser stops at the second half of `<>`, and at the word after `not` or after a number.
    for found in MISSPELT.finditer(text, max(0, at - 5), at + 3):
        if found.start() <= at and not text[found.end() : at].strip():
            return Span(*found.span()), REPAIRS[found[0].lower()]
    for found in SIZE.finditer(text, max(0, at - 20)):
        if found.start() <= at < found.end():
            return Span(*found.span()), size_in(found, _unit_near(text, at))
    if curly := CURLY.match(text, at):
        return Span(*curly.span()), f'"{curly[1]}"'
    word = token[0] if (token := TOKEN.match(text, at)) else text[at]
    return Span(at, at + len(word)), REPAIRS.get(word.lower())


def size_in(size: re.Match[str], unit: int) -> str:
    """A match of SIZE, as a number of units of that many bytes."""
    return str(round(float(size[1]) * 1024 ** (1 + "KMGT".index(size[2].upper())) / unit))


def _unit_near(text: str, at: int) -> int:
    named = [it for it in re.finditer(r"\w+", text) if it[0].lower() in UNITS]
    closest = min(named, key=lambda it: min(abs(it.start() - at), abs(it.end() - at)), default=None)
    return UNITS[closest[0].lower()] if closest else MB
