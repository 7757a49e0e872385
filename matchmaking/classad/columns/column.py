"""One ClassAd value for each row of a table."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from matchmaking.classad.operators import truth
from matchmaking.classad.values import ERROR, UNDEFINED, Value, as_number, fold

Rows: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int8]
_Item = TypeVar("_Item", bound=np.generic)

# The kinds of value. Strings, lists, ads, times and huge integers are boxed.
BOOLEAN, INTEGER, REAL, IS_UNDEFINED, IS_ERROR, BOXED = range(6)
# Below this size, arithmetic on doubles gives what arithmetic on integers would.
EXACT_INTEGERS = 2**52
# `Column.truths` indexes this.
TRUTHS: tuple[Value, ...] = (False, True, UNDEFINED, ERROR)
_KIND_OF_TRUTH = np.array([BOOLEAN, BOOLEAN, IS_UNDEFINED, IS_ERROR], np.int8)
_TRUTH_OF_KIND = np.array([0, 0, 0, 2, 3, 3], np.int8)
UNIFORM = tuple(np.array(kind, np.int8) for kind in range(BOXED + 1))


class Column:
    """Never changed once made. An array with no dimension stands for every row alike.

    `data` is the number, or the place in `boxes`; it means nothing where undefined or error.
    `kind` is the one that all rows have, where that is plain to see.
    """

    def __init__(self, kinds: Codes, data: Floats | Mask, boxes: Sequence[Value] = ()) -> None:
        self.kinds, self.data, self.boxes = kinds, data, boxes
        self.kind: int | None = None if kinds.ndim else kinds.item()
        self.is_constant = not (kinds.ndim or data.ndim)

    @staticmethod
    def constant(value: Value) -> "Column":
        kind = kind_of(value)
        if kind == BOOLEAN:
            return TRUE if value else FALSE
        if kind <= REAL:
            return Column(UNIFORM[kind], np.array(value, np.float64))
        return Column(UNIFORM[kind], np.array(0.0), [value] if kind == BOXED else ())

    @staticmethod
    def of(values: Sequence[Value]) -> "Column":
        kinds = list(map(kind_of, values))
        if not any(kinds):
            return Column.of_mask(np.array(values, np.bool_))
        data = [values[row] if kind <= REAL else row for row, kind in enumerate(kinds)]
        return Column(
            UNIFORM[kinds[0]] if len(set(kinds)) == 1 else np.array(kinds, np.int8),
            np.array(data, np.float64),
            values if BOXED in kinds else (),
        )

    @staticmethod
    def coded(values: list[Value], which: Rows) -> "Column":
        """Each row has `values[which[row]]`."""
        if len(values) == 1:
            return Column.constant(values[0])
        column = Column.of(values).take(which)
        if not column.is_constant:
            column.distinct = values, which
        return column

    @staticmethod
    def of_truths(truths: Codes) -> "Column":
        column = Column(_KIND_OF_TRUTH.take(truths), truths == 1)
        column.truths = truths
        return column

    @staticmethod
    def of_mask(mask: Mask) -> "Column":
        """Most clauses hold everywhere or nowhere, and then cost nothing further."""
        count = np.count_nonzero(mask)
        return TRUE if count == mask.size else Column(UNIFORM[BOOLEAN], mask) if count else FALSE

    @staticmethod
    def between(holds: Mask, may_hold: Mask) -> "Column":
        """True where it holds, undefined where it only may, and false elsewhere."""
        undefined = np.asarray(holds ^ may_hold)
        if not np.count_nonzero(undefined):
            return Column.of_mask(holds)
        column = Column(undefined.view(np.int8) * UNIFORM[IS_UNDEFINED], holds)
        column.holds, column.may_hold = holds, may_hold
        return column

    @staticmethod
    def of_amounts(amounts: Floats) -> list["Column"]:
        """A column for each line of a matrix. Whole amounts become integers, and NaN undefined."""
        whole = (amounts == np.floor(amounts)) & (np.abs(amounts) < EXACT_INTEGERS)
        if whole.all():
            return [Column(UNIFORM[INTEGER], line) for line in amounts]
        kinds = np.where(whole, INTEGER, np.where(np.isnan(amounts), IS_UNDEFINED, REAL))
        return list(map(Column, kinds.astype(np.int8), amounts))

    def take(self, rows: Rows) -> "Column":
        if self.is_constant:
            return self
        data = self.data.take(rows) if self.data.ndim else self.data
        return Column(pick(self.kinds, rows), data, self.boxes)

    def value(self, row: int) -> Value:
        kind = self.kinds.item(row if self.kinds.ndim else 0)
        return self._decoded(kind, self.data.item(row if self.data.ndim else 0))

    def _decoded(self, kind: int, datum: float) -> Value:
        if kind == BOXED:
            return self.boxes[int(datum)]
        if kind <= REAL:
            return (
                bool(datum) if kind == BOOLEAN else int(datum) if kind == INTEGER else float(datum)
            )
        return UNDEFINED if kind == IS_UNDEFINED else ERROR

    @cached_property
    def distinct(self) -> tuple[list[Value], Rows]:
        """The different values, and each row's place among them."""
        if self.is_constant:
            return [self.value(0)], np.array(0, np.intp)
        kinds, data = np.broadcast_arrays(self.kinds, self.floats)
        bits = np.where((kinds == IS_UNDEFINED) | (kinds == IS_ERROR), 0.0, data).view(np.int64)
        places = np.unique(bits, return_inverse=True)[1] * len(UNIFORM) + kinds
        _, firsts, places = np.unique(places, return_index=True, return_inverse=True)
        return list(map(self._decoded, kinds[firsts].tolist(), data[firsts].tolist())), places

    @cached_property
    def truths(self) -> Codes:
        """Each value as logic sees it, by its place in TRUTHS."""
        if self.boxes:
            values, places = self.distinct
            return np.array([TRUTHS.index(truth(value)) for value in values], np.int8)[places]
        nonzero = np.asarray(self.data, np.bool_)
        if self.kind == BOOLEAN:
            return nonzero.view(np.int8)
        truths: Codes = _TRUTH_OF_KIND.take(self.kinds) + (nonzero & (self.kinds <= REAL))
        return truths

    @cached_property
    def spellings(self) -> tuple[dict[str, int], Rows] | None:
        """If all are strings: a number for each in lower case, and each row's number."""
        values, places = self.distinct
        folded = [fold(value) for value in values if isinstance(value, str) and value.isascii()]
        if len(folded) < len(values):
            return None
        numbers = {text: number for number, text in enumerate(folded)}
        return numbers, np.array([numbers[text] for text in folded])[places]

    @cached_property
    def holds(self) -> Mask:
        """Where a Requirements with these values is met."""
        if self.boxes:
            return np.asarray(self.truths == 1)
        nonzero = np.asarray(self.data, np.bool_)
        return nonzero if self.kind == BOOLEAN else np.asarray(nonzero & (self.kinds <= REAL))

    @cached_property
    def may_hold(self) -> Mask | None:
        """Where it is true or undefined. None if logic would see an error in any row."""
        if self.kind == BOOLEAN:
            return self.holds
        if np.count_nonzero(self.truths == TRUTHS.index(ERROR) if self.boxes else self.is_error):
            return None
        return np.asarray(self.holds | self.is_undefined)

    @property
    def is_boolean_true(self) -> Mask:
        return np.asarray(self.holds & (self.kinds == BOOLEAN))

    @property
    def is_error(self) -> Mask:
        return np.asarray(self.kinds == IS_ERROR)

    @property
    def is_undefined(self) -> Mask:
        return np.asarray(self.kinds == IS_UNDEFINED)

    @property
    def floats(self) -> Floats:
        return np.asarray(self.data, np.float64)

    def numbers(self, otherwise: float) -> Floats:
        """Each value as a rank sees it. NaN is no number."""
        numbers, missing = self._numbers
        return numbers if missing is None else np.where(missing, otherwise, numbers)

    @cached_property
    def _numbers(self) -> tuple[Floats, Mask | None]:
        if self.kind == INTEGER:
            return self.floats, None
        if self.boxes:
            values, places = self.distinct
            numbers = np.array([as_number(value) for value in values], np.float64)[places]
        else:
            numbers = np.where(self.kinds <= REAL, self.floats, np.nan)
        missing = np.isnan(numbers)
        return numbers, missing if np.count_nonzero(missing) else None


def kind_of(value: Value) -> int:
    if isinstance(value, int):
        return BOOLEAN if type(value) is bool else INTEGER if abs(value) < EXACT_INTEGERS else BOXED
    if isinstance(value, float):
        return REAL
    return IS_UNDEFINED if value is UNDEFINED else IS_ERROR if value is ERROR else BOXED


FALSE, TRUE = (Column(UNIFORM[BOOLEAN], np.array(value)) for value in (False, True))


def pick(array: NDArray[_Item], rows: Rows) -> NDArray[_Item]:
    return array.take(rows) if array.ndim else array


def filled(array: NDArray[_Item], size: int) -> NDArray[_Item]:
    """With an entry for each row, even if they are all alike."""
    return array if array.ndim else np.full(size, array)


def spread(counts: Rows) -> tuple[Rows, Rows]:
    """For counts 2, 3: whose each item is (0 0 1 1 1), and its place there (0 1 0 1 2)."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def weave(size: int, parts: Sequence[tuple[Rows, Column]]) -> Column:
    """One column from parts that between them fill every row."""
    first = parts[0][1].kinds
    uniform = not first.ndim and len({column.kind for _, column in parts}) == 1
    kinds = first if uniform else np.empty(size, np.int8)
    boolean = all(column.data.dtype == np.bool_ for _, column in parts)
    data: Floats | Mask = np.empty(size, np.bool_) if boolean else np.empty(size)
    boxes: list[Value] = []
    for rows, column in parts:
        if not uniform:
            kinds[rows] = column.kinds
        if column.boxes:
            data[rows] = np.where(column.kinds == BOXED, column.data + len(boxes), column.data)
            boxes += column.boxes
        else:
            data[rows] = column.data
    return Column(kinds, data, boxes)
