"""Why each job that got nothing is still waiting, read from the state that the cycle ended in.

A sentence is stored with its jobs, so it holds no count that would change with each cycle.
"""

import math
from functools import cached_property
from itertools import islice
from typing import TypeAlias

import numpy as np

from matchmaking.classad import BudgetExceeded
from matchmaking.classad.columns import Floats, Mask
from matchmaking.engine.machines.maintenance import overrun, overrun_sentence
from matchmaking.engine.negotiation.judging import UNRESERVED
from matchmaking.engine.negotiation.limits import TOLERANCE
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.misfits import misfit_sentence
from matchmaking.engine.negotiation.plan import Cause, Waiting
from matchmaking.engine.negotiation.shapes import Shape
from matchmaking.engine.negotiation.suitability import Suitability

Reason: TypeAlias = tuple[Cause, str]

WINNERS_NAMED = 2
ALL_BUSY = "Every slot that suits it is busy."


def explain_waiting(market: Market) -> list[Waiting]:
    winners = _Winners(market)
    reasons: dict[Shape, Reason] = {}
    jobs: dict[Reason, list[int]] = {}
    for submitter in market.queues:
        for batch in market.waiting(submitter):
            if batch.shape not in reasons:
                reasons[batch.shape] = _reason(market, batch.shape, winners)
            jobs.setdefault(reasons[batch.shape], []).extend(batch.jobs)
    return [Waiting(sorted(alike), *reason) for reason, alike in jobs.items()]


class _Winners:
    """Who was given which slots. A set of slots is the bits of an integer, which is quickest."""

    def __init__(self, market: Market) -> None:
        self._market = market

    @cached_property
    def _slots(self) -> dict[str, int]:
        """By submitter, best priority first."""
        won: dict[str, int] = {}
        for match in self._market.matches:
            won[match.submitter] = won.get(match.submitter, 0) | 1 << match.slot
        submitters = self._market.accounts.submitters
        return {it: won[it] for it in sorted(won, key=lambda it: (submitters[it].priority, it))}

    def sentence(self, lost: Mask, loser: str) -> str:
        bits = int.from_bytes(np.packbits(lost, bitorder="little").tobytes(), "little")
        winners = (name for name, won in self._slots.items() if won & bits)
        names = list(islice(winners, WINNERS_NAMED + 1))
        start = "The free slots that suit it went to jobs that are ahead of it"
        if names == [loser]:
            return f"{start} in the queue of {loser}."
        if len(names) > WINNERS_NAMED:
            return f"{start}: those of {', '.join(names[:WINNERS_NAMED])} and others."
        return f"{start}: those of {' and '.join(names) or 'others'}."


def _reason(market: Market, shape: Shape, winners: _Winners) -> Reason:
    if not len(market.slots):
        return Cause.NO_SLOTS, "No machine is taking jobs: all are absent, or none has joined."
    if reason := market.set_aside.reason(shape.ad):
        return Cause.BAD_EXPRESSION, reason
    try:
        return _diagnosis(market, shape, winners)
    except BudgetExceeded as failure:
        return Cause.BAD_EXPRESSION, market.set_aside.add(shape.ad, failure)


def _diagnosis(market: Market, shape: Shape, winners: _Winners) -> Reason:
    lost, weights = _free(market, shape, market.open_at_first, market.partitions.left_at_first)
    if len(weights):
        bound = _held_back(market, shape, weights)
        return bound or (Cause.OTHERS_AHEAD, winners.sentence(lost, shape.submitter.name))
    if kept_off := _kept_off(market, shape):
        return kept_off
    suits = Suitability(market, market.judgement(shape), market.partitions.empty)
    weights = suits.weights[suits.willing & ~market.slots.closed]
    if (late := overrun(market, suits)).any():
        sentence = overrun_sentence(market, suits, late)
        if not len(weights):
            return Cause.MAINTENANCE, sentence
        # It is still in line for the other slots, and may have room reserved there.
        busy = Cause.BUSY, f"{sentence} Every other slot that suits it is busy."
        return _held_back(market, shape, weights) or busy
    if not np.count_nonzero(suits.willing):
        return _unmatchable(market, shape, suits)
    if not len(weights):
        sentence = "The slots that suit it take no new jobs for now, as when draining or absent."
        return Cause.CLOSED, sentence
    return _held_back(market, shape, weights) or (Cause.BUSY, ALL_BUSY)


def _kept_off(market: Market, shape: Shape) -> Reason | None:
    """Where a slot would have taken it but for a reservation."""
    parts, partitions = market.reserved_parts, market.partitions
    if not len(parts):
        return None
    left = partitions.left_at_first.take(parts, axis=1)
    verdicts = partitions.judge(market.judgement(shape).probe, parts, left, UNRESERVED)
    rows = partitions.rows[parts]
    usable = verdicts.usable & market.open_at_first[rows]
    if not usable.any():
        return None
    big_job = market.slots.table.attribute("ReservedFor").value(rows[usable][0])
    sentence = f"The free room that suits it is reserved for a bigger job, {big_job}."
    return _held_back(market, shape, verdicts.weights[usable]) or (Cause.RESERVED, sentence)


def _unmatchable(market: Market, shape: Shape, suits: Suitability) -> Reason:
    if suits.broken.all():
        sentence = "Its Requirements or one of its requests gives an error on every machine."
        return Cause.BAD_EXPRESSION, sentence
    if np.count_nonzero(suits.fitting):
        return Cause.REFUSED, "Every machine that it fits refuses it by its START policy."
    return Cause.NOTHING_FITS, misfit_sentence(market, suits, shape.ad)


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
    _, free = _free(market, shape, market.slots.open, market.partitions.left)
    lightest = (free if len(free) else weights).min() - TOLERANCE
    if submitter.headroom <= max(lightest, TOLERANCE):
        ceiling = f"the ceiling of {submitter.ceiling:g}"
        return Cause.CEILING, f"It would take {submitter.name} over {ceiling}."
    if tightest and group.room() <= lightest:
        return Cause.QUOTA, f"It would take the group {tightest.rule.name} over its quota."
    return None


def _free(market: Market, shape: Shape, is_open: Mask, left: Floats) -> tuple[Mask, Floats]:
    """The unclaimed slots that suit the shape at one moment of the cycle, and what they cost."""
    slots, judgement = market.slots, market.judgement(shape)
    free = judgement.agreed_among(is_open & ~slots.claimed & slots.whole)
    whole = slots.weights[free]
    parts = is_open.take(market.partitions.rows).nonzero()[0]
    if not len(parts):
        return free, whole
    verdicts = market.partitions.judge(judgement.probe, parts, left.take(parts, axis=1))
    free[market.partitions.rows[parts]] = verdicts.usable
    return free, np.concatenate([whole, verdicts.weights[verdicts.usable]])
