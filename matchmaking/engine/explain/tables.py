"""Each clause that fails on some slot, counted over all of them."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from matchmaking.classad import (
    Attribute,
    Binary,
    BudgetExceeded,
    Call,
    ClassAd,
    Expr,
    Literal,
    Scope,
    Unary,
    as_expr,
    unparse,
    walk,
)
from matchmaking.classad.columns import Codes, Mask, Side
from matchmaking.engine.clauses import brief, clauses_of
from matchmaking.engine.explain.case import Case, count
from matchmaking.engine.explain.evidence import Pair
from matchmaking.engine.explain.report import Clause, ClauseTable
from matchmaking.engine.machines.maintenance import USUAL
from matchmaking.engine.negotiation.judging import REQUIREMENTS, WITHIN_LIMITS
from matchmaking.engine.negotiation.suitability import ERROR, FALSE, TRUE, UNDEFINED

NOT_ASKED = 4
MOST_JUDGED = 150
MOST_LISTED = 25
DEEPEST = 10
LONGEST_EXPR = 1000
_UNGUARDED = Attribute("UnreservedRequirements", "MY")


@dataclass
class Finding:
    """Clauses that differ only in their constants, of which no slot has two."""

    truths: Codes
    true_now: Mask
    members: dict[Expr, Mask] = field(default_factory=dict)  # each with the slots that it is put to

    @property
    def fails(self) -> Mask:
        return np.asarray((self.truths != TRUE) & (self.truths != NOT_ASKED))

    def clause_of(self, row: int) -> Expr:
        return next(clause for clause, slots in self.members.items() if slots[row])


class Tables:
    def __init__(self, case: Case) -> None:
        self._case, self._suits = case, case.trial.at_best
        self._all = np.ones(len(case.market.slots), np.bool_)
        self._refusing = self._suits.fitting & ~case.trial.accepting
        reserved = case.market.slots.table.has("ReservedFor")
        due = case.market.slots.table.has(USUAL.name)
        roots = (REQUIREMENTS, ~reserved & ~due), (_UNGUARDED, reserved & ~due), (USUAL, due)
        starts = (
            each
            for root, slots in roots
            for each in self._slot_clauses(root, slots, skipped=WITHIN_LIMITS.key)
        )
        self.starts = self._findings(starts, Side.ROW)

    def all(self) -> list[ClauseTable]:
        case, suits = self._case, self._suits
        own = ((clause, self._all) for clause in _job_clauses(REQUIREMENTS, case.job))
        limits = self._slot_clauses(WITHIN_LIMITS, case.market.slots.table.has(WITHIN_LIMITS.name))
        requests = [*self._findings(limits, Side.ROW), self._division()]
        wishes, small = self._findings(own, Side.PROBE), suits.wanted & ~suits.fitting
        tables = [
            self._table("requirements", "Its Requirements", "job", wishes, ~suits.wanted),
            self._table("requests", "Its requests", "slot", requests, small),
            self._table("start", "The slots\u2019 START", "slot", self.starts, self._refusing),
        ]
        return [table for table in tables if table.clauses or table.unlisted]

    def _slot_clauses(
        self, expr: Expr, slots: Mask, skipped: str = "", depth: int = 0
    ) -> Iterator[tuple[Expr, Mask]]:
        """A clause that only names an attribute gives way to what each slot holds there."""
        for clause in clauses_of(expr) if slots.any() else ():
            if not _is_own_name(clause) or depth == DEEPEST:
                yield clause, slots
                continue
            assert isinstance(clause, Attribute)
            if clause.key == skipped:
                continue
            cells = self._case.sheet.cells(clause.key)
            if (plain := slots & ~cells.computed).any():
                yield clause, plain
            # Not all may be judged, so those that turn this job away on most slots come first.
            computed = slots & cells.computed
            votes = np.bincount(cells.which[computed], 1 + len(slots) * self._refusing[computed])
            for place in np.argsort(-votes, kind="stable")[: np.count_nonzero(votes)].tolist():
                held = as_expr(cells.stored[place])
                yield from self._slot_clauses(
                    held, slots & (cells.which == place), skipped, depth + 1
                )

    def _findings(self, clauses: Iterator[tuple[Expr, Mask]], side: Side) -> list[Finding]:
        asked: dict[Expr, Mask] = {}
        for clause, slots in islice(clauses, 10 * MOST_JUDGED):
            asked[clause] = asked[clause] | slots if clause in asked else slots
        findings: list[Finding] = []
        by_form: dict[Hashable, list[Finding]] = {}
        for clause, slots in islice(asked.items(), MOST_JUDGED):
            if self._case.is_out_of_time():
                break
            alike = by_form.setdefault(_form(clause), [])
            finding = next((it for it in alike if (it.truths[slots] == NOT_ASKED).all()), None)
            if finding is None:
                finding = Finding(np.full(len(slots), NOT_ASKED, np.int8), ~self._all)
                alike.append(finding)
                findings.append(finding)
            at_best, now = self._truths(clause, side)
            finding.members[clause] = slots
            np.copyto(finding.truths, at_best, where=slots)
            finding.true_now |= slots & (now == TRUE)
        return findings

    def _truths(self, clause: Expr, side: Side) -> tuple[Codes, Codes]:
        try:
            at_best, now = self._suits.truths(clause, side), self._case.trial.now
            return at_best, at_best if now is self._suits else now.truths(clause, side)
        except BudgetExceeded:
            errors = np.full(len(self._all), ERROR, np.int8)
            return errors, errors

    def _division(self) -> Finding:
        """The negotiator's own test of a partitionable slot, which is no expression."""
        parts = self._case.market.slots.partitionable
        truths = np.where(parts, self._suits.divisible, NOT_ASKED).astype(np.int8)
        return Finding(truths, parts & self._case.trial.now.divisible)

    def _table(
        self, key: str, title: str, side: str, findings: list[Finding], lost: Mask
    ) -> ClauseTable:
        failing, left = [], lost
        for finding in findings:
            fails = finding.fails
            stopped, left = left & fails, left & ~fails
            if count(finding.true_now) < count(finding.truths != NOT_ASKED) or fails.any():
                failing.append((finding, stopped))
        failing.sort(key=lambda each: -count(each[1]))
        clauses = [self._clause(*each, side) for each in failing[:MOST_LISTED]]
        unlisted = count(lost) - sum(clause.stops for clause in clauses)
        return ClauseTable(key, title, side, clauses, unlisted)

    def _clause(self, finding: Finding, stopped: Mask, side: str) -> Clause:
        tally = np.bincount(finding.truths, minlength=NOT_ASKED + 1).tolist()
        counted = Clause(
            text="A partitionable slot has all that it would take",
            true=tally[TRUE],
            false=tally[FALSE],
            undefined=tally[UNDEFINED],
            error=tally[ERROR],
            not_asked=tally[NOT_ASKED],
            stops=count(stopped),
            true_now=count(finding.true_now),
        )
        if not finding.members:
            return counted
        full = (finding.truths != NOT_ASKED) & ~finding.true_now
        row = next(int(it.argmax()) for it in (stopped, finding.fails, full) if it.any())
        clause, missing = finding.clause_of(row), []
        if tally[UNDEFINED] and not self._case.is_out_of_time():
            first, last = np.flatnonzero(finding.truths == UNDEFINED)[[0, -1]].tolist()
            for each in dict.fromkeys((first, last)):
                missing += self._pair(each, side).missing(finding.clause_of(each))
        text = unparse(clause)
        return replace(
            counted,
            text=brief(clause),
            alike=len(finding.members) - 1,
            expr=text if len(text) <= LONGEST_EXPR else "",
            example=self._case.snapshot.slots[row].text("Name"),
            values=self._pair(row, side).values(clause),
            missing=list(dict.fromkeys(missing)),
        )

    def _pair(self, row: int, side: str) -> Pair:
        slot, job = self._case.snapshot.slots[row], self._case.trial.probe.ad
        if side == "job":
            return Pair(job, slot, ("job", "slot"), self._case.now)
        return Pair(slot, job, ("slot", "job"), self._case.now)


def _job_clauses(expr: Expr, job: ClassAd, depth: int = 0) -> Iterator[Expr]:
    for clause in clauses_of(expr):
        held = job.lookup(clause.key) if isinstance(clause, Attribute) else None
        if _is_own_name(clause) and isinstance(held, Expr) and depth < DEEPEST:
            yield from _job_clauses(held, job, depth + 1)
        else:
            yield clause


def _is_own_name(clause: Expr) -> bool:
    return isinstance(clause, Attribute) and clause.scope is not Scope.TARGET


def _form(clause: Expr) -> Hashable:
    """The clause, less its constants."""

    def label(node: Expr) -> Hashable:
        match node:
            case Attribute():
                return node.scope, node.key
            case Binary() | Unary():
                return node.op
            case Call():
                return node.key
        return None if isinstance(node, Literal) else type(node).__name__

    return tuple(map(label, walk(clause)))
