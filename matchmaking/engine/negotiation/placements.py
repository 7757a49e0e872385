"""Why each job went where it did, as JSON. docs/reference/explanations.md lists the keys."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import isfinite
from typing import Any, TypeAlias

from matchmaking.classad import ClassAd, as_number
from matchmaking.classad.columns import EVERY_NAME
from matchmaking.engine.negotiation.accounts import Accounts
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.offers import Allowance, Offer, Order, orders
from matchmaking.engine.negotiation.plan import Match, Plan
from matchmaking.engine.negotiation.shapes import IDLE
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy

Placement: TypeAlias = dict[str, Any]

# What each place of an Offer.order stands for. Where all are equal, the earlier slot wins.
CRITERIA = ("native", "pre_job_rank", "job_rank", "post_job_rank", "claim", "preemption_rank")
TIE = "tie"
OF_A_CLAIM = ("remote", "preempting", "accountinggroup")  # how the names begin


def placements(
    snapshot: Snapshot, policy: Policy, plan: Plan, revision: int
) -> Iterator[Placement]:
    """One for each match, from the offer that it took. Nothing is judged again."""
    accounts, slots, ranks = Accounts(snapshot, policy, 0), snapshot.slots, cache(_ranks)
    gone: set[int] = set()
    for match, offer in zip(plan.matches, plan.offers, strict=True):
        placement: Placement = {
            "ranks": ranks(offer.order),
            "slot_rank": _finite(offer.slot_rank),
            "suited": offer.suited,
            "priority": accounts.submitter(match.submitter).priority,
            "policy": revision,
        }
        if offer.rivals:
            order, rival = min(offer.rivals)
            # A job of another shape may have taken it since the slots were ranked.
            if rival not in gone:
                placement["runner_up"] = {
                    "slot": _name(slots[rival]),
                    "ranks": ranks(order),
                    "decided_by": _decisive(offer.order, order),
                }
        if match.preempts:
            placement["preempts"] = _victim(match, slots[match.slot], accounts)
        if match.takes is None:
            gone.add(match.slot)
        yield placement


def reckoned_placement(
    job: ClassAd, slot: ClassAd, row: int, pool: Snapshot, policy: Policy, now: float
) -> Placement:
    """Where no decision was recorded: the job's slot, as if free, beside the best that is free.

    `slot` stands in for the slot in that `row`. May raise BudgetExceeded.
    """
    idle = ClassAd({"JobStatus": IDLE}, job)
    freed = ClassAd({k: v for k, v in slot.items() if not k.lower().startswith(OF_A_CLAIM)})
    slots = [*pool.slots, freed]
    closed = [*pool.closed, *_claimed(pool.slots), row, len(pool.slots)]
    snapshot = Snapshot(slots, [idle], pool.standings, pool.domain, closed)
    market = Market(snapshot, policy, now, frozenset([EVERY_NAME]))
    [(submitter, [batch])] = market.queues.items()
    judgement, own = market.judgement(batch.shape), slice(-1, None)
    order = next(orders(judgement.preferences(), own))
    best: Offer | None = next(market.offers(batch.shape, Allowance(submitter)), None)
    placement = {
        "reckoned": True,
        "ranks": _ranks(order),
        "slot_rank": _finite(judgement.slot_ranks().flat[-1].item()),
        "suited": best.suited if best else 0,
        "priority": submitter.priority,
    }
    if best:
        placement["runner_up"] = {
            "slot": _name(slots[best.slot]),
            "ranks": _ranks(best.order),
            "decided_by": _decisive(order, best.order),
            "is_better": best.order < order,
        }
    return placement


def _name(slot: ClassAd) -> str:
    """Quicker than evaluating it."""
    name = slot.lookup("name")
    return name if isinstance(name, str) else slot.text("Name")


def _claimed(slots: Sequence[ClassAd]) -> list[int]:
    return [row for row, slot in enumerate(slots) if slot.lookup("remoteuser") is not None]


def _ranks(order: Order) -> dict[str, float | None]:
    _, pre, job, post, _, _ = order
    return {
        "pre_job_rank": 0 - pre if isfinite(pre) else None,
        "job_rank": 0 - job if isfinite(job) else None,
        "post_job_rank": 0 - post if isfinite(post) else None,
    }


def _decisive(one: Order, other: Order) -> str:
    if one == other:
        return TIE
    place = 0
    while one[place] == other[place]:
        place += 1
    return CRITERIA[place]


def _victim(match: Match, slot: ClassAd, accounts: Accounts) -> dict[str, object]:
    user = slot.text("AccountingGroup") or slot.text("RemoteUser")
    return {
        "job": slot.text("JobId"),
        "user": user,
        "cause": str(match.preempts),
        "slot_rank": _finite(as_number(slot.evaluate("CurrentRank")) or 0),
        "priority": accounts.submitter(user).priority,
    }


def _finite(number: float) -> float | None:
    """JSON has no infinity, which is also what a rank that is no number counts as."""
    return number if isfinite(number) else None
