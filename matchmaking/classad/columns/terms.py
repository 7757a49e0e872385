"""The nodes of a compiled expression. Each gives a column for its own rows of the table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from matchmaking.classad.columns.column import FALSE, INTEGER, TRUE, Column, Rows, weave
from matchmaking.classad.columns.operations import Operation, elvis, series
from matchmaking.classad.columns.probe import Probe, Variant
from matchmaking.classad.columns.sheet import Sheet
from matchmaking.classad.errors import MAX_STEPS
from matchmaking.classad.nodes import Expr

MEMORY_BYTES = 200_000_000


class NotColumnarError(Exception):
    """Only the plain evaluator can say what the whole expression comes to."""


class Memory(dict[Hashable, tuple[Column, int]]):
    """Each term's results, with the steps that they stand for. Starts afresh when full."""

    size = 0

    def keep(self, key: Hashable, column: Column, steps: int) -> None:
        self.size += column.kinds.nbytes + column.data.nbytes
        if self.size > MEMORY_BYTES:
            self.clear()
            self.size = 0
        self[key] = column, steps


@dataclass(frozen=True)
class Source:
    """What all the terms of one table share."""

    sheet: Sheet
    now: float
    variable: frozenset[str]
    memory: Memory = field(default_factory=Memory)
    glimpsed: set[str] = field(default_factory=set)


class Term(ABC):
    def __init__(self, memory: Memory, parts: Iterable["Term"] = ()) -> None:
        self.memory = memory
        self.reads: frozenset[str] = frozenset()
        self.varies = False
        for part in parts:
            if not part.reads <= self.reads:
                self.reads = self.reads | part.reads if self.reads else part.reads
            self.varies |= part.varies

    def column(self, probe: Probe, variant: Variant | None) -> Column:
        """Computed once for all the probes that agree on what this term reads."""
        key = self, *map(probe.__getitem__, self.reads)
        if variant and (self.varies or not probe.varying.isdisjoint(self.reads)):
            _spend(probe, 1)
            return self.compute(probe, variant)
        if known := self.memory.get(key):
            column, steps = known
            _spend(probe, steps)
        else:
            before = probe.steps
            _spend(probe, 1)
            column = self.compute(probe, None)
            self.memory.keep(key, column, probe.steps - before)
        return column.take(variant.rows) if variant else column

    @abstractmethod
    def compute(self, probe: Probe, variant: Variant | None) -> Column: ...


def _spend(probe: Probe, steps: int) -> None:
    """Remembered results are charged too, so that what is over budget for one ad is so here."""
    probe.steps += steps
    if probe.steps > MAX_STEPS // 4:
        raise NotColumnarError


class Fixed(Term):
    def __init__(self, memory: Memory, values: Column) -> None:
        super().__init__(memory)
        self.values = values

    def compute(self, probe: Probe, variant: Variant | None) -> Column:
        return self.values.take(variant.rows) if variant else self.values

    column = compute


class Variable(Term):
    """An attribute of the rows that a variant may replace."""

    def __init__(self, memory: Memory, name: str, original: Term) -> None:
        super().__init__(memory, [original])
        self.varies = True
        self.name = name
        self.original = original

    def compute(self, probe: Probe, variant: Variant | None) -> Column:
        replaced = variant.values.get(self.name) if variant else None
        if replaced is None:
            return self.original.column(probe, variant)
        if replaced.kind == INTEGER:
            return replaced
        return elvis(replaced, self.original.column(probe, variant))

    column = compute


class Probed(Term):
    """An attribute of the probe. Should it be an expression, it may read the rows in turn."""

    def __init__(self, name: str, if_absent: Term, compiled: Callable[[Expr], Term]) -> None:
        super().__init__(if_absent.memory, [if_absent])
        self.reads |= {name}
        self.name = name
        self.if_absent = if_absent
        self.compiled = compiled

    def compute(self, probe: Probe, variant: Variant | None) -> Column:
        stored = probe.ad.lookup(self.name)
        if stored is None:
            return self.if_absent.column(probe, variant)
        if isinstance(stored, Expr):
            return self.compiled(stored).column(probe, variant)
        return probe.constant(self.name, stored)

    column = compute


class Applied(Term):
    def __init__(self, memory: Memory, operation: Operation, arguments: Sequence[Term]) -> None:
        super().__init__(memory, arguments)
        self.operation = operation
        self.arguments = arguments

    def compute(self, probe: Probe, variant: Variant | None) -> Column:
        return self.operation(*[argument.column(probe, variant) for argument in self.arguments])


class Series(Term):
    """`a && b && c`, or the like with ||. It stops at an operand that settles every row."""

    def __init__(self, memory: Memory, op: str, operands: Sequence[Term]) -> None:
        super().__init__(memory, operands)
        self.op = op
        self.settling = FALSE if op == "&&" else TRUE
        self.operands = operands

    def compute(self, probe: Probe, variant: Variant | None) -> Column:
        columns = []
        for operand in self.operands:
            columns.append(column := operand.column(probe, variant))
            if column is self.settling:
                break
        return series(self.op, *columns)


class Split(Term):
    """Rows whose expressions part ways here. Each part has a term for its own rows."""

    def __init__(self, memory: Memory, parts: Sequence[tuple[Rows, Term]]) -> None:
        super().__init__(memory, [term for _, term in parts])
        self.parts = parts
        self.size = sum(len(rows) for rows, _ in parts)

    def compute(self, probe: Probe, variant: Variant | None) -> Column:
        if variant is None:
            return self._woven([term.column(probe, None) for _, term in self.parts])
        columns = []
        for rows, term in self.parts:
            places = rows.searchsorted(variant.rows)
            lanes = np.flatnonzero(rows.take(places, mode="clip") == variant.rows)
            if len(lanes):
                columns.append((lanes, term.column(probe, variant.subset(lanes, places[lanes]))))
        return weave(len(variant.rows), columns)

    def _woven(self, columns: Sequence[Column]) -> Column:
        """Probes that differ often get the very same column from each part."""
        key = self, *columns
        if known := self.memory.get(key):
            return known[0]
        woven = weave(
            self.size, [(rows, it) for (rows, _), it in zip(self.parts, columns, strict=True)]
        )
        self.memory.keep(key, woven, 0)
        return woven
