"""Turns expressions into terms.

The rows' expressions are laid over one another. Where they have the same operator in the same
place they share a term, and constants that differ become a column. So a thousand STARTs cost
about as much as the few forms that they take.
"""

import weakref
from collections.abc import Hashable, Sequence
from functools import partial

import numpy as np

from matchmaking.classad.ad import as_stored
from matchmaking.classad.columns.circuit import Circuit, is_gate
from matchmaking.classad.columns.column import Column, Rows
from matchmaking.classad.columns.operations import BINARY, CALLS, UNARY, Operation, choose
from matchmaking.classad.columns.probe import Side
from matchmaking.classad.columns.rowwise import Rowwise, call
from matchmaking.classad.columns.terms import (
    Applied,
    Fixed,
    Probed,
    Series,
    Source,
    Split,
    Term,
    Variable,
)
from matchmaking.classad.functions import FUNCTIONS
from matchmaking.classad.nodes import (
    AD_NAMES,
    Attribute,
    Binary,
    Call,
    Conditional,
    Expr,
    ListExpr,
    Literal,
    Scope,
    Unary,
    without_parens,
)
from matchmaking.classad.values import UNDEFINED, Value

# Terms recurse, so a chain such as a + b + ... that is longer than this is not taken apart.
LONGEST_CHAIN = 100
# Nor is a series of && or || with more nodes than this: row by row, it meets the budget.
LARGEST_SERIES = 20_000
# Up to this many different conditions, a term for each && and || remembers more than it costs.
FEW_CONDITIONS = 16


class Compiler:
    """Compiles for some rows of a table, and remembers what it has compiled."""

    def __init__(self, source: Source, rows: Rows) -> None:
        self.source = source
        self.rows = rows
        self._terms: dict[tuple[Expr, Side], Term] = {}
        self._attributes: dict[tuple[str, bool], Term] = {}
        self._subsets: dict[bytes, Compiler] = {}
        self._of_clauses: list[Compiler] = []  # kept for their terms

    def term(self, expr: Expr, side: Side) -> Term:
        expr = without_parens(expr)
        term = self._terms.get((expr, side))
        if term is None:
            term = self._terms[expr, side] = self._single(expr, side)
        return term

    def _single(self, expr: Expr, side: Side) -> Term:
        if (value := _constant(expr)) is not None:
            return self._fixed(Column.constant(value))
        if isinstance(expr, Attribute) and not self._names_an_ad(expr):
            return self._reference(expr, side)
        if isinstance(expr, Binary) and is_gate(expr) and expr.size < LARGEST_SERIES:
            return self._series(expr, side)
        if operation := self._operation(expr, side):
            arguments = [self.term(child, side) for child in expr.children]
            return Applied(self.source.memory, operation, arguments)
        return Rowwise(self.source, self.rows, expr, side, whole=False)

    def _series(self, expr: Binary, side: Side) -> Term:
        """`a && b && c` is one term."""
        terms = [self.term(operand, side) for operand in expr.series()]
        return Series(self.source.memory, expr.op, terms)

    def _operation(self, expr: Expr, side: Side) -> Operation | None:
        """What the node does with its children's values, if that is all that it does."""
        if isinstance(expr, Binary):
            return None if _is_long(expr) else BINARY[expr.op]
        if isinstance(expr, Unary):
            return UNARY[expr.op]
        if isinstance(expr, Conditional):
            return choose
        return self._function(expr, side) if isinstance(expr, Call) else None

    def _function(self, expr: Call, side: Side) -> Operation | None:
        function, count = FUNCTIONS.get(expr.key), len(expr.args)
        if not function or not function.accepts(count) or function.lazy or function.reads_random:
            return None
        return CALLS.get((expr.key, count), partial(call, function, side, self.source.now))

    def _names_an_ad(self, reference: Attribute) -> bool:
        """As does `TARGET` alone, and `TARGET.x` where a row has an attribute named Target."""
        if reference.key in AD_NAMES:
            return True
        prefix = reference.prefix
        return prefix is not None and not self.source.sheet.cells(prefix.lower()).absent

    def _reference(self, reference: Attribute, side: Side) -> Term:
        name = reference.key
        falls_back = reference.scope is None and name != "currenttime"
        if (side is Side.ROW) == (reference.scope is not Scope.TARGET):
            return self.attribute(name, or_probe=falls_back)
        return self._probed(name, self.attribute(name) if falls_back else self._absent(name))

    def attribute(self, name: str, *, or_probe: bool = False) -> Term:
        """What the rows hold under a name, evaluated."""
        if (name, or_probe) not in self._attributes:
            term = self._held(name, or_probe)
            if name in self.source.variable:
                term = Variable(self.source.memory, name, term)
            self._attributes[name, or_probe] = term
        return self._attributes[name, or_probe]

    def _held(self, name: str, or_probe: bool) -> Term:
        cells = self.source.sheet.cells(name)
        lacking, computed = ~cells.present[self.rows], cells.computed[self.rows]
        parts: list[tuple[Rows, Term]] = []
        if len(lanes := np.flatnonzero(~(lacking | computed))):
            parts.append((lanes, self._fixed(cells.constants.take(self.rows[lanes]))))
        if len(lanes := np.flatnonzero(lacking)):
            absent = self._absent(name)
            parts.append((lanes, self._subset(lanes)._probed(name, absent) if or_probe else absent))
        if len(lanes := np.flatnonzero(computed)):
            used, places = np.unique(cells.which[self.rows[lanes]], return_inverse=True)
            theirs = [it for place in used.tolist() if isinstance(it := cells.stored[place], Expr)]
            parts.append((lanes, self._subset(lanes)._merged(theirs, places)))
        return self._joined(parts)

    def _merged(self, exprs: Sequence[Expr], which: Rows) -> Term:
        """A term for rows that each have their own expression: `exprs[which[row]]`."""
        places: dict[Expr, int] = {}
        merged = [places.setdefault(without_parens(expr), len(places)) for expr in exprs]
        exprs, which = list(places), np.array(merged)[which]
        if len(exprs) == 1:
            return self.term(exprs[0], Side.ROW)
        numbers: dict[Hashable, int] = {}
        many = len(exprs) > FEW_CONDITIONS
        forms = np.array([numbers.setdefault(_form(expr, many), len(numbers)) for expr in exprs])
        parts = []
        for form, number in numbers.items():
            members, lanes = np.flatnonzero(forms == number), np.flatnonzero(forms[which] == number)
            theirs = [exprs[member] for member in members.tolist()]
            term = self._subset(lanes)._alike(form, theirs, members.searchsorted(which[lanes]))
            parts.append((lanes, term))
        return self._joined(parts)

    def _alike(self, form: Hashable, exprs: Sequence[Expr], which: Rows) -> Term:
        if len(exprs) == 1:
            return self.term(exprs[0], Side.ROW)
        if form is Literal:
            values = [value for value in map(_constant, exprs) if value is not None]
            return self._fixed(Column.coded(values, which))
        if form is Circuit:
            return Circuit(exprs, which, self._clauses)
        operation = self._operation(exprs[0], Side.ROW)
        if operation is None:
            return self._apart(exprs, which)
        branches = zip(*(expr.children for expr in exprs), strict=True)
        return Applied(self.source.memory, operation, [self._merged(it, which) for it in branches])

    def _apart(self, exprs: Sequence[Expr], which: Rows) -> Term:
        each = [(np.flatnonzero(which == place), expr) for place, expr in enumerate(exprs)]
        return self._joined([(it, self._subset(it).term(expr, Side.ROW)) for it, expr in each])

    def _clauses(self, lanes: Rows, exprs: Sequence[Expr], which: Rows) -> Term:
        self._of_clauses.append(compiler := Compiler(self.source, self.rows[lanes]))
        return compiler._merged(exprs, which)

    def _subset(self, lanes: Rows) -> "Compiler":
        if len(lanes) == len(self.rows):
            return self
        key = lanes.tobytes()
        if key not in self._subsets:
            self._subsets[key] = Compiler(self.source, self.rows[lanes])
        return self._subsets[key]

    def _probed(self, name: str, if_absent: Term) -> Term:
        """The term does not keep its compiler, so that a dropped table frees the ads at once."""
        compiler = weakref.proxy(self)
        return Probed(name, if_absent, lambda expr: compiler.term(expr, Side.PROBE))

    def _absent(self, name: str) -> Term:
        value = int(self.source.now) if name == "currenttime" else UNDEFINED
        return self._fixed(Column.constant(value))

    def _fixed(self, column: Column) -> Term:
        return Fixed(self.source.memory, column)

    def _joined(self, parts: Sequence[tuple[Rows, Term]]) -> Term:
        if not parts:
            return self._fixed(Column.constant(UNDEFINED))
        return parts[0][1] if len(parts) == 1 else Split(self.source.memory, parts)


def _form(expr: Expr, among_many: bool) -> Hashable:
    """Equal for nodes that can share a term.

    Nodes that work on different attributes are kept apart, so that each term reads little and
    is remembered often.
    """
    operands = tuple([it if isinstance(it, Attribute) else None for it in expr.children])
    if isinstance(expr, Binary) and not _is_long(expr):
        return Circuit if among_many and is_gate(expr) else (expr.op, operands)
    if isinstance(expr, Unary):
        return expr.op, operands
    if isinstance(expr, Call):
        return expr.key, operands
    if isinstance(expr, Conditional):
        return Conditional
    return expr if _constant(expr) is None else Literal


def _is_long(expr: Binary) -> bool:
    return expr.size > LONGEST_CHAIN and len(expr.chain()[1]) > LONGEST_CHAIN


def _constant(expr: Expr) -> Value | None:
    if isinstance(expr, Literal):
        return expr.value
    if isinstance(expr, ListExpr) and all(isinstance(item, Literal) for item in expr.items):
        stored = as_stored(expr)
        return None if isinstance(stored, Expr) else stored
    return None
