"""Sorts idle jobs into queues, and finds the jobs that no slot could tell apart."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import is_, itemgetter

import numpy as np

from matchmaking.classad import (
    UNDEFINED,
    Attribute,
    BudgetExceeded,
    ClassAd,
    Expr,
    Value,
    as_number,
    evaluate_or_raise,
)
from matchmaking.classad.ad import Stored
from matchmaking.classad.columns import EVERY_NAME, Floats, Sheet, Side, filled, fingerprint
from matchmaking.engine.negotiation.accounts import Submitter
from matchmaking.engine.negotiation.job_ads import JobAds, spans_of
from matchmaking.engine.negotiation.limits import Needs, needs_of
from matchmaking.engine.negotiation.set_aside import SetAside
from matchmaking.engine.negotiation.slots import Slots

IDLE = 1
_ORDERING = frozenset(["jobstatus", "jobprio", "clusterid"])  # before ProcId
# What the cycle itself reads of a job, beside the expressions that it puts to the slots.
_ACCOUNTING = [
    (Attribute(name, "MY"), Side.PROBE)
    for name in ("AccountingGroup", "Owner", "ConcurrencyLimits", "RequestCpus")
]


@dataclass(eq=False, slots=True)
class Shape:
    """Jobs of one submitter that agree on everything that is read of them."""

    ad: ClassAd  # any one of them
    submitter: Submitter
    needs: Needs
    cores: float


@dataclass(slots=True)
class Batch:
    """Waiting jobs of one shape that follow one another in their submitter's queue."""

    shape: Shape
    jobs: deque[int]


@dataclass(slots=True)
class _Sorter:
    """Tells jobs apart by some names. Where their values lead to more, another sorter goes on."""

    names: tuple[str, ...]
    known: dict[Hashable, "Shape | _Sorter"] = field(default_factory=dict)
    inherited: dict[int, list[Stored | None]] = field(default_factory=dict)

    def values(self, job: ClassAd) -> Iterator[Stored | None]:
        if job.parent is None:
            return map(job.own.get, self.names)
        inherited = self.inherited.get(id(job.parent))
        if inherited is None:
            inherited = self.inherited[id(job.parent)] = list(map(job.parent.lookup, self.names))
        return map(job.own.get, self.names, inherited)


class Shapes:
    """`guessed` holds the names that eval() and its like are taken to read of a job."""

    def __init__(
        self,
        slots: Slots,
        questions: Sequence[tuple[Expr, Side]],
        guessed: frozenset[str],
        set_aside: SetAside,
        now: float,
    ) -> None:
        self._slots, self._guessed, self._set_aside, self._now = slots, guessed, set_aside, now
        self._read = slots.table.reads([*questions, *_ACCOUNTING])
        self._first = _Sorter(tuple(self._read - {EVERY_NAME}))

    def queues(self, jobs: Sequence[ClassAd]) -> dict[Submitter, list[Batch]]:
        """Each submitter's idle jobs in the order that they are tried."""
        if isinstance(jobs, JobAds):
            sorted_jobs = self._by_stretch(jobs)
        else:
            sorted_jobs = self._one_by_one(jobs, self._idle_in_order(jobs))
        queues: dict[Submitter, list[Batch]] = {}
        for shape, parts in groupby(sorted_jobs, itemgetter(0)):
            batch = Batch(shape, deque(chain.from_iterable(alike for _, alike in parts)))
            queues.setdefault(shape.submitter, []).append(batch)
        return queues

    def _by_stretch(self, jobs: JobAds) -> Iterator[tuple[Shape, Sequence[int]]]:
        """A stretch's first job stands for the rest, unless they differ in something read."""
        spans = list(spans_of(jobs, _ORDERING))
        firsts = [jobs[span.jobs[0]] for span in spans]
        for at in self._idle_in_order(firsts):
            (shape, sorter), span = self._sorted(firsts[at]), spans[at]
            if EVERY_NAME not in sorter.names and span.differing.isdisjoint(sorter.names):
                yield shape, span.jobs
            else:
                yield shape, span.jobs[:1]
                yield from self._one_by_one(jobs, span.jobs[1:])

    def _one_by_one(
        self, jobs: Sequence[ClassAd], order: Sequence[int]
    ) -> Iterator[tuple[Shape, Sequence[int]]]:
        start = 0
        for shape, alike in groupby(self._of_each(map(jobs.__getitem__, order))):
            end = start + len(list(alike))
            yield shape, order[start:end]
            start = end

    def _idle_in_order(self, jobs: Sequence[ClassAd]) -> list[int]:
        sheet = Sheet(jobs)

        def numbers(key: str, otherwise: float) -> Floats:
            cells = sheet.cells(key)
            found = filled(cells.constants.numbers(otherwise), len(jobs)).copy()
            for job in np.flatnonzero(cells.computed).tolist():
                number = as_number(self._value(jobs[job], key))
                found[job] = otherwise if number is None else number
            return found

        order = np.lexsort((numbers("procid", 0), numbers("clusterid", 0), -numbers("jobprio", 0)))
        idle: list[int] = order[numbers("jobstatus", IDLE)[order] == IDLE].tolist()
        return idle

    def _of_each(self, jobs: Iterator[ClassAd]) -> Iterator[Shape]:
        """Most jobs hold the very same objects as the job before, which is quick to see."""
        sorter, shape = self._first, None
        last: tuple[Stored | None, ...] = ()
        for job in jobs:
            if shape is None or not last or not all(map(is_, sorter.values(job), last)):
                shape, sorter = self._sorted(job)
                last = () if EVERY_NAME in sorter.names else tuple(sorter.values(job))
            yield shape

    def _sorted(self, job: ClassAd) -> tuple[Shape, _Sorter]:
        sorter, names = self._first, None
        while EVERY_NAME not in sorter.names:
            key = tuple(map(fingerprint, sorter.values(job)))
            found = sorter.known.get(key)
            if found is None:
                names = names or self._names_read(job)
                further = names.difference(sorter.names)
                found = _Sorter((*sorter.names, *further)) if further else self._shape(job)
                sorter.known[key] = found
            if isinstance(found, Shape):
                return found, sorter
            sorter = found
        return self._shape(job), sorter

    def _names_read(self, job: ClassAd) -> set[str]:
        names = set(self._slots.table.reach(job, self._read))
        if EVERY_NAME not in names or EVERY_NAME in self._guessed:
            return names
        return set(self._slots.table.reach(job, self._read | self._guessed)) - {EVERY_NAME}

    def _shape(self, job: ClassAd) -> Shape:
        names = (self._value(job, key) for key in ("accountinggroup", "owner"))
        name = next((name for name in names if name and isinstance(name, str)), "nobody")
        cores = as_number(self._value(job, "requestcpus")) or 1
        needs = needs_of(self._value(job, "concurrencylimits"))
        return Shape(job, self._slots.accounts.submitter(name), needs, max(1, cores))

    def _value(self, job: ClassAd, key: str) -> Value:
        stored = job.lookup(key)
        if not isinstance(stored, Expr):
            return UNDEFINED if stored is None else stored
        if not self._set_aside.reason(job):
            try:
                return evaluate_or_raise(stored, job, now=self._now)
            except BudgetExceeded as failure:
                self._set_aside.add(job, failure)
        return UNDEFINED
