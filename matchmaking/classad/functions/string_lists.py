"""Functions of lists that are written in one string, such as "a, b, c"."""

import re
from collections.abc import Callable
from functools import partial

from matchmaking.classad.functions.conversions import (
    leading_number,
    special_among,
    truncated,
)
from matchmaking.classad.functions.registry import function
from matchmaking.classad.values import ERROR, UNDEFINED, Value, fold, from_bytes, to_bytes

SEPARATORS = ", "
_INTEGER = re.compile(r"[-+0-9]+")
# HTCondor looks for a maximum from just above zero, so negative numbers never win.
_SMALLEST_MAXIMUM = 1.1754943508222875e-38


def items_of(text: str, separators: str) -> list[str]:
    """Trims white space from each item, and drops those that are left empty."""
    return [from_bytes(item) for part in _parts(text, separators) if (item := part.strip())]


def _parts(text: str, separators: str) -> list[bytes]:
    marks = to_bytes(separators)
    return to_bytes(text).translate(bytes.maketrans(marks, bytes(len(marks)))).split(b"\0")


@function("stringListSize")
def size(text: Value, separators: Value = SEPARATORS) -> Value:
    if not isinstance(text, str) or not isinstance(separators, str):
        return ERROR
    return len(items_of(text, separators))


def _summary(
    summarise: Callable[[list[float]], float],
    if_empty: Value,
    text: Value,
    separators: Value = SEPARATORS,
) -> Value:
    if not isinstance(text, str) or not isinstance(separators, str):
        return ERROR
    items = items_of(text, separators)
    numbers = [number for item in items if (number := leading_number(item)) is not None]
    if len(numbers) < len(items):
        return ERROR
    if not numbers:
        return if_empty
    result = summarise(numbers)
    return truncated(result) if all(map(_INTEGER.fullmatch, items)) else result


function("stringListSum")(partial(_summary, sum, 0.0))
function("stringListAvg")(partial(_summary, lambda numbers: sum(numbers) / len(numbers), 0.0))
function("stringListMin")(partial(_summary, min, UNDEFINED))
function("stringListMax")(
    partial(_summary, lambda numbers: max(_SMALLEST_MAXIMUM, *numbers), UNDEFINED)
)


def _containment(
    contains: Callable[[str, str, str], bool],
    wanted: Value,
    text: Value,
    separators: Value = UNDEFINED,
) -> Value:
    """One undefined argument counts as empty."""
    part, whole, marks = ("" if it is UNDEFINED else it for it in (wanted, text, separators))
    if not isinstance(part, str) or not isinstance(whole, str) or not isinstance(marks, str):
        return ERROR
    if wanted is UNDEFINED and text is UNDEFINED:
        return UNDEFINED
    return contains(part, whole, ", \t\r\n" if separators is UNDEFINED else marks)


def _has_item(spelling: Callable[[str], str], item: str, text: str, separators: str) -> bool:
    return spelling(item) in map(spelling, items_of(text, separators))


def _has_all(spelling: Callable[[str], str], wanted: str, text: str, separators: str) -> bool:
    """An empty string is in every list, but one of only separators is in none."""
    needed, held = (set(map(spelling, items_of(it, separators))) for it in (wanted, text))
    return needed <= held if needed else not wanted


_SPELLINGS: dict[str, Callable[[str], str]] = {"": str, "I": fold}
for _infix, _spelling in _SPELLINGS.items():
    function(f"stringList{_infix}Member")(partial(_containment, partial(_has_item, _spelling)))
    function(f"stringList{_infix}SubsetMatch")(partial(_containment, partial(_has_all, _spelling)))


@function("stringListsIntersect")
def intersect(left: Value, right: Value, separators: Value = SEPARATORS) -> Value:
    if not isinstance(left, str) or not isinstance(right, str) or not isinstance(separators, str):
        return special_among(left, right, separators) or ERROR
    # Unlike the others, this one does not trim its items.
    marks = separators or SEPARATORS
    return any(set(_parts(left, marks)).intersection(_parts(right, marks)))
