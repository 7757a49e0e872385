"""The record of past cycles: the latest in full, and a thinned week behind them."""

from collections import Counter
from datetime import datetime, timedelta

from django.utils import timezone

from matchmaking.engine.negotiation.plan import Match, Plan, Preemption
from matchmaking.models import Cycle, Pool
from matchmaking.models.prepared import Given, Prepared
from matchmaking.models.samples import Span
from matchmaking.services.cycle.snapshots import PoolRecords

KEPT_IN_FULL = 1000
THIN_EVERY = 100
THINNED_KEPT = timedelta(days=7)

_LATEST = Prepared(lambda: Cycle.objects.filter(pool=Given("pool"))[:1])


def cycle_record(
    records: PoolRecords,
    plan: Plan,
    committed: list[Match],
    started_at: datetime,
    next_due_at: datetime,
    *,
    is_refill: bool,
) -> Cycle:
    """The caller holds the pool's lock."""
    pool = records.pool
    waiting: Counter[str] = Counter()
    for group in plan.waiting:
        waiting[group.cause] += len(group.jobs)
    preempted = Counter(match.preempts for match in committed if match.preempts)
    seconds = (timezone.now() - started_at).total_seconds()
    before = _LATEST.first(pool=pool.pk) or Cycle(number=0)
    cycle = pool.cycles.create(
        number=before.number + 1,
        started_at=started_at,
        seconds=seconds,
        next_due_at=next_due_at,
        policy_number=pool.policy_number,
        slots=len(records.slots),
        idle_jobs=len(records.jobs),
        matches=len(committed),
        preemptions=preempted.total(),
        rank_preemptions=preempted[Preemption.RANK],
        dropped=len(plan.matches) - len(committed),
        is_refill=is_refill,
        waiting=before.waiting if is_refill else waiting,
        total_seconds=before.total_seconds + seconds,
        total_matches=before.total_matches + len(committed),
        total_preemptions=before.total_preemptions + preempted.total(),
    )
    if cycle.number % THIN_EVERY == 0:
        _thin(pool, cycle)
    return cycle


def _thin(pool: Pool, latest: Cycle) -> None:
    """Of older cycles, keep the slowest of each ten minutes: admins ask about that one."""
    older = pool.cycles.filter(number__lte=latest.number - KEPT_IN_FULL)
    recent = older.filter(started_at__gt=latest.started_at - THINNED_KEPT)
    slowest_last = recent.order_by("seconds").values_list("started_at", "pk")
    kept = {Span.DAY.step_start(started_at): pk for started_at, pk in slowest_last}
    older.exclude(pk__in=kept.values()).delete()
