"""The language's operators over columns.

NumPy does the numbers and the logic. The tables that say what kind of value comes out are made
by asking the plain operators, which also get every row that NumPy might answer differently.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np

from matchmaking.classad.columns.column import (
    BOOLEAN,
    BOXED,
    EXACT_INTEGERS,
    FALSE,
    INTEGER,
    IS_ERROR,
    IS_UNDEFINED,
    REAL,
    TRUE,
    TRUTHS,
    UNIFORM,
    Codes,
    Column,
    Floats,
    Mask,
    kind_of,
    weave,
)
from matchmaking.classad.operators import BINARY_OPERATORS, UNARY_OPERATORS
from matchmaking.classad.values import ERROR, UNDEFINED, Value, fold

Operation: TypeAlias = Callable[..., Column]

_SAMPLES: tuple[Value, ...] = (True, 3, 2.5, UNDEFINED, ERROR)  # one of each kind that is not boxed
_LOGIC: dict[str, np.ufunc] = {"&&": np.logical_and, "||": np.logical_or}
_COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.fmod,
}
_NUMBERS = (INTEGER, REAL)
_MINUS_ONE = Column.constant(-1)


def _kind_table(op: str) -> Codes:
    table = np.full((len(UNIFORM), len(UNIFORM)), BOXED, np.int8)
    table[:BOXED, :BOXED] = [
        [kind_of(BINARY_OPERATORS[op](a, b)) for b in _SAMPLES] for a in _SAMPLES
    ]
    return table


def _truth_table(op: str) -> Codes:
    apply = BINARY_OPERATORS[op]
    return np.array([[TRUTHS.index(apply(a, b)) for b in TRUTHS] for a in TRUTHS], np.int8)


_KINDS = {op: _kind_table(op) for op in (*_COMPARISONS, *_ARITHMETIC)}
TRUTH_TABLES = {op: _truth_table(op) for op in _LOGIC}


def by_distinct(apply: Callable[..., Value], *columns: Column) -> Column:
    """Calls a plain function once for each different combination of arguments."""
    varying = [column for column in columns if not column.is_constant]
    if not varying:
        return Column.constant(apply(*(column.value(0) for column in columns)))
    values, places = varying[0].distinct
    count = len(values)
    if len(varying) == 1:
        arguments = [[it.value(0)] * count if it.is_constant else values for it in columns]
        return Column.of(list(map(apply, *arguments))).take(places)
    for column in varying[1:]:
        values, codes = column.distinct
        pairs = places * len(values) + codes
        _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
    arguments = [list(map(column.value, firsts.tolist())) for column in columns]
    return Column.of(list(map(apply, *arguments))).take(places)


def _corrected(quick: Column, doubtful: Mask, op: str, left: Column, right: Column) -> Column:
    """Gives the doubtful rows to the plain operator."""
    if not np.count_nonzero(doubtful):
        return quick
    if doubtful.all():
        return by_distinct(BINARY_OPERATORS[op], left, right)
    hard, easy = np.flatnonzero(doubtful), np.flatnonzero(~doubtful)
    exact = by_distinct(BINARY_OPERATORS[op], left.take(hard), right.take(hard))
    return weave(len(doubtful), [(easy, quick.take(easy)), (hard, exact)])


def _looked_up(table: Codes, left: Codes, right: Codes) -> Codes:
    if left.ndim or right.ndim:
        return table.take(left * np.int8(len(table)) + right)
    return table[int(left), int(right), ...]


def series(op: str, *columns: Column) -> Column:
    """Joins two or more by && or ||. Only an error makes their order matter."""
    neutral = TRUE if op == "&&" else FALSE
    telling = [column for column in columns if column is not neutral]
    if {column.kind for column in telling} <= {BOOLEAN}:
        if len(telling) < 2:
            return telling[0] if telling else neutral
        return Column.of_mask(_joined(op, [column.data for column in telling]))
    may_hold = [mask for column in telling if (mask := column.may_hold) is not None]
    if len(may_hold) == len(telling):
        holds = _joined(op, [column.holds for column in telling])
        return Column.between(holds, _joined(op, may_hold))
    joined = partial(_looked_up, TRUTH_TABLES[op])
    return Column.of_truths(reduce(joined, [column.truths for column in columns]))


def _joined(op: str, masks: Sequence[Floats | Mask]) -> Mask:
    return np.asarray(reduce(_LOGIC[op], masks), np.bool_)


def _compare(op: str, left: Column, right: Column) -> Column:
    if left.kind in _NUMBERS and right.kind in _NUMBERS:
        return Column.of_mask(_COMPARISONS[op](left.data, right.data))
    kinds = _looked_up(_KINDS[op], left.kinds, right.kinds)
    quick = Column(kinds, _COMPARISONS[op](left.data, right.data))
    if not (left.boxes or right.boxes):
        return quick
    if op in ("==", "!="):
        for column, other in (left, right), (right, left):
            text = other.value(0) if other.is_constant else None
            if isinstance(text, str) and column.spellings:
                numbers, rows = column.spellings
                return Column.of_mask(_COMPARISONS[op](rows, numbers.get(fold(text), -1)))
    return _corrected(quick, kinds == BOXED, op, left, right)


def _identity(op: str, left: Column, right: Column) -> Column:
    same = left.kinds == right.kinds
    if np.count_nonzero(same):
        same = same & ((left.kinds > REAL) | (left.data == right.data))
    quick = Column.of_mask(same if op == "=?=" else ~same)
    if left.boxes and right.boxes:
        return _corrected(quick, (left.kinds == BOXED) & (right.kinds == BOXED), op, left, right)
    return quick


@np.errstate(all="ignore")
def _calculate(op: str, left: Column, right: Column) -> Column:
    kinds = _looked_up(_KINDS[op], left.kinds, right.kinds)
    whole = kinds == INTEGER
    data = _ARITHMETIC[op](left.floats, right.floats)
    if op not in "+-" and np.count_nonzero(whole):
        integers = np.trunc(data) + 0.0  # they have no minus zero
        data = np.where(whole, integers, data) if whole.ndim else integers
    quick = Column(kinds, data)
    small = np.abs(data) < EXACT_INTEGERS
    if not (left.boxes or right.boxes) and small.all():
        return quick
    doubtful = (kinds == BOXED) | (whole & ~small) | ((kinds == REAL) & ~np.isfinite(data))
    return _corrected(quick, doubtful, op, left, right)


def _either(first_wins: Mask, first: Column, second: Column) -> Column:
    wins = np.count_nonzero(first_wins)
    if wins in (0, first_wins.size):
        return first if wins else second
    these, those = np.flatnonzero(first_wins), np.flatnonzero(~first_wins)
    return weave(len(first_wins), [(these, first.take(these)), (those, second.take(those))])


def elvis(left: Column, right: Column) -> Column:
    return _either(left.is_undefined, right, left)


def choose(condition: Column, if_true: Column, if_false: Column) -> Column:
    chosen = _either(condition.holds, if_true, if_false)
    if condition.kind == BOOLEAN:
        return chosen
    truths = condition.truths
    return _either(np.asarray(truths > 1), Column.of_truths(truths), chosen)


def _not(column: Column) -> Column:
    return _compare("==", Column.of_truths(column.truths), FALSE)


def _negate(column: Column) -> Column:
    if column.kind == INTEGER or column.kind == REAL:
        return _calculate("*", column, _MINUS_ONE)
    return by_distinct(UNARY_OPERATORS["-"], column)


def _test_kind(kind: int, column: Column) -> Column:
    return Column.of_mask(column.kinds == kind)


UNARY: dict[str, Operation] = {
    **{op: partial(by_distinct, apply) for op, apply in UNARY_OPERATORS.items()},
    "!": _not,
    "-": _negate,
}
BINARY: dict[str, Operation] = {
    **{op: partial(by_distinct, apply) for op, apply in BINARY_OPERATORS.items()},
    **{op: partial(series, op) for op in _LOGIC},
    **{op: partial(_compare, op) for op in _COMPARISONS},
    **{op: partial(_calculate, op) for op in _ARITHMETIC},
    **{op: partial(_identity, op) for op in ("=?=", "=!=")},
    "?:": elvis,
}
# By name and number of arguments. Other functions go through `by_distinct`.
CALLS: dict[tuple[str, int], Operation] = {
    ("ifthenelse", 3): choose,
    ("isundefined", 1): partial(_test_kind, IS_UNDEFINED),
    ("iserror", 1): partial(_test_kind, IS_ERROR),
}
