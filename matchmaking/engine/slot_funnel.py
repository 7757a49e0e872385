"""One free slot against every waiting job. Here the jobs' shapes are the rows of the table."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from matchmaking.classad import (
    Attribute,
    ClassAd,
    Expr,
    Scope,
    as_expr,
    as_number,
    references,
    unparse,
)
from matchmaking.classad.columns import Floats, Mask, Probe, Sheet, Side, Table, filled
from matchmaking.engine.clauses import clauses_of
from matchmaking.engine.negotiation.judging import REQUIREMENTS, WITHIN_LIMITS
from matchmaking.engine.negotiation.limits import TOLERANCE
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.shapes import Shape

JOB, SLOT = Side.ROW, Side.PROBE
# Of the jobs' different Requirements, those that most jobs have are taken apart.
MOST_REQUIREMENTS = 50
MOST_CLAUSES = 100  # of one expression
LONGEST_CLAUSE = 2000


@dataclass(frozen=True, slots=True)
class FailingClause:
    """The counts are of jobs."""

    text: str
    true: int
    false: int
    undefined: int
    error: int
    missing: list[str]  # the attributes whose lack makes it undefined
    example: int  # a job for which it fails

    @property
    def failures(self) -> int:
        return self.false + self.undefined + self.error


class Shortage(NamedTuple):
    resource: str
    left: float
    least: float  # that any of the jobs which lack it would take
    jobs: int


class SlotFunnel:
    """A mask has a lane for each shape. May raise BudgetExceeded."""

    def __init__(self, market: Market, slot: ClassAd, row: int, now: float) -> None:
        queues: defaultdict[Shape, list[int]] = defaultdict(list)
        for batches in market.queues.values():
            for batch in batches:
                queues[batch.shape] += batch.jobs
        self._ads, self._jobs = [it.ad for it in queues], list(queues.values())
        self._counts = np.array([len(it) for it in self._jobs], np.intp)
        users = {it: market.accounts.attributes(it, "submitter") for it in market.queues}
        self._table = Table(Sheet(self._ads).adding([users[it.submitter] for it in queues]), now)
        self._resources, self._now = market.slots.resources.get(row, ()), now

        unreserved = slot.get("UnreservedRequirements", slot.get("Requirements", False))
        self._slot = ClassAd({"Requirements": unreserved}, slot)
        self._probe = self._table.probe(self._slot)
        empty = ClassAd({name: self._whole(name) for name in self._resources}, self._slot)
        self._roomy = ClassAd({WITHIN_LIMITS.name: True}, empty)
        self._empty = self._table.probe(empty)

        self.idle: Mask = np.ones(len(queues), np.bool_)
        self.fitting = self._holds(JOB, self._probe) & self._holds(SLOT, self._probe)
        for _, left, takes in self._amounts:
            self.fitting &= takes <= left + TOLERANCE
        self.passing_start = self.fitting | self._holds(SLOT, self._table.probe(self._roomy))
        self.wanting = self.fitting | self._holds(JOB, self._empty)
        self.accepted = self.wanting & self.passing_start
        self.suiting = self.fitting & self._holds(SLOT, self._table.probe(slot))

    def count(self, shapes: Mask) -> int:
        return int(self._counts[shapes].sum())

    def jobs(self, shapes: Mask) -> set[int]:
        return {job for lane in np.flatnonzero(shapes).tolist() for job in self._jobs[lane]}

    def shortages(self) -> list[Shortage]:
        """What the jobs that it would take lack, commonest first."""
        found = [
            Shortage(name, left, float(takes[short].min()), self.count(short))
            for name, left, takes in self._amounts
            if (short := self.accepted & (takes > left + TOLERANCE)).any()
        ]
        return sorted(found, key=lambda it: -it.jobs)

    def slot_clauses(self, among: Mask, *, if_empty: bool = False) -> list[FailingClause]:
        slot = self._roomy if if_empty else self._slot
        clauses = {unparse(it): it for it in _opened(REQUIREMENTS, slot, set())}
        asked = dict.fromkeys(list(clauses.values())[:MOST_CLAUSES], among)
        return self._failing(asked, SLOT, self._table.probe(slot))

    def job_clauses(self, *, if_empty: bool = False) -> list[FailingClause]:
        return self._failing(self._having, JOB, self._empty if if_empty else self._probe)

    @cached_property
    def _having(self) -> dict[Expr, Mask]:
        """The jobs that have each clause. A job's other attributes stay unopened."""
        lanes: defaultdict[Expr, list[int]] = defaultdict(list)
        for lane, ad in enumerate(self._ads):
            lanes[as_expr(ad.get("Requirements", True))].append(lane)
        sizes = Counter({expr: int(self._counts[each].sum()) for expr, each in lanes.items()})
        having: defaultdict[Expr, Mask] = defaultdict(lambda: np.zeros_like(self.idle))
        for requirements, _ in sizes.most_common(MOST_REQUIREMENTS):
            for clause in clauses_of(requirements)[:MOST_CLAUSES]:
                having[clause][lanes[requirements]] = True
        return having

    def _failing(self, clauses: dict[Expr, Mask], side: Side, probe: Probe) -> list[FailingClause]:
        found = []
        for clause, among in clauses.items():
            column = self._table.evaluate(clause, side, probe)
            failed = among & ~column.holds
            if not failed.any():
                continue
            undefined, error = failed & column.is_undefined, failed & column.is_error
            found.append(
                FailingClause(
                    text=unparse(clause)[:LONGEST_CLAUSE],
                    true=self.count(among & ~failed),
                    false=self.count(failed & ~undefined & ~error),
                    undefined=self.count(undefined),
                    error=self.count(error),
                    missing=self._missing(clause, side, probe, undefined),
                    example=self._jobs[int(failed.argmax())][0],
                )
            )
        return sorted(found, key=lambda it: -it.failures)

    def _missing(self, clause: Expr, side: Side, probe: Probe, undefined: Mask) -> list[str]:
        if not undefined.any():
            return []
        names = {
            it.key: it.name
            for it in references(clause).attributes[:MOST_CLAUSES]
            if (undefined & self._table.evaluate(it, side, probe).is_undefined).any()
        }
        return list(names.values())

    def _holds(self, side: Side, probe: Probe) -> Mask:
        return filled(self._table.evaluate(REQUIREMENTS, side, probe).holds, len(self._ads))

    def _number(self, name: str) -> float:
        return as_number(self._slot.evaluate(name, now=self._now)) or 0

    def _whole(self, resource: str) -> float:
        whole = self._number(f"TotalSlot{resource}") or self._number(f"Total{resource}")
        return max(whole, self._number(resource))

    @cached_property
    def _amounts(self) -> list[tuple[str, float, Floats]]:
        """Each resource that the slot divides, what is left, and what each shape would take."""
        has_policy = all(f"Consumption{name}" in self._slot for name in self._resources)

        def takes(name: str) -> Floats:
            if has_policy:
                return self._numbers(f"Consumption{name}", SLOT)
            return np.maximum(np.ceil(self._numbers(f"Request{name}", JOB)), name.lower() == "cpus")

        return [(name, self._number(name), takes(name)) for name in self._resources]

    def _numbers(self, name: str, side: Side) -> Floats:
        column = self._table.evaluate(Attribute(name, "MY"), side, self._probe)
        return filled(np.where(column.is_undefined, 0, column.numbers(np.nan)), len(self._ads))


def _opened(expr: Expr, slot: ClassAd, seen: set[str]) -> Iterator[Expr]:
    """Its clauses, with a clause that only names another expression replaced by that one's."""
    for clause in clauses_of(expr):
        if not isinstance(clause, Attribute) or clause.scope is Scope.TARGET:
            yield clause
            continue
        stored = slot.lookup(clause.key)
        if isinstance(stored, Expr) and clause.key not in seen and len(seen) < MOST_CLAUSES:
            seen.add(clause.key)
            yield from _opened(stored, slot, seen)
        else:
            yield clause
