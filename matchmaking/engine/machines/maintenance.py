"""How a maintenance window shows in a snapshot: as a further clause of its slots' Requirements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from matchmaking.classad import UNDEFINED, Attribute, Binary, ClassAd, Expr, as_expr, parse
from matchmaking.classad.ad import Stored
from matchmaking.classad.columns import Mask, Side
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.suitability import FALSE, TRUE, Suitability

ENDS_IN_TIME = Attribute("EndsBeforeMaintenance", "MY")
# The slot's Requirements, less that clause.
USUAL = Attribute("UsualRequirements", "MY")
REASON_IN_A_SENTENCE = 200

_RUN_TIME = "(TARGET.ExpectedRuntime ?: TARGET.AllowedExecuteDuration ?: TARGET.AllowedJobDuration)"
_DECLARES = parse(f"({_RUN_TIME} > 0) =?= true")
_FITS = parse(f"(({_DECLARES}) ? {_RUN_TIME} : MY.AssumedRuntime) <= MY.SecondsToMaintenance")


@dataclass(frozen=True, slots=True)
class Window:
    machines: frozenset[str] | None  # None stands for all
    start: float
    end: float
    reason: str
    assumed_seconds: int  # the run time of a job that declares none

    def covers(self, machine: str) -> bool:
        return self.machines is None or machine in self.machines

    def marks(self, now: float) -> Mapping[str, Stored]:
        """What `guard` gives each of its slots."""
        reason = self.reason[:REASON_IN_A_SENTENCE] + "…" * (
            len(self.reason) > REASON_IN_A_SENTENCE
        )
        since = f"from {_clock(self.start)} " if now < self.start else ""
        return {
            "Maintenance": f"{since}until {_clock(self.end)} UTC ({reason})",
            "SecondsToMaintenance": self.start - now,
            "AssumedRuntime": self.assumed_seconds,
            ENDS_IN_TIME.name: _FITS if now < self.start else False,
        }


def guard(slots: Sequence[ClassAd], marks: Mapping[str, Stored]) -> None:
    """Those of one machine. They share one guard, but for a slot whose own ad would hide it."""
    machine, shared = slots[0].parent, None
    if machine is not None:
        terms = _terms(machine, marks)
        shared = ClassAd.of_stored(tuple(terms), terms.values(), machine)
    for slot in slots:
        if shared is not None and slot.parent is machine and slot.own.keys().isdisjoint(shared.own):
            slot.parent = shared
        else:
            slot.update(_terms(slot, marks))


def _terms(ad: ClassAd, marks: Mapping[str, Stored]) -> dict[str, Stored]:
    usual = ad.get("Requirements", UNDEFINED)
    return {**marks, USUAL.name: usual, "Requirements": _guarded(as_expr(usual))}


@lru_cache(maxsize=256)
def _guarded(usual: Expr) -> Expr:
    return Binary("&&", ENDS_IN_TIME, usual)


def overrun(market: Market, suits: Suitability) -> Mask:
    """The slots that would suit the job but for their maintenance. May raise BudgetExceeded."""
    due = market.slots.table.has(USUAL.name)
    if not due.any():
        return np.zeros(len(market.slots), np.bool_)
    late = due & suits.fitting & (suits.truths(ENDS_IN_TIME, Side.ROW) == FALSE)
    return np.asarray(late & (suits.truths(USUAL, Side.ROW) == TRUE))


def overrun_sentence(market: Market, suits: Suitability, late: Mask) -> str:
    """Tells of the window that starts first."""
    to_go = market.slots.numbers("SecondsToMaintenance", np.inf)
    row = int(np.where(late, to_go, np.inf).argmin())
    window = str(market.slots.table.attribute("Maintenance").value(row))
    if to_go[row] <= 0:
        return f"Machines that suit it are under maintenance {window}."
    sentence = f"It would overrun the maintenance {window}"
    if suits.truths(_DECLARES, Side.ROW)[row] == TRUE:
        return f"{sentence}, by the run time that it declares."
    minutes = market.slots.numbers("AssumedRuntime", 0)[row] / 60
    assumed = f"{minutes:,.0f} min" if minutes % 60 else f"{minutes / 60:,.0f} h"
    return f"{sentence}. It declares no +ExpectedRuntime, so it is taken to need {assumed}."


def _clock(moment: float) -> str:
    at = datetime.fromtimestamp(moment, UTC)
    return f"{at.day} {at:%b %H:%M}"
