"""Functions that change a value's type, and the coercions that other functions share."""

import math
import re

from matchmaking.classad.context import WrittenList
from matchmaking.classad.functions.registry import function
from matchmaking.classad.printer import unparse_as_htcondor
from matchmaking.classad.times import format_length, format_moment
from matchmaking.classad.values import (
    ERROR,
    MAX_INTEGER,
    MIN_INTEGER,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    Value,
    fold,
)

_LEADING_NUMBER = re.compile(
    r"\s*+([+-]?(?:(0x(?:[\da-f]++\.?[\da-f]*+|\.[\da-f]++)(?:p[+-]?\d++)?)"
    r"|(?:\d++\.?\d*+|\.\d++)(?:e[+-]?\d++)?|inf|nan))",
    re.ASCII | re.IGNORECASE,
)


def special_among(*values: Value) -> Special | None:
    """The usual answer when an argument is error or, failing that, undefined."""
    if ERROR in values:
        return ERROR
    return UNDEFINED if UNDEFINED in values else None


def undefined_or_error(*values: Value) -> Special:
    """The answer to unusable arguments, from a function that puts undefined first."""
    return UNDEFINED if UNDEFINED in values else ERROR


def leading_number(text: str) -> float | None:
    """The number that the text starts with, as C reads one."""
    found = _LEADING_NUMBER.match(text)
    if not found:
        return None
    try:
        return float.fromhex(found[1]) if found[2] else float(found[1])
    except OverflowError:
        return -math.inf if found[1][0] == "-" else math.inf


def truncated(number: float) -> int | Special:
    return int(number) if MIN_INTEGER <= number <= MAX_INTEGER else ERROR


@function("real")
def to_real(value: Value) -> float | Special:
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, AbsTime | RelTime):
        return float(value.seconds)
    if isinstance(value, str) and (number := leading_number(value)) is not None:
        return number
    return undefined_or_error(value)


@function("int")
def to_integer(value: Value) -> int | Special:
    if isinstance(value, int):
        return int(value)
    number = to_real(value)
    return number if isinstance(number, Special) else truncated(number)


@function("bool")
def to_boolean(value: Value) -> Value:
    if isinstance(value, int | float):
        return value != 0
    if isinstance(value, str):
        return {"true": True, "false": False}.get(fold(value), UNDEFINED)
    return value.seconds != 0 if isinstance(value, RelTime) else undefined_or_error(value)


@function("string")
def to_string(value: Value) -> str | Special:
    if isinstance(value, str | Special):
        return value
    if isinstance(value, int):
        return str(value).lower()
    if isinstance(value, AbsTime):
        return format_moment(value) or ERROR
    if isinstance(value, RelTime):
        return format_length(value)
    return unparse_as_htcondor(value.source if isinstance(value, WrittenList) else value)


def to_strings(*values: Value) -> list[str] | Special:
    texts = [to_string(value) for value in values]
    return special_among(*texts) or [text for text in texts if isinstance(text, str)]
