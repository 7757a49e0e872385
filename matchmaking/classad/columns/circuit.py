"""The && and || of many different expressions, worked out together."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from matchmaking.classad.columns.column import Codes, Column, Rows, spread
from matchmaking.classad.columns.operations import TRUTH_TABLES
from matchmaking.classad.columns.probe import Probe, Variant
from matchmaking.classad.columns.terms import Term
from matchmaking.classad.nodes import Binary, Expr, without_parens

# Indexed by a gate's offset, plus four times the left truth, plus the right.
_OUTCOMES = np.concatenate([table.ravel() for table in TRUTH_TABLES.values()])
_OFFSETS = {op: 16 * place for place, op in enumerate(TRUTH_TABLES)}


def is_gate(expr: Expr) -> bool:
    return isinstance(expr, Binary) and expr.op in _OFFSETS


class _Node(NamedTuple):
    """Nodes are listed children first, so a gate's right operand is the node before it."""

    height: int  # 0 for a clause
    offset: int
    left: int  # how far back the left operand is
    clause: int


class _Gates(NamedTuple):
    outputs: Rows
    lefts: Rows
    rights: Rows
    offsets: Codes


class _Wiring(NamedTuple):
    """Each row has a wire for each node of its expression."""

    nodes: Rows
    owners: Rows  # each wire's row
    inputs: Rows  # the wires of clauses
    levels: list[_Gates]
    results: Rows


class Circuit(Term):
    """All the clauses form one column, and all the gates of one height are one look-up.

    So the cost does not grow with the number of ways in which the clauses are combined.
    """

    def __init__(
        self,
        exprs: Sequence[Expr],
        which: Rows,
        compile_clauses: Callable[[Rows, Sequence[Expr], Rows], Term],
    ) -> None:
        """`compile_clauses(rows, exprs, which)` gives a term for `exprs[which]` on those rows."""
        nodes: list[_Node] = []
        clauses: list[Expr] = []
        ends = []
        for expr in exprs:
            _flatten(expr, nodes, clauses)
            ends.append(len(nodes))
        self._heights, self._offsets, self._lefts, clause_of = np.array(nodes).T
        self._sizes = np.diff(ends, prepend=0)[which]
        self._firsts = np.array(ends)[which] - self._sizes
        self._whole = whole = self._wired(np.arange(len(which)))
        rows, nodes_in = whole.owners[whole.inputs], whole.nodes[whole.inputs]
        self._clauses = compile_clauses(rows, clauses, clause_of[nodes_in])
        self._first_inputs = rows.searchsorted(np.arange(len(which)))
        super().__init__(self._clauses.memory, [self._clauses])

    def _wired(self, rows: Rows) -> _Wiring:
        owners, places = spread(self._sizes[rows])
        nodes = self._firsts[rows][owners] + places
        heights = self._heights[nodes]
        levels = []
        for height in range(1, heights.max() + 1):
            wires = np.flatnonzero(heights == height)
            offsets = self._offsets[nodes[wires]].astype(np.int8)
            levels.append(_Gates(wires, wires - self._lefts[nodes[wires]], wires - 1, offsets))
        inputs = np.flatnonzero(heights == 0)
        return _Wiring(nodes, owners, inputs, levels, self._sizes[rows].cumsum() - 1)

    def compute(self, probe: Probe, variant: Variant | None) -> Column:
        wiring = self._whole
        if variant:
            wiring = self._wired(variant.rows)
            lanes, places = spread(np.bincount(wiring.owners[wiring.inputs]))
            variant = variant.subset(lanes, self._first_inputs[variant.rows][lanes] + places)
        wires = np.empty(len(wiring.nodes), np.int8)
        wires[wiring.inputs] = self._clauses.column(probe, variant).truths
        for gates in wiring.levels:
            inputs = wires.take(gates.lefts) * np.int8(4) + wires.take(gates.rights)
            wires[gates.outputs] = _OUTCOMES.take(gates.offsets + inputs)
        return Column.of_truths(wires.take(wiring.results))


def _flatten(expr: Expr, nodes: list[_Node], clauses: list[Expr]) -> None:
    expr = without_parens(expr)
    if not (isinstance(expr, Binary) and is_gate(expr)):
        nodes.append(_Node(0, 0, 0, len(clauses)))
        clauses.append(expr)
        return
    _flatten(expr.left, nodes, clauses)
    left = len(nodes) - 1
    _flatten(expr.right, nodes, clauses)
    height = 1 + max(nodes[left].height, nodes[-1].height)
    nodes.append(_Node(height, _OFFSETS[expr.op], len(nodes) - left, 0))
