"""Functions of lists."""

from collections.abc import Callable
from functools import partial

from matchmaking.classad.ad import ClassAd
from matchmaking.classad.functions.conversions import undefined_or_error
from matchmaking.classad.functions.registry import function
from matchmaking.classad.lexer import WORD_OPERATORS
from matchmaking.classad.operators import BINARY_OPERATORS, identical
from matchmaking.classad.values import ERROR, UNDEFINED, Special, Value

_COMPARISONS = {op: op for op in ("<", "<=", "==", "!=", ">=", ">")} | WORD_OPERATORS


@function("member")
def member(item: Value, items: Value) -> Value:
    if not isinstance(items, list) or isinstance(item, list | ClassAd | Special):
        return undefined_or_error(item, items)
    equal = BINARY_OPERATORS["=="]
    return any(equal(item, other) is True for other in items)


@function("identicalMember")
def identical_member(item: Value, items: Value) -> Value:
    if not isinstance(items, list) or isinstance(item, list | ClassAd):
        return undefined_or_error(items)
    return any(identical(item, other) is True for other in items)


def _compare_each(decisive: bool, op: Value, items: Value, value: Value) -> Value:
    """Stops at the first comparison that comes out as `decisive`, or undefined, or error."""
    if not isinstance(op, str) or op not in _COMPARISONS:
        return undefined_or_error(op)
    if not isinstance(items, list):
        return undefined_or_error(items)
    compare = BINARY_OPERATORS[_COMPARISONS[op]]
    for item in items:
        result = compare(item, value)
        if isinstance(result, Special):
            return ERROR if result is ERROR else False
        if result is decisive:
            return decisive
    return not decisive


function("anyCompare")(partial(_compare_each, True))
function("allCompare")(partial(_compare_each, False))


def _numbers(items: Value) -> list[float] | Special:
    """A list's numbers, leaving out what is undefined."""
    if not isinstance(items, list):
        return undefined_or_error(items)
    numbers = [item for item in items if isinstance(item, int | float)]
    return numbers if len(numbers) + items.count(UNDEFINED) == len(items) else ERROR


@function("sum")
def total(items: Value) -> Value:
    numbers = _numbers(items)
    if isinstance(numbers, Special):
        return numbers
    result: Value = numbers[0] if numbers else 0
    for number in numbers[1:]:
        result = BINARY_OPERATORS["+"](result, number)
    return result


@function("avg")
def average(items: Value) -> Value:
    numbers = _numbers(items)
    if isinstance(numbers, Special):
        return numbers
    return BINARY_OPERATORS["/"](total(items), float(len(numbers))) if numbers else 0


def _extreme(pick: Callable[[list[float]], float], items: Value) -> Value:
    numbers = _numbers(items)
    if isinstance(numbers, Special):
        return numbers
    if len(numbers) < 2:
        return numbers[0] if numbers else UNDEFINED
    kind = float if any(isinstance(number, float) for number in numbers) else int
    return kind(pick(numbers))


function("min")(partial(_extreme, min))
function("max")(partial(_extreme, max))
