"""Functions of numbers."""

import math
import random
from collections.abc import Callable
from functools import partial

from matchmaking.classad.functions.conversions import to_real, truncated
from matchmaking.classad.functions.registry import function
from matchmaking.classad.values import ERROR, Special, Value, wrap

_NEGLIGIBLE_STEP = 1e-8


def _whole(rounding: Callable[[float], int], value: Value) -> Value:
    if type(value) is int:
        return value
    number = to_real(value)
    if isinstance(number, Special) or not math.isfinite(number):
        return ERROR
    return truncated(rounding(number))


function("floor")(partial(_whole, math.floor))
function("ceiling")(partial(_whole, math.ceil))
function("ceil")(partial(_whole, math.ceil))
function("round")(partial(_whole, round))


@function("pow")
def power(base: Value, exponent: Value) -> Value:
    if type(base) is int and type(exponent) is int and exponent >= 0:
        return wrap(pow(base, exponent, 2**64))
    x, y = to_real(base), to_real(exponent)
    if isinstance(x, Special) or isinstance(y, Special):
        return ERROR
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and not y.is_integer():
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf


@function("quantize")
def quantize(value: Value, steps: Value) -> Value:
    """The first of a list's sizes that is enough, else the next multiple of the last."""
    number = to_real(value)
    if isinstance(number, Special):
        return ERROR
    if not isinstance(steps, list):
        return _next_multiple(value, number, steps)
    for step in steps:
        size = to_real(step)
        if isinstance(size, Special):
            return ERROR
        if size >= number:
            return step
    return _next_multiple(value, number, steps[-1]) if steps else value


def _next_multiple(value: Value, number: float, step: Value) -> Value:
    size = to_real(step)
    if isinstance(size, Special):
        return ERROR
    if abs(size) <= _NEGLIGIBLE_STEP:
        return value
    if type(value) is int and type(step) is int:
        return wrap(-(-value // step) * step)
    count = number / size
    return (math.copysign(math.ceil(count), count) if math.isfinite(count) else count) * size


@function("random", reads_random=True)
def random_below(limit: Value = 1.0) -> Value:
    if type(limit) is int and limit > 0:
        return random.randrange(limit)
    return random.random() * limit if isinstance(limit, float) and limit > 0 else ERROR
