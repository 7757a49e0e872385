"""The smallest changes to a job that would help it. Each is tried against every slot first."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import combinations, islice
from typing import TypeAlias

import numpy as np

from matchmaking.classad import (
    Attribute,
    Binary,
    BudgetExceeded,
    ClassAd,
    Expr,
    Literal,
    as_expr,
    as_number,
    references,
    unparse,
)
from matchmaking.classad.ad import Stored
from matchmaking.classad.columns import Floats, Mask, Side
from matchmaking.engine.clauses import clauses_of
from matchmaking.engine.explain.case import Case, Trial, count
from matchmaking.engine.explain.edits import Edit, clause_edits, start_edits
from matchmaking.engine.explain.report import Change
from matchmaking.engine.explain.tables import Finding
from matchmaking.engine.jobs.edits import check_name
from matchmaking.engine.negotiation.slots import STANDARD_RESOURCES
from matchmaking.engine.negotiation.suitability import TRUE
from matchmaking.formats.errors import FormatError
from matchmaking.formats.wording import counted

# Gives the job as an edit would leave it. Raises FormatError if the edit would be refused.
Editor: TypeAlias = Callable[[ClassAd, Mapping[str, Stored]], ClassAd]

MOST_OFFERED = 4
MOST_CLAUSES = 30
MOST_STARTS = 8
MOST_COMBINED = 30
# Nobody is told to pass for another, or to run a program on a platform that cannot run it.
_IDENTITY = {"owner", "user", "accountinggroup", "acctgroup", "acctgroupuser"}
_PLATFORM = "platformsuits"


class Changes:
    """Where no open slot suits the job, one should. Else a free one that its bounds allow."""

    def __init__(self, case: Case, editor: Editor) -> None:
        self._case, self._editor = case, editor
        self._wants_free = bool(case.trial.suiting.any())
        self._clauses = clauses_of(as_expr(case.job.get("Requirements", True)))
        self._suits = case.trial.now if self._wants_free else case.trial.at_best
        slots = case.market.slots
        self._possible = slots.open & ~slots.claimed if self._wants_free else ~slots.closed
        listed = (name for names in set(slots.resources.values()) for name in names)
        names = {name.lower(): name for name in (*sorted(listed), *STANDARD_RESOURCES)}
        asked = {it: case.job.evaluate(f"Request{it}", now=case.now) for it in names.values()}
        self._requests = {it: n for it, value in asked.items() if (n := as_number(value) or 0) > 0}

    def helpful(self, starts: list[Finding]) -> list[Change]:
        if self._case.trial.allowed.any() or not self._possible.any():
            return []
        edits = [*self._smaller_requests(), *self._clause_edits(), *self._start_edits(starts)]
        for size in (1, 2, 3):
            tried = islice(_combined(edits, size), None if size == 1 else MOST_COMBINED)
            if found := list(islice(filter(None, map(self._checked, tried)), MOST_OFFERED)):
                return found
        return []

    def _checked(self, edit: Edit) -> Change | None:
        trial = self._trial(edit)
        if trial is None or not self._gained(trial).any():
            return None
        slots, free = count(trial.suiting), count(trial.free)
        fit = "1 slot fits" if slots == 1 else f"{slots:,} slots fit"
        now = f"{free:,} free now" if free else "none free now"
        assignments = [f"{k} = {unparse(value)}" for k, value in self._assignments(edit).items()]
        return Change(f"With {edit.phrase}, {fit} ({now}).", assignments, slots, free)

    def _assignments(self, edit: Edit) -> dict[str, Stored]:
        assignments: dict[str, Stored] = dict(edit.values)
        if edit.clauses:
            edited = (edit.clauses.get(at, clause) for at, clause in enumerate(self._clauses))
            kept: list[Expr] = [it for it in edited if it is not None] or [Literal(True)]
            assignments["Requirements"] = reduce(lambda a, b: Binary("&&", a, b), kept)
        return assignments

    def _trial(self, edit: Edit) -> Trial | None:
        """None if the edit is refused, costs too much, or leaves no slot that suits the job."""
        case = self._case
        if case.is_out_of_time():
            return None
        try:
            for name in edit.values:
                check_name(name)
            trial = Trial(case.market, case.shape, self._editor(case.job, self._assignments(edit)))
            if not trial.suiting.any():
                return None
            _ = trial.allowed
        except (BudgetExceeded, FormatError):
            return None
        return trial

    def _gained(self, trial: Trial) -> Mask:
        return trial.free & trial.allowed if self._wants_free else trial.suiting

    def _gain(self, edit: Edit) -> Mask:
        trial = self._trial(edit)
        return self._gained(trial) if trial else np.zeros_like(self._possible)

    def _smaller_requests(self) -> Iterator[Edit]:
        sizes = {name: self._sizes(name) for name in self._requests}
        for name, asked in self._requests.items():
            least = 1 if name in ("Cpus", "Memory", "Disk") else 0
            if asked <= least:
                continue
            gained = self._gain(_requesting({name: least}))
            most = max(least, int(sizes[name][gained if gained.any() else self._possible].max()))
            if gained.any():
                yield _requesting({name: self._largest(name, least, min(most, int(asked - 1)))})
            elif most < asked:
                yield _requesting({name: most})  # may help together with another
        yield from self._nearest_size(sizes)

    def _sizes(self, name: str) -> Floats:
        return np.nan_to_num(self._suits.numbers(Attribute(name, "MY"), Side.ROW), posinf=2**52)

    def _largest(self, name: str, works: int, most: int) -> int:
        """The slots' size is the usual answer, but a START may allow less."""
        tried = most
        while works < most:
            if self._gain(_requesting({name: tried})).any():
                works = tried
            else:
                most = tried - 1
            tried = (works + most + 1) // 2
        return works

    def _nearest_size(self, sizes: Mapping[str, Floats]) -> Iterator[Edit]:
        """Several requests cut at once, to the slot that asks the least sacrifice."""
        gained = self._gain(_requesting(dict.fromkeys(self._requests, 1)))
        if len(sizes) > 1 and gained.any():
            kept = np.prod([np.minimum(sizes[k] / n, 1) for k, n in self._requests.items()], axis=0)
            row = np.where(gained, kept, -1).argmax()
            cut = {k: int(sizes[k][row]) for k, n in self._requests.items() if sizes[k][row] < n}
            if len(cut) > 1:
                yield _requesting(cut)

    def _clause_edits(self) -> Iterator[Edit]:
        """For each clause the gentlest that helps, or failing that the gentlest."""
        fixed = {_PLATFORM, *(f"request{name.lower()}" for name in self._requests)}
        for place, clause in enumerate(self._clauses[:MOST_CLAUSES]):
            if self._case.is_out_of_time():
                return
            if any(each.key in fixed for each in references(clause).attributes):
                continue
            fails = self._fails(clause) & self._possible
            if not fails.any():
                continue
            gained = self._gain(Edit("", clauses={place: None}))
            edits = list(clause_edits(self._case, place, clause, gained if gained.any() else fails))
            helpful = (edit for edit in edits if gained.any() and self._gain(edit).any())
            yield next(helpful, edits[0])

    def _fails(self, clause: Expr) -> Mask:
        try:
            return np.asarray(self._suits.truths(clause, Side.PROBE) != TRUE)
        except BudgetExceeded:
            return self._possible

    def _start_edits(self, starts: list[Finding]) -> Iterator[Edit]:
        case, fitting = self._case, self._suits.fitting
        among = self._possible & fitting if fitting.any() else self._possible
        failing = [(it, fails) for it in starts if (fails := it.fails & among).any()]
        failing.sort(key=lambda each: -count(each[1]))
        seen = set()
        fixed = _IDENTITY | {f"request{name.lower()}" for name in self._requests}
        for finding, fails in failing[:MOST_STARTS]:
            row = int(fails.argmax())
            slot = case.snapshot.slots[row]
            for edit in start_edits(finding.clause_of(row), slot, case.job, case.now):
                if edit.phrase not in seen and fixed.isdisjoint(map(str.lower, edit.values)):
                    seen.add(edit.phrase)
                    yield edit


def _combined(edits: list[Edit], size: int) -> Iterator[Edit]:
    for some in combinations(edits, size):
        if not any(a.clashes_with(b) for a, b in combinations(some, 2)):
            yield reduce(Edit.joined, some)


def _requesting(amounts: Mapping[str, int]) -> Edit:
    phrase = " and ".join(_amount(name, amount) for name, amount in amounts.items())
    return Edit(phrase, {f"Request{name}": amount for name, amount in amounts.items()})


def _amount(name: str, amount: int) -> str:
    match name:
        case "Cpus":
            return counted(amount, "core")
        case "Memory":
            size = f"{amount:,} MB" if amount % 1024 else f"{amount // 1024:,} GB"
            return f"{size} of memory"
        case "Disk":
            return f"{amount:,} kB of disk"
    return f"Request{name} = {amount}"
