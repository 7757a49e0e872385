"""Functions that test a value's type, or choose between values."""

from collections.abc import Callable

from matchmaking.classad.ad import ClassAd
from matchmaking.classad.functions.registry import function
from matchmaking.classad.operators import truth
from matchmaking.classad.values import ERROR, UNDEFINED, AbsTime, RelTime, Value

_TESTS: dict[str, Callable[[Value], bool]] = {
    "isUndefined": lambda value: value is UNDEFINED,
    "isError": lambda value: value is ERROR,
    "isBoolean": lambda value: isinstance(value, bool),
    "isInteger": lambda value: type(value) is int,
    "isReal": lambda value: isinstance(value, float),
    "isString": lambda value: isinstance(value, str),
    "isList": lambda value: isinstance(value, list),
    "isClassAd": lambda value: isinstance(value, ClassAd),
    "isAbstime": lambda value: isinstance(value, AbsTime),
    "isReltime": lambda value: isinstance(value, RelTime),
}
for _name, _test in _TESTS.items():
    function(_name)(_test)


@function("ifThenElse")
def if_then_else(condition: Value, if_true: Value, if_false: Value) -> Value:
    """The compiler treats this as `? :`, and so evaluates only the branch that is taken."""
    test = truth(condition)
    if isinstance(test, bool):
        return if_true if test else if_false
    return test


@function("debug")
def debug(value: Value) -> Value:
    return value
