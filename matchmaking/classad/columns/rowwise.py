"""Where the plain evaluator takes over, within a budget for the whole column."""

from collections.abc import Hashable, Iterator
from functools import lru_cache

from matchmaking.classad.ad import ClassAd, Stored
from matchmaking.classad.analysis import References, references
from matchmaking.classad.columns.column import Column, Rows
from matchmaking.classad.columns.operations import by_distinct
from matchmaking.classad.columns.probe import EVERY_NAME, Probe, Side, Variant
from matchmaking.classad.columns.sheet import Sheet, fingerprint
from matchmaking.classad.columns.terms import NotColumnarError, Source, Term
from matchmaking.classad.context import TOO_DEEP, Context, Evaluation
from matchmaking.classad.errors import BudgetExceeded
from matchmaking.classad.evaluator import evaluate_or_raise
from matchmaking.classad.functions import Function
from matchmaking.classad.nodes import AD_NAMES, Expr
from matchmaking.classad.values import ERROR, SCALAR_TYPES, UNDEFINED, Value

# A column has the budget of one evaluation, and each row adds this much to it.
STEPS_PER_ROW = 2000
REGEX_SECONDS_PER_ROW = 0.0002
# A row's own fault is that row's error. After this many, the rest are not tried.
MOST_FAILURES = 3

_references = lru_cache(maxsize=4096)(references)


class _Allowance(Evaluation):
    def next_row(self) -> None:
        self.steps = max(0, self.steps - STEPS_PER_ROW)
        self.regex_seconds = max(0, self.regex_seconds - REGEX_SECONDS_PER_ROW)


def call(function: Function, side: Side, now: float, *columns: Column) -> Column:
    allowance = _Allowance(now)

    def apply(*arguments: Value) -> Value:
        allowance.next_row()
        return function.apply(allowance, arguments)

    try:
        return by_distinct(apply, *columns)
    except BudgetExceeded:
        if side is Side.PROBE:
            raise
        return Column.constant(ERROR)


class _Watched(ClassAd):
    """Notes what is read of an ad."""

    __slots__ = ("seen",)

    def __init__(self, ad: ClassAd) -> None:
        super().__init__(parent=ad)
        self.seen: dict[str, Stored | None] = {}

    def lookup(self, key: str) -> Stored | None:
        found = self.seen[key] = super().lookup(key)
        return found

    def expressions(self) -> list[Expr]:
        return [stored for stored in self.seen.values() if isinstance(stored, Expr)]


class Rowwise(Term):
    """Evaluates row by row, once for all the rows that agree on what the evaluation read."""

    def __init__(self, source: Source, rows: Rows, expr: Expr, side: Side, *, whole: bool) -> None:
        """`whole` says that no other term works on this one's result."""
        super().__init__(source.memory)
        self.sheet, self.now, self.glimpsed = source.sheet, source.now, source.glimpsed
        self.rows, self.expr, self.side, self.whole = rows, expr, side, whole
        self.reads = _mentioned(expr, source.sheet)
        self.varies = EVERY_NAME in self.reads or not source.variable.isdisjoint(self.reads)

    def compute(self, probe: Probe, variant: Variant | None) -> Column:
        allowance, failures = _Allowance(self.now), 0
        known: dict[tuple[str, ...], dict[Hashable, Value]] = {}
        values: list[Value] = []
        for ad in self._ads(variant):
            value = _recalled(known, ad)
            if value is None and failures < MOST_FAILURES:
                row, other = _Watched(ad), _Watched(probe.ad)
                try:
                    value = self._evaluated(row, other, allowance)
                except BudgetExceeded:
                    if self.side is Side.PROBE or other.expressions():
                        raise
                    value, allowance, failures = ERROR, _Allowance(self.now), failures + 1
                finally:
                    read = [
                        *map(_references, (self.expr, *row.expressions(), *other.expressions()))
                    ]
                    self._note(read, other)
                if not any(it.reads_random or _reads_whole_ad(it) for it in read):
                    names = tuple(row.seen)
                    known.setdefault(names, {})[_key(ad, names)] = value
            values.append(ERROR if value is None else value)
        return Column.of(values)

    def _note(self, read: list[References], other: _Watched) -> None:
        if any(it.reads_unknown for it in read):
            self.glimpsed.update([EVERY_NAME] if any(map(_reads_whole_ad, read)) else other.seen)

    def _ads(self, variant: Variant | None) -> Iterator[ClassAd]:
        if variant is None:
            yield from map(self.sheet.ad, self.rows.tolist())
            return
        for lane, row in enumerate(self.rows[variant.rows].tolist()):
            values = ((name, column.value(lane)) for name, column in variant.values.items())
            yield ClassAd(
                {name: it for name, it in values if it is not UNDEFINED}, self.sheet.ad(row)
            )

    def _evaluated(self, row: ClassAd, other: ClassAd, allowance: _Allowance) -> Value:
        my, target = (row, other) if self.side is Side.ROW else (other, row)
        allowance.next_row()
        context, opposite = Context(my, allowance), Context(target, allowance)
        context.other, opposite.other = opposite, context
        try:
            value = context.evaluate(self.expr)
        except RecursionError:
            raise BudgetExceeded(TOO_DEEP) from None
        if type(value) in SCALAR_TYPES:
            return value
        if not self.whole:  # A list or an ad remembers where it came from; a column cannot.
            raise NotColumnarError
        return evaluate_or_raise(self.expr, my, target, now=self.now)


def _mentioned(expr: Expr, sheet: Sheet) -> frozenset[str]:
    """The names that it may read of either ad, directly or through the rows' expressions."""
    names: set[str] = set()
    pending = [expr]
    while pending:
        found = _references(pending.pop())
        for name in {attribute.key for attribute in found.attributes} - names:
            names.add(name)
            pending += [it for it in sheet.cells(name).stored if isinstance(it, Expr)]
        if found.reads_unknown:
            names.add(EVERY_NAME)
    return frozenset(names)


def _reads_whole_ad(found: References) -> bool:
    """As size(MY) does, which cannot be watched."""
    return found.reads_unknown and any(it.key in AD_NAMES for it in found.attributes)


def _key(ad: ClassAd, names: tuple[str, ...]) -> Hashable:
    return tuple([fingerprint(ad.lookup(name)) for name in names])


def _recalled(known: dict[tuple[str, ...], dict[Hashable, Value]], ad: ClassAd) -> Value | None:
    for names, values in known.items():
        if (value := values.get(_key(ad, names))) is not None:
            return value
    return None
