"""How many slots could ever run a job, however busy they are now."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from matchmaking.classad import BudgetExceeded, ClassAd, Expr, as_expr, unparse
from matchmaking.classad.columns import EVERY_NAME, Mask, Sheet, Side, Table, filled, fingerprint
from matchmaking.engine.clauses import clauses_of
from matchmaking.engine.negotiation.judging import REQUIREMENTS, WITHIN_LIMITS

# A submission whose jobs all differ is judged by its first kinds.
MAX_KINDS = 200


@dataclass
class Prospect:
    """For jobs that no slot can tell apart."""

    fitting: int  # slots that are big enough and meet the job's Requirements
    willing: int  # those of them whose START would take it now
    unmet: list[Expr]  # clauses of its Requirements that no slot meets
    jobs: list[int] = field(default_factory=list)

    @property
    def complaint(self) -> str:
        clauses = " or ".join(unparse(clause)[:200] for clause in self.unmet[:3])
        return f"no machine meets {clauses or 'all of the requirements at once'}"


def prospects(
    empty_slots: Sequence[ClassAd],
    jobs: Sequence[ClassAd],
    now: float,
    is_out_of_time: Callable[[], bool],
) -> list[Prospect]:
    """The jobs share a parent ad. It is only advice, so later jobs may be left unjudged."""
    table = Table(Sheet(empty_slots), now)
    read = table.reads([(REQUIREMENTS, Side.PROBE), (REQUIREMENTS, Side.ROW)])
    kinds: dict[Hashable, Prospect] = {}
    names: frozenset[str] = frozenset()
    for index, job in enumerate(jobs):
        key = _key(jobs, index, names)
        if key not in kinds:
            if len(kinds) == MAX_KINDS or (kinds and is_out_of_time()):
                break
            if more := set(table.reach(job, read)).difference(names):
                names |= more
                kinds = {_key(jobs, each.jobs[0], names): each for each in kinds.values()}
            key = _key(jobs, index, names)
            kinds[key] = _judge(table, job, is_out_of_time)
        kinds[key].jobs.append(index)
    return list(kinds.values())


def _key(jobs: Sequence[ClassAd], index: int, names: frozenset[str]) -> Hashable:
    if EVERY_NAME in names:
        return index
    own = jobs[index].own
    return frozenset([(name, fingerprint(own[name])) for name in names.intersection(own)])


def _judge(table: Table, job: ClassAd, is_out_of_time: Callable[[], bool]) -> Prospect:
    probe = table.probe(job)

    def where(expr: Expr, side: Side) -> Mask:
        try:
            return filled(table.evaluate(expr, side, probe).holds, len(table))
        except BudgetExceeded:
            return np.zeros(len(table), np.bool_)

    fitting = where(REQUIREMENTS, Side.PROBE) & where(WITHIN_LIMITS, Side.ROW)
    clauses = () if fitting.any() else clauses_of(as_expr(job.get("Requirements", True)))
    return Prospect(
        fitting=int(fitting.sum()),
        willing=int((fitting & where(REQUIREMENTS, Side.ROW)).sum()),
        unmet=[
            clause
            for clause in clauses
            if not is_out_of_time() and not where(clause, Side.PROBE).any()
        ],
    )
