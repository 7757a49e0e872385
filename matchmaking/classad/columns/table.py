"""Many ads, to be evaluated together against one."""

from collections.abc import Collection, Hashable, Iterable
from functools import lru_cache, partial

import numpy as np

from matchmaking.classad.ad import ClassAd
from matchmaking.classad.columns.column import Column, Mask
from matchmaking.classad.columns.compiler import Compiler
from matchmaking.classad.columns.probe import Probe, Side, Variant, follow
from matchmaking.classad.columns.rowwise import Rowwise
from matchmaking.classad.columns.sheet import Sheet
from matchmaking.classad.columns.terms import NotColumnarError, Source, Term
from matchmaking.classad.nodes import SCOPES, Attribute, Expr
from matchmaking.classad.values import UNDEFINED

_attribute = lru_cache(maxsize=256)(Attribute)


class Table:
    """The ads at one moment: neither they nor the clock may change while it is in use.

    `variable` lists, in lower case, the names that a `Variant` may replace.
    """

    def __init__(self, sheet: Sheet, now: float, variable: Iterable[str] = ()) -> None:
        self._source = Source(sheet, now, frozenset(variable))
        self._compiler = Compiler(self._source, np.arange(len(sheet)))
        self._terms: dict[tuple[Expr, Side], Term] = {}
        self._seen: dict[Hashable, object] = {}
        # With no way back to the table, so that dropping the table frees the ads at once.
        self._nobody = Probe(ClassAd(), partial(self._compiler.term, side=Side.PROBE), self._seen)

    def __len__(self) -> int:
        return len(self._compiler.rows)

    def probe(self, ad: ClassAd) -> Probe:
        return Probe(ad, self._reader, self._seen)

    def evaluate(
        self, expr: Expr, side: Side, probe: Probe, variant: Variant | None = None
    ) -> Column:
        """The expression's value for each row, or for each row of the variant.

        Raises BudgetExceeded if the probe's expressions cost too much. A row's give an error.
        """
        if not len(variant.rows if variant else self):
            return Column.constant(UNDEFINED)
        if not probe.renames_scopes:
            try:
                probe.steps = 0
                return self._term(expr, side).column(probe, variant)
            except (NotColumnarError, RecursionError):
                pass
        return self._rowwise(expr, side).compute(probe, variant)

    def attribute(self, name: str, variant: Variant | None = None) -> Column:
        """`MY.name` of each row, with no TARGET."""
        return self.evaluate(_attribute(name), Side.ROW, self._nobody, variant)

    def has(self, name: str) -> Mask:
        return self._source.sheet.cells(name.lower()).present

    def reads(self, exprs: Iterable[tuple[Expr, Side]]) -> frozenset[str]:
        """The names of a probe that the expressions may read, through the rows' own too."""
        return frozenset(SCOPES).union(*(self._term(*each).reads for each in exprs))

    def reach(self, ad: ClassAd, names: Iterable[str]) -> Collection[str]:
        """These names of a probe's ad, and those that its expressions lead on to."""
        return follow(ad, names, self._reader)[0].keys()

    @property
    def glimpsed(self) -> frozenset[str]:
        """What EVERY_NAME has stood for so far: the probes' names that were in fact read."""
        return frozenset(self._source.glimpsed)

    def _reader(self, expr: Expr) -> Term:
        return self._term(expr, Side.PROBE)

    def _term(self, expr: Expr, side: Side) -> Term:
        term = self._terms.get((expr, side))
        if term is None:
            try:
                term = self._compiler.term(expr, side)
            except RecursionError:  # Attributes that refer to one another in a circle.
                term = self._rowwise(expr, side)
            self._terms[expr, side] = term
        return term

    def _rowwise(self, expr: Expr, side: Side) -> Term:
        return Rowwise(self._source, self._compiler.rows, expr, side, whole=True)
