"""Why each job that got nothing is still waiting, read from the state that the cycle ended in."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from matchmaking.classad import BudgetExceeded
from matchmaking.classad.columns import Floats, Mask, Side, filled
from matchmaking.engine.judging import REQUIREMENTS, WITHIN_LIMITS, Judgement
from matchmaking.engine.limits import TOLERANCE
from matchmaking.engine.market import Market
from matchmaking.engine.plan import Cause, Waiting
from matchmaking.engine.shapes import Shape

Reason: TypeAlias = tuple[Cause, str]


def explain_waiting(market: Market) -> list[Waiting]:
    reasons: dict[Shape, Reason] = {}
    jobs: dict[Reason, list[int]] = {}
    for submitter in market.queues:
        for batch in market.waiting(submitter):
            if batch.shape not in reasons:
                reasons[batch.shape] = _reason(market, batch.shape)
            jobs.setdefault(reasons[batch.shape], []).extend(batch.jobs)
    return [Waiting(sorted(alike), *reason) for reason, alike in jobs.items()]


@dataclass(frozen=True)
class _Prospects:
    """A shape against every slot, were nothing running on it."""

    broken: Mask  # the job's own expressions give an error
    fitting: Mask
    willing: Mask
    weights: Floats


def _reason(market: Market, shape: Shape) -> Reason:
    if not len(market.slots):
        return Cause.NO_SLOTS, "No machine is taking jobs."
    if reason := market.set_aside.reason(shape.ad):
        return Cause.BAD_EXPRESSION, reason
    try:
        return _diagnosis(market, shape)
    except BudgetExceeded as failure:
        return Cause.BAD_EXPRESSION, market.set_aside.add(shape.ad, failure)


def _diagnosis(market: Market, shape: Shape) -> Reason:
    lost = _free_weights(market, shape, market.open_at_first, market.partitions.left_at_first)
    if len(lost):
        sentence = "The free slots that suit it went to jobs that are ahead of it."
        return _held_back(market, shape, lost) or (Cause.OTHERS_AHEAD, sentence)
    prospects = _prospects(market, shape)
    if unmatchable := _unmatchable(prospects):
        return unmatchable
    weights = prospects.weights[prospects.willing & ~market.slots.closed]
    if not len(weights):
        return Cause.CLOSED, "The slots that suit it take no new jobs for now, as during a drain."
    return _held_back(market, shape, weights) or (Cause.BUSY, "Every slot that suits it is busy.")


def _prospects(market: Market, shape: Shape) -> _Prospects:
    slots, parts = market.slots, market.partitions.rows
    broken, fitting, willing = _opinions(market.judgement(shape), len(slots))
    if not len(parts):
        return _Prospects(broken, fitting, willing, slots.weights)
    empty = market.partitions.when_empty(market.judgement(shape).probe)
    broken, fitting, willing = broken.copy(), fitting.copy(), willing.copy()
    weights = slots.weights.copy()
    broken[parts], fitting[parts], willing[parts] = _opinions(empty.judgement, len(parts))
    broken[parts] |= np.isnan(empty.takes).any(axis=0) & ~market.partitions.has_policy
    fitting[parts] &= empty.fits
    willing[parts] &= empty.fits
    weights[parts] = empty.weights
    return _Prospects(broken, fitting, willing, weights)


def _opinions(judgement: Judgement, size: int) -> tuple[Mask, Mask, Mask]:
    """A slot that is too small says so in WithinResourceLimits, which is not a refusal."""
    own = judgement.ask(REQUIREMENTS, Side.PROBE)
    fitting = own.holds
    if np.count_nonzero(fitting):
        fitting = fitting & (judgement.ask(WITHIN_LIMITS, Side.ROW).truths != 0)
    return filled(own.is_error, size), filled(fitting, size), judgement.agreed()


def _unmatchable(prospects: _Prospects) -> Reason | None:
    if prospects.willing.any():
        return None
    if prospects.broken.all():
        sentence = "Its Requirements or one of its requests gives an error on every machine."
        return Cause.BAD_EXPRESSION, sentence
    if prospects.fitting.any():
        return Cause.REFUSED, "Every machine that it fits refuses it by its START policy."
    return Cause.NOTHING_FITS, "No machine meets its requirements and requests, even when empty."


def _held_back(market: Market, shape: Shape, weights: Floats) -> Reason | None:
    """The bound that keeps it from the slots that suit it, which have these weights."""
    submitter, group, limits = shape.submitter, shape.submitter.group, market.accounts.limits
    if limit := limits.blocking(shape.needs):
        cap = limits.caps.cap(limit)
        return Cause.LIMIT, f"It would pass the concurrency limit {limit}, which is {cap:g}."
    tightest = None if group.rule.regroups else group.tightest()
    if submitter.ceiling == math.inf and not tightest:
        return None
    # A slot that is still free for it can only have been too heavy.
    free = _free_weights(market, shape, market.slots.open, market.partitions.left)
    lightest = (free if len(free) else weights).min() - TOLERANCE
    if submitter.headroom <= max(lightest, TOLERANCE):
        ceiling = f"the ceiling of {submitter.ceiling:g}"
        return Cause.CEILING, f"It would take {submitter.name} over {ceiling}."
    if tightest and group.room() <= lightest:
        return Cause.QUOTA, f"It would take the group {tightest.rule.name} over its quota."
    return None


def _free_weights(market: Market, shape: Shape, is_open: Mask, left: Floats) -> Floats:
    """What each unclaimed slot that suits the shape would cost, at one moment of the cycle."""
    slots = market.slots
    free = is_open & ~slots.claimed & slots.whole
    whole = slots.weights[market.judgement(shape).agreed_among(free)]
    parts = is_open.take(market.partitions.rows).nonzero()[0]
    if not len(parts):
        return whole
    verdicts = market.partitions.judge(
        market.judgement(shape).probe, parts, left.take(parts, axis=1)
    )
    return np.concatenate([whole, verdicts.weights[verdicts.usable]])
