"""One ad as `-xml` prints it.

The parser is given one <c> element and never a document type, so no entity can be declared.
"""

import re
from functools import lru_cache
from xml.etree.ElementTree import Element, ParseError, fromstring
from xml.parsers.expat import ErrorString

from matchmaking.classad import ERROR, UNDEFINED, ClassAd, Expr, ListExpr, Value, as_expr, parse
from matchmaking.classad.errors import MAX_NESTING, ClassAdSyntaxError
from matchmaking.classad.values import MAX_INTEGER, MIN_INTEGER
from matchmaking.formats.ads.cursor import Cursor
from matchmaking.formats.errors import FormatError, Place

_AD_TAG = re.compile(r"<(/?)c\s*+>")
_ESCAPE_OR_QUOTE = re.compile(r'(\\.)|(["\\])', re.DOTALL)
_SPECIALS = {"un": UNDEFINED, "er": ERROR}
_TIMES = {"at": "absTime", "rt": "relTime"}

_parse = lru_cache(maxsize=1024)(parse)


def read_xml_ad(cursor: Cursor) -> ClassAd:
    place = cursor.place()
    try:
        return _ad(fromstring(cursor.take(_end_of_ad(cursor))), 0)
    except ParseError as error:
        place = Place(place.file, place.line + error.position[0] - 1)
        raise FormatError(place, f"This is not valid XML: {ErrorString(error.code)}.") from None
    except ValueError as error:
        reason = error.message if isinstance(error, ClassAdSyntaxError) else error
        raise FormatError(place, f"An attribute of this ad cannot be read: {reason}.") from None


def _end_of_ad(cursor: Cursor) -> int:
    depth = 0
    for tag in _AD_TAG.finditer(cursor.text, cursor.at, cursor.limit):
        depth += -1 if tag[1] else 1
        if depth == 0:
            return tag.end()
    raise cursor.unended()


def _ad(element: Element, depth: int) -> ClassAd:
    attributes = {}
    for attribute in element:
        name = attribute.get("n")
        if attribute.tag != "a" or not name or len(attribute) != 1:
            raise ValueError('Expected <a n="Name"> around one value')
        attributes[name] = _value(attribute[0], depth)
    return ClassAd(attributes)


def _value(element: Element, depth: int) -> Value | Expr:
    if element.tag not in ("c", "l"):
        return _leaf(element)
    if depth >= MAX_NESTING // 2:
        raise ValueError(f"Lists and ads are nested more than {depth} deep")
    if element.tag == "c":
        return _ad(element, depth + 1)
    return ListExpr(tuple(as_expr(_value(item, depth + 1)) for item in element))


def _leaf(element: Element) -> Value | Expr:
    text = element.text or ""
    match element.tag:
        case "s":
            return parse(_quoted(text)) if "\\" in text else text
        case "i" | "r":
            return _number(text, whole=element.tag == "i")
        case "b" if element.get("v") in ("t", "f"):
            return element.get("v") == "t"
        case "e":
            return _parse(text)
        case tag if tag in _SPECIALS:
            return _SPECIALS[tag]
        case tag if tag in _TIMES:
            return parse(f"{_TIMES[tag]}({_quoted(text)})")
    raise ValueError(f"<{element.tag[:20]}> is not a ClassAd value")


def _number(text: str, *, whole: bool) -> int | float:
    try:
        return int(text) if whole and MIN_INTEGER <= int(text) <= MAX_INTEGER else float(text)
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a number") from None


def _quoted(text: str) -> str:
    """XML strings have the new syntax's escapes, but leave quotes bare."""
    return '"' + _ESCAPE_OR_QUOTE.sub(lambda found: found[1] or f"\\{found[2]}", text) + '"'
