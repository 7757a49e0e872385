"""Ads in the form of `condor_status -json`, which is also how the database holds them.

What JSON or PostgreSQL would change is written as an expression, "/Expr(1e+20)/". A string
that no ClassAd literal can spell exactly is written with Python's escapes, "/Text(a\\x00)/".
"""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from matchmaking.classad.ad import ClassAd, Stored, as_expr, as_stored
from matchmaking.classad.errors import MAX_LENGTH, MAX_NESTING, ClassAdSyntaxError
from matchmaking.classad.nodes import Expr, ListExpr, Literal, Record
from matchmaking.classad.parser import TOO_DEEP, Parser, parse
from matchmaking.classad.printer import unparse
from matchmaking.classad.values import MAX_INTEGER, MIN_INTEGER, UNDEFINED

_EXPR, _TEXT, _END = "/Expr(", "/Text(", ")/"
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")
_ESCAPED_TEXT = re.compile(
    r"/Text\(((?:[ -\[\]-~]|\\[\\nrt]|\\x[0-9a-f]{2}|\\u[0-9a-f]{4}"
    r"|\\U00(?:0[0-9a-f]|10)[0-9a-f]{4})*)\)/"
)


def attributes_to_json(attributes: Iterable[tuple[str, Stored]]) -> dict[str, object]:
    return {_text_to_json(name): value_to_json(value) for name, value in attributes}


def value_to_json(value: Stored) -> object:
    if isinstance(value, str):
        if not value.startswith(_EXPR) or _UNSTORABLE.search(value):
            return _text_to_json(value)
    elif isinstance(value, int) or (isinstance(value, float) and _survives_jsonb(value)):
        return value
    elif value is UNDEFINED:
        return None
    elif isinstance(value, Literal):
        return value_to_json(value.value)
    elif isinstance(value, list | ListExpr):
        return [value_to_json(item) for item in (value if isinstance(value, list) else value.items)]
    elif isinstance(value, ClassAd | Record):
        return attributes_to_json(value.attributes if isinstance(value, Record) else value.items())
    return _EXPR + _printed(as_expr(value)) + _END


def _survives_jsonb(number: float) -> bool:
    """jsonb has no -0.0, and hands back as an integer what was written like 1e+16."""
    return abs(number) < 1e16 and (number != 0 or math.copysign(1, number) > 0)


def _text_to_json(text: str) -> str:
    if text.startswith(_TEXT) or _UNSTORABLE.search(text):
        return _TEXT + text.encode("unicode_escape").decode() + _END
    return text


def ad_from_json(data: Mapping[str, object], parent: ClassAd | None, depth: int = 0) -> ClassAd:
    # Most values mean themselves, and a pool is read a million values at a time.
    values: list[Any] = [
        value
        if (type(value) is str and value[-2:] != _END)
        or (type(value) is int and MIN_INTEGER <= value <= MAX_INTEGER)
        or type(value) in (bool, float)
        else as_stored(_from_json(value, depth))
        for value in data.values()
    ]
    return ClassAd.of_stored(_names_from_json(tuple(data)), values, parent)


@lru_cache(maxsize=1024)
def _names_from_json(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_text_from_json, names))


def _from_json(data: object, depth: int) -> Stored:
    if isinstance(data, str):
        return _from_marked_text(data) if data.endswith(_END) else data
    if isinstance(data, int):
        return data if MIN_INTEGER <= data <= MAX_INTEGER else _nearest_real(data)
    if isinstance(data, float):
        return data
    if data is None:
        return UNDEFINED
    if depth < MAX_NESTING:
        nested = _nested_from_json(data, depth + 1)
        if not isinstance(nested, Expr) or nested.depth <= MAX_NESTING:
            return nested
    raise ClassAdSyntaxError(TOO_DEEP, "", 0)


def _nested_from_json(data: object, depth: int) -> Stored:
    if isinstance(data, Mapping):
        return as_stored(ad_from_json(data, None, depth))
    if not isinstance(data, list):
        raise TypeError(f"{type(data).__name__} is not a JSON type")
    items = [_from_json(item, depth) for item in data]
    constants = [item for item in items if not isinstance(item, Expr)]
    return constants if len(constants) == len(items) else ListExpr(tuple(map(as_expr, items)))


def _nearest_real(number: int) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _from_marked_text(text: str) -> Stored:
    if not text.startswith(_EXPR):
        return _text_from_json(text)
    source = text[len(_EXPR) : -len(_END)]
    return _parsed_short(source) if len(source) < 2000 else _parsed_long(source)


def _text_from_json(text: str) -> str:
    escaped = _ESCAPED_TEXT.fullmatch(text)
    return escaped[1].encode().decode("unicode_escape") if escaped else text


@lru_cache(maxsize=32)
def _parsed_long(source: str) -> Expr:
    """Printing adds spaces and escapes, so what we stored may be longer than what was typed."""
    if len(source) > 8 * MAX_LENGTH:
        return parse(source)
    return Parser(source, old_syntax=False).whole()


_parsed_short = lru_cache(maxsize=8192)(parse)
_printed = lru_cache(maxsize=512)(unparse)
