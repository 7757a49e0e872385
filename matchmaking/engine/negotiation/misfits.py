"""The sentence for a job that no slot fits, which names the clause or the request to blame."""

from functools import lru_cache

import numpy as np

from matchmaking.classad import ClassAd, Expr, Scope, as_expr, parse, references
from matchmaking.classad.columns import Side
from matchmaking.engine.clauses import brief, clauses_of
from matchmaking.engine.jobs.platforms import SUITS
from matchmaking.engine.jobs.privacy import reads_private
from matchmaking.engine.negotiation.judging import WITHIN_LIMITS
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.slots import STANDARD_RESOURCES
from matchmaking.engine.negotiation.suitability import TRUE, Suitability

MOST_CLAUSES = 50
NO_MACHINE = "No machine that is present"  # an absent one may
_TOO_MUCH = {
    f"Request{name}": parse(f"TARGET.Request{name} > (MY.{name} ?: 0)")
    for name in STANDARD_RESOURCES
}


def misfit_sentence(market: Market, suits: Suitability, job: ClassAd) -> str:
    # Everyone reads this sentence, and the clause to blame would tell of the environment.
    if reads_private(job):
        return f"{NO_MACHINE} meets all of its requirements and requests."
    if np.count_nonzero(suits.wanted):
        request = _excessive_request(market, suits, job)
        return f"{NO_MACHINE} meets its Requirements and has room for {request}, even when empty."
    requirements = job.lookup("requirements")
    if requirements is None:
        return "It has no Requirements, so it accepts no machine."
    met = np.array(True)
    for clause in clauses_of(as_expr(requirements))[:MOST_CLAUSES]:
        holds = suits.truths(clause, Side.PROBE) == TRUE
        if not np.count_nonzero(met := met & holds):
            others = " along with its other requirements" if np.count_nonzero(holds) else ""
            if clause == SUITS:
                beside = " and meets its other requirements" if others else ""
                return f"{NO_MACHINE} runs its platform{_platform(job)}{beside}."
            return f"{NO_MACHINE} meets {brief(clause)}{_amounts(clause, job)}{others}."
    return f"{NO_MACHINE} meets all of its requirements."


def _platform(job: ClassAd) -> str:
    """Universal binaries for different CPUs share a shape, so one's platform is not another's."""
    name = job.lookup("jobplatform")
    is_shared = isinstance(name, str) and not job.lookup("universal_binary")
    return f" ({name:.100})" if is_shared else ""


def _excessive_request(market: Market, suits: Suitability, job: ClassAd) -> str:
    """Only of those that the cycle reads, since the jobs of a shape may differ in the rest."""
    read = market.slots.table.reads([(WITHIN_LIMITS, Side.ROW), *market.partitions.questions()])
    for name, too_much in _TOO_MUCH.items():
        if name.lower() in read and (suits.truths(too_much, Side.ROW)[suits.wanted] == TRUE).all():
            return f"its {name} of {job[name]}" if _is_number(job, name) else f"its {name}"
    return "all of its requests"


def _amounts(clause: Expr, job: ClassAd) -> str:
    """Constants only: an expression's value could tell of what is private."""
    known = [f"{name} is {job[name]}" for name in _own_names(clause) if _is_number(job, name)]
    return f" ({', '.join(known[:3])})" if known else ""


@lru_cache(maxsize=1024)
def _own_names(clause: Expr) -> tuple[str, ...]:
    read = references(clause).attributes
    return tuple({it.key: it.name for it in read if it.scope is not Scope.TARGET}.values())


def _is_number(job: ClassAd, name: str) -> bool:
    return type(job.lookup(name.lower())) in (int, float)
