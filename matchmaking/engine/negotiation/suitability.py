"""Which slots suit a job, whoever holds them and whatever they are reserved for."""

from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from matchmaking.classad import Expr
from matchmaking.classad.columns import Codes, Floats, Mask, Side, filled
from matchmaking.engine.negotiation.judging import (
    REQUIREMENTS,
    UNRESERVED,
    WITHIN_LIMITS,
    Judgement,
)
from matchmaking.engine.negotiation.market import Market

_Item = TypeVar("_Item", bound=np.generic)
FALSE, TRUE, UNDEFINED, ERROR = range(4)  # as in Column.truths


class Suitability:
    """Each partitionable slot is taken to have `left`. May raise BudgetExceeded."""

    def __init__(self, market: Market, judgement: Judgement, left: Floats) -> None:
        self._market, self._whole, self._parts = market, judgement, None
        if count := len(market.partitions.rows):
            consent = UNRESERVED if len(market.reserved_parts) else REQUIREMENTS
            self._parts = market.partitions.judge(judgement.probe, np.arange(count), left, consent)

    def truths(self, expr: Expr, side: Side) -> Codes:
        whole = self._whole.ask(expr, side).truths
        return self._joined(whole, self._parts and self._parts.judgement.ask(expr, side).truths)

    def numbers(self, expr: Expr, side: Side) -> Floats:
        """NaN where it is none."""
        parts = self._parts and self._parts.judgement.ask(expr, side).numbers(np.nan)
        return self._joined(self._whole.ask(expr, side).numbers(np.nan), parts)

    @cached_property
    def wanted(self) -> Mask:
        """The job's Requirements hold."""
        return np.asarray(self.truths(REQUIREMENTS, Side.PROBE) == TRUE)

    @cached_property
    def fitting(self) -> Mask:
        """Wanted and big enough. A small slot says so in WithinResourceLimits: it is no refusal."""
        if not np.count_nonzero(self.wanted):
            return self.wanted
        within = self.truths(WITHIN_LIMITS, Side.ROW) != FALSE
        return np.asarray(self.wanted & within & self.divisible | self.willing)

    @property
    def divisible(self) -> Mask:
        """False for a partitionable slot that cannot give what the job would take."""
        return self._joined(np.array(True), self._parts and self._parts.fits)

    @cached_property
    def willing(self) -> Mask:
        """Both sides agree."""
        return self._joined(self._whole.agreed(), self._parts and self._parts.usable)

    @property
    def weights(self) -> Floats:
        return self._joined(self._market.slots.weights, self._parts and self._parts.weights)

    @property
    def broken(self) -> Mask:
        """The job's own expressions give an error."""
        errors = self._whole.ask(REQUIREMENTS, Side.PROBE).is_error
        if not self._parts:
            return errors
        senseless = np.isnan(self._parts.takes).any(axis=0) & ~self._market.partitions.has_policy
        own = self._parts.judgement.ask(REQUIREMENTS, Side.PROBE).is_error
        return self._joined(errors, own | senseless)

    def _joined(self, whole: NDArray[_Item], parts: NDArray[_Item] | None) -> NDArray[_Item]:
        joined = filled(whole, len(self._market.slots))
        if parts is not None:
            joined = joined.copy()
            joined[self._market.partitions.rows] = parts
        return joined
