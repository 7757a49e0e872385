"""One ad in the new syntax, `[ Name = expression; ... ]`, as `-long:new` prints it."""

import re
from functools import lru_cache

from matchmaking.classad import ClassAd, ClassAdSyntaxError, Expr, Value, parse_ad
from matchmaking.formats.ads.cursor import Cursor
from matchmaking.formats.errors import FormatError

# A bracket or semicolon, and what could hide one.
_PUNCTUATION = re.compile(
    r"""[\[\]();]|"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|//[^\n]*+|/\*.*?(?:\*/|\Z)""",
    re.DOTALL,
)
_CACHED_LENGTH = 2000


def read_new_ad(cursor: Cursor) -> ClassAd:
    """Attributes are parsed one by one, since most of them recur from ad to ad."""
    attributes: dict[str, Value | Expr] = {}
    depth, start = 0, cursor.at + 1
    for found in _PUNCTUATION.finditer(cursor.text, start, cursor.limit):
        mark = found[0]
        if depth == 0 and mark in (";", "]", ")"):
            attributes |= _attribute_at(
                cursor, start, found.end() if mark == ")" else found.start()
            )
            start = found.end()
            if mark == "]":
                cursor.take(start)
                return ClassAd(attributes)
        elif mark in ("[", "("):
            depth += 1
        elif mark in ("]", ")"):
            depth -= 1
    raise cursor.unended()


def _attribute_at(cursor: Cursor, start: int, end: int) -> dict[str, Value | Expr]:
    source = cursor.text[start:end]
    try:
        return _cached_attribute(source) if len(source) < _CACHED_LENGTH else _attribute(source)
    except ClassAdSyntaxError as error:
        place = cursor.place(min(start + error.offset - 1, end))
        raise FormatError(place, f"{error.message}.") from None


def _attribute(source: str) -> dict[str, Value | Expr]:
    return dict(parse_ad(f"[{source}]").own_items())


_cached_attribute = lru_cache(maxsize=8192)(_attribute)
