"""A START that no queued job passes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from matchmaking.classad import (
    Attribute,
    Binary,
    ClassAd,
    Expr,
    evaluate,
    is_true,
    references,
    without_parens,
)
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.reading import LOGIC, Problem, Reading, operands

MAX_TRIALS = 4000
# A test of these may come out otherwise in a minute, or in the negotiator; so it might pass.
UNSETTLED = (
    *("state", "activity", "entered", "clock", "keyboard", "console", "loadavg", "condorload"),
    *("totalload", "totalcondorload", "cpubusy", "cpuisbusy", "remote", "currentrank", "slot1"),
    *("jobstart", "totaljob", "submitter", "env", "draining", "mycurrenttime", "preempt"),
)


@dataclass(frozen=True)
class Demand:
    """Queued jobs, and the slots that the setting is for; perhaps only a sample of each."""

    slots: Sequence[ClassAd]
    jobs: Sequence[ClassAd]
    queued: int
    has_every_slot: bool = True


def unmet_start(reading: Reading, demand: Demand) -> Iterator[Problem]:
    whole = without_parens(reading.expr)
    if not (demand.jobs and demand.slots) or reading.constant(whole) is not None:
        return
    trial = _Trial(reading, demand)
    clauses = [it for it in operands(whole, "&&") if not reading.source.meets_recipe(it.span)]
    if not trial.refuses(clauses):
        return
    culprit = next((clause for clause in clauses if trial.refuses([clause])), whole)
    tried, queued = len(demand.jobs), demand.queued
    who = "No queued job" if tried == queued else f"None of {tried:,} jobs tried, of {queued:,},"
    message = f"{who} passes this on any slot, so the slots would stand idle."
    fix = Fix("Loosen it, unless the slots are kept for other jobs")
    yield Problem("no-job-passes", culprit.span, message, fix)


class _Trial:
    def __init__(self, reading: Reading, demand: Demand) -> None:
        self._reading, self._demand, self._left = reading, demand, MAX_TRIALS

    def refuses(self, clauses: list[Expr]) -> bool:
        """False also where it would take too long to be sure."""
        tests = [self._compiled(clause) for clause in clauses]
        keys = sorted({it.key for clause in clauses for it in self._reached(clause)})
        slots, jobs = (_distinct(ads, keys) for ads in (self._demand.slots, self._demand.jobs))
        for job in jobs:
            for slot in slots:
                self._left -= len(tests)
                if self._left < 0 or all(test(slot, job) for test in tests):
                    return False
        return True

    def _compiled(self, node: Expr) -> Callable[[ClassAd, ClassAd], bool]:
        """Whether it might be true."""
        if isinstance(node, Binary) and node.op in LOGIC:
            parts = [self._compiled(each) for each in operands(node, node.op)]
            joined = all if node.op == "&&" else any
            return lambda slot, job: joined(part(slot, job) for part in parts)
        if self._is_unsettled(node):
            return lambda slot, job: True
        return lambda slot, job: is_true(evaluate(node, slot, job, now=0))

    def _is_unsettled(self, node: Expr) -> bool:
        reached = self._reached(node)
        terms = (self._reading.meaning(each) for each in reached)
        exprs = [node, *(it.term.expr for it in terms if it and it.term.expr)]
        named = () if self._demand.has_every_slot else ("name", "machine")
        return (
            self._reading.source.varies(node.span)
            or any(
                it.key.startswith(UNSETTLED) or it.key in named or "_state" in it.key
                for it in reached
            )
            or any(
                read.reads_clock or read.reads_random or read.reads_unknown
                for read in map(references, exprs)
            )
        )

    def _reached(self, node: Expr) -> list[Attribute]:
        """The attributes that it reads, and those that they read."""
        found: dict[Attribute, None] = {}
        waiting = list(references(node).attributes)
        while waiting:
            if (each := waiting.pop()) not in found:
                found[each] = None
                meaning = self._reading.meaning(each)
                if meaning and meaning.term.expr:
                    waiting += references(meaning.term.expr).attributes
        return list(found)


def _distinct(ads: Sequence[ClassAd], keys: list[str]) -> list[ClassAd]:
    return list({repr([ad.lookup(key) for key in keys]): ad for ad in ads}.values())
