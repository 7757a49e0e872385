"""A refill: a cycle that only gives out the slots that ended jobs have freed.

It leaves the claimed slots out, so its cost hardly grows with the pool. It preempts nothing and
gives no reasons; the next full cycle does both.
"""

from dataclasses import replace

from django.db.models import Sum

from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.plan import Plan
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.services.cycle.snapshots import PoolRecords
from matchmaking.services.key_lists import among

# A claim with one of these bears on a cycle by more than its weight.
_TELLING = frozenset(["PreemptingUser", "ConcurrencyLimits"])


def refill_records(records: PoolRecords) -> PoolRecords:
    kept = [it for it in records.slots if not it.claim or not _TELLING.isdisjoint(it.claim)]
    return replace(records, slots=kept)


def refill_plan(records: PoolRecords, scopes: Scopes) -> tuple[Snapshot, Plan]:
    """Of `refill_records`."""
    claimed = {at: slot.pk for at, slot in enumerate(records.slots) if slot.claim}
    others = records.pool.runs.filter(ended_at=None).exclude(slot__in=among(claimed.values()))
    held = others.order_by().values_list("submitter__name").annotate(Sum("weight"))
    snapshot = records.snapshot(scopes)
    snapshot = replace(snapshot, closed=[*snapshot.closed, *claimed], unlisted=dict(held))
    return snapshot, negotiate(snapshot, scopes.negotiator, records.now.timestamp(), explains=False)
