"""Recording demand, and actual and deserved shares over time."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime

from django.db.models.fields.json import KeyTransform
from django.utils import timezone

from matchmaking.engine.fair_share.demand import Demand, demand_of
from matchmaking.engine.fair_share.deserved import accounts_holding, deserved
from matchmaking.engine.garbage import gc_paused
from matchmaking.engine.negotiation.accounts import Accounts
from matchmaking.engine.negotiation.plan import HOPELESS
from matchmaking.engine.negotiation.snapshot import Standing
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Pool
from matchmaking.models.ads import job_ads
from matchmaking.models.policy import scopes_of
from matchmaking.models.samples import Span
from matchmaking.models.shares import DemandReading, ShareSample, group_key
from matchmaking.models.submitters import standings_of
from matchmaking.services.accounting.usage_totals import charges_close
from matchmaking.services.bulk import BATCH
from matchmaking.services.cycle.snapshots import records_read
from matchmaking.services.pools import any_pool_locked
from matchmaking.services.samples import LEAST_GAP

Shares = Mapping[str, Sequence[float]]
NO_SHARE = (0.0, 0.0)


@dataclass(frozen=True)
class ShareHistory:
    """None stands for a step with no sample."""

    times: list[int]
    actual: list[float | None]
    deserved: list[float | None]


def shares_sample(*, pool: Pool) -> None:
    charges_close(pool=pool)
    now, scopes = timezone.now(), scopes_of(pool)
    fresh = DemandReading.objects.filter(pool=pool, at__range=(now - LEAST_GAP, now + LEAST_GAP))
    if fresh.exists():
        return
    demand = demand_read(pool, scopes)
    shares = shares_of(demand, standings_of(pool.submitters.all(), pool), scopes.negotiator)
    with any_pool_locked(pool.pk):
        if not fresh.exists():
            _demand_store(pool, demand, now)
            for span in Span:
                _absorb(pool, span, shares, now)


def demand_latest(pool: Pool, scopes: Scopes) -> DemandReading | None:
    """No chore looks after a snapshot, so its demand is read when it is first asked for."""
    reading = DemandReading.objects.filter(pool=pool).first()
    if reading is None and not pool.is_live:
        return _demand_store(pool, demand_read(pool, scopes), pool.now)
    return reading


@gc_paused()
def demand_read(pool: Pool, scopes: Scopes) -> Demand:
    """Jobs that no machine could ever run ask for nothing."""
    records = records_read(pool, pool.now)
    records = replace(records, jobs=records.jobs.without_causes(HOPELESS))
    running = pool.jobs.filter(status__in=Job.ON_A_SLOT).prefetch_related("submission").order_by()
    snapshot, now = records.snapshot(scopes), records.now.timestamp()
    return demand_of(snapshot, job_ads(running.iterator(BATCH)), scopes.negotiator, now)


def shares_of(demand: Demand, standings: Mapping[str, Standing], policy: Policy) -> Shares:
    actual = _usages(accounts_holding(demand.held, standings, policy, demand.total))
    due = _usages(deserved(demand, standings, policy))
    return {name: (actual.get(name, 0), due.get(name, 0)) for name in actual | due}


def share_history(pool: Pool, keys: Sequence[str], span: Span) -> list[ShareHistory]:
    """For each key, which is a submitter's name or a `group_key`."""
    last = span.step_start(pool.now)
    steps = [last - back * span.step for back in range(span.length // span.step, -1, -1)]
    samples = ShareSample.objects.filter(pool=pool, span=span, at__gte=steps[0])
    rows = samples.values_list("at", *(KeyTransform(key, "shares") for key in keys))
    known = {at: shares for at, *shares in rows}

    def series(key: int, side: int) -> list[float | None]:
        return [(known[at][key] or NO_SHARE)[side] if at in known else None for at in steps]

    times = [int(at.timestamp()) for at in steps]
    return [ShareHistory(times, series(key, 0), series(key, 1)) for key in range(len(keys))]


def share_samples_invent(*, pool: Pool, samples: list[ShareSample]) -> None:
    assert pool.is_simulated
    ShareSample.objects.bulk_create(samples, ignore_conflicts=True)


def _usages(accounts: Accounts) -> dict[str, float]:
    users = {name: it.usage for name, it in accounts.submitters.items() if it.usage}
    return users | {group_key(it.rule.name): it.tree_usage for it in accounts.groups}


def _demand_store(pool: Pool, demand: Demand, at: datetime) -> DemandReading:
    fields = {"at": at, "amounts": asdict(demand)}
    return DemandReading.objects.update_or_create(pool=pool, defaults=fields)[0]


def _absorb(pool: Pool, span: Span, shares: Shares, now: datetime) -> None:
    sample, is_new = ShareSample.objects.get_or_create(
        pool=pool, span=span, at=span.step_start(now)
    )
    sample.readings += 1
    sample.shares = {
        name: [
            round(mean + (new - mean) / sample.readings, 4)
            for mean, new in zip(
                sample.shares.get(name, NO_SHARE), shares.get(name, NO_SHARE), strict=True
            )
        ]
        for name in {*sample.shares, *shares}
    }
    sample.save()
    if is_new:
        ShareSample.objects.filter(
            pool=pool, span=span, at__lt=now - span.length - span.step
        ).delete()
