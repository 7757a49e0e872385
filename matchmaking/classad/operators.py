"""What each operator does to values."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from matchmaking.classad.ad import ClassAd
from matchmaking.classad.values import (
    ERROR,
    MAX_INTEGER,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    Value,
    to_bytes,
    wrap,
)

BinaryOperator: TypeAlias = Callable[[Value, Value], Value]

_NUMBER = (int, float)


def truth(value: Value) -> bool | Special:
    """A value as logic sees it: numbers are booleans, and strings are errors."""
    if isinstance(value, _NUMBER):
        return value != 0
    return UNDEFINED if value is UNDEFINED else ERROR


def logical_and(left: Value, right: Value) -> Value:
    first = truth(left)
    if first is False or first is ERROR:
        return first
    second = truth(right)
    return first if second is True else second


def logical_or(left: Value, right: Value) -> Value:
    first = truth(left)
    if first is True or first is ERROR:
        return first
    second = truth(right)
    return first if second is False else second


def logical_not(value: Value) -> Value:
    found = truth(value)
    return not found if isinstance(found, bool) else found


def elvis(left: Value, right: Value) -> Value:
    return right if left is UNDEFINED else left


def identical(left: Value, right: Value) -> Value:
    if isinstance(left, list):
        return ERROR if isinstance(right, list) else False
    if isinstance(left, ClassAd):
        return ERROR if isinstance(right, ClassAd) else False
    return type(left) is type(right) and left == right


def not_identical(left: Value, right: Value) -> Value:
    return logical_not(identical(left, right))


def _mismatch(left: Value, right: Value) -> Special:
    """Error beats undefined, which beats operands of the wrong type."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(test: Callable[[Any, Any], bool]) -> BinaryOperator:
    def compare(left: Value, right: Value) -> Value:
        if isinstance(left, str):
            if isinstance(right, str):
                if left.isascii() and right.isascii():
                    return test(left.lower(), right.lower())
                return test(to_bytes(left).lower(), to_bytes(right).lower())
        elif isinstance(left, _NUMBER):
            if type(left) is type(right):
                return test(left, right)
            if isinstance(right, _NUMBER):
                return test(float(left), float(right))
        elif isinstance(left, AbsTime | RelTime) and isinstance(right, type(left)):
            return test(left.seconds, right.seconds)
        return _mismatch(left, right)

    return compare


def _arithmetic(
    on_integers: Callable[[int, int], Value],
    on_reals: Callable[[float, float], float] | None,
    on_times: BinaryOperator = _mismatch,
) -> BinaryOperator:
    def calculate(left: Value, right: Value) -> Value:
        if isinstance(left, int) and isinstance(right, int):
            return on_integers(left, right)
        if on_reals and isinstance(left, _NUMBER) and isinstance(right, _NUMBER):
            result = on_reals(left, right)
            return ERROR if result == math.inf else result
        return on_times(left, right)

    return calculate


def _divide_integers(left: int, right: int) -> Value:
    if right == 0:
        return ERROR
    quotient = abs(left) // abs(right)
    return min(quotient, MAX_INTEGER) if (left < 0) == (right < 0) else -quotient


def _remainder(left: int, right: int) -> Value:
    if right == 0:
        return ERROR
    return -(-left % abs(right)) if left < 0 else left % abs(right)


def _divide_reals(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _shifted(moment: AbsTime, seconds: float) -> Value:
    if not math.isfinite(seconds):
        return ERROR
    return AbsTime(wrap(moment.seconds + int(seconds)), moment.offset)


def _add_times(left: Value, right: Value) -> Value:
    match left, right:
        case (AbsTime() as moment, RelTime(seconds)) | (RelTime(seconds), AbsTime() as moment):
            return _shifted(moment, seconds)
        case RelTime(first), RelTime(second):
            return RelTime(first + second)
    return _mismatch(left, right)


def _subtract_times(left: Value, right: Value) -> Value:
    match left, right:
        case AbsTime() as moment, RelTime(seconds):
            return _shifted(moment, -seconds)
        case (AbsTime(first), AbsTime(second)) | (RelTime(first), RelTime(second)):
            return RelTime(float(first - second))
    return _mismatch(left, right)


def _multiply_times(left: Value, right: Value) -> Value:
    length, factor = (left, right) if isinstance(left, RelTime) else (right, left)
    if isinstance(length, RelTime) and isinstance(factor, _NUMBER) and type(factor) is not bool:
        return RelTime(length.seconds * factor)
    return _mismatch(left, right)


def _divide_times(left: Value, right: Value) -> Value:
    if isinstance(left, RelTime) and isinstance(right, _NUMBER) and type(right) is not bool:
        return RelTime(_divide_reals(left.seconds, right))
    return _mismatch(left, right)


def _bitwise(apply: Callable[[int, int], int]) -> BinaryOperator:
    def calculate(left: Value, right: Value) -> Value:
        if type(left) is int and type(right) is int:
            return wrap(apply(left, right))
        return _mismatch(left, right)

    return calculate


def negate(value: Value) -> Value:
    if type(value) is int:
        return wrap(-value)
    if isinstance(value, float):
        return -value
    return RelTime(-value.seconds) if isinstance(value, RelTime) else _mismatch(value, value)


def unary_plus(value: Value) -> Value:
    return value if type(value) in (int, float, RelTime) else _mismatch(value, value)


def complement(value: Value) -> Value:
    return ~value if type(value) is int else _mismatch(value, value)


UNARY_OPERATORS: dict[str, Callable[[Value], Value]] = {
    "!": logical_not,
    "-": negate,
    "+": unary_plus,
    "~": complement,
}

BINARY_OPERATORS: dict[str, BinaryOperator] = {
    "&&": logical_and,
    "||": logical_or,
    "?:": elvis,
    "=?=": identical,
    "=!=": not_identical,
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "+": _arithmetic(lambda a, b: wrap(a + b), operator.add, _add_times),
    "-": _arithmetic(lambda a, b: wrap(a - b), operator.sub, _subtract_times),
    "*": _arithmetic(lambda a, b: wrap(a * b), operator.mul, _multiply_times),
    "/": _arithmetic(_divide_integers, _divide_reals, _divide_times),
    "%": _arithmetic(_remainder, None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    # As on the processors that HTCondor runs on, only a shift count's low six bits matter.
    "<<": _bitwise(lambda a, b: a << (b & 63)),
    ">>": _bitwise(lambda a, b: a >> (b & 63)),
    ">>>": _bitwise(lambda a, b: (a % 2**64) >> (b & 63)),
}
