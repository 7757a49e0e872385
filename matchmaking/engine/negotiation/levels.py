"""Strict priority: the waiting jobs in levels, each served before any of the next."""

import math
from collections.abc import Iterator

from matchmaking.classad import BudgetExceeded, Expr, Value, as_number, evaluate_or_raise
from matchmaking.engine.negotiation.accounts import Submitter
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.shapes import Batch, Shape

LOWEST = -math.inf


def each_level(market: Market, level: Expr, now: float) -> Iterator[float]:
    """Highest first. During each step, the market's queues hold only that level's jobs."""
    everyone = market.queues
    known: dict[Shape, float] = {}
    levels: dict[float, dict[Submitter, list[Batch]]] = {}
    for submitter, batches in everyone.items():
        for batch in batches:
            if batch.shape not in known:
                known[batch.shape] = _level_of(market, batch.shape, level, now)
            levels.setdefault(known[batch.shape], {}).setdefault(submitter, []).append(batch)
    for each in sorted(levels, reverse=True):
        has_whole_slots = (market.slots.open & market.slots.whole).any()
        if not has_whole_slots and not len(market.partitions.open_parts()):
            break
        market.queues = levels[each]
        yield each
    market.queues = everyone


def _level_of(market: Market, shape: Shape, level: Expr, now: float) -> float:
    """The job is both MY and TARGET, so that a text written for RANK serves here too."""
    if market.set_aside.reason(shape.ad):
        return LOWEST
    try:
        return as_level(evaluate_or_raise(level, shape.ad, shape.ad, now=now))
    except BudgetExceeded as failure:
        market.set_aside.add(shape.ad, failure)
        return LOWEST


def as_level(value: Value) -> float:
    number = as_number(value)
    return LOWEST if number is None or math.isnan(number) else number
