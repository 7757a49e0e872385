"""Charging submitters for the slots that they hold. Callers hold the pool's lock."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from django.db.models import DateTimeField, Q, Sum

from matchmaking.engine.fair_share.usage import decayed_priority
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Pool, Run, Submitter
from matchmaking.models.prepared import Given, Prepared
from matchmaking.services.changed_rows import Changes, fields_save

_POOL, _SINCE = Given("pool"), Given("since", DateTimeField)
_HELD_THROUGHOUT = Prepared(
    lambda: (
        Run.objects.filter(pool=_POOL, ended_at=None, matched_at__lte=_SINCE)
        .order_by()
        .values_list("submitter")
        .annotate(Sum("weight"))
    )
)
_HELD_IN_PART = Prepared(
    lambda: (
        Run.objects.filter(Q(ended_at=None, matched_at__gt=_SINCE) | Q(ended_at__gt=_SINCE))
        .filter(pool=_POOL)
        .order_by()
        .values_list("submitter", "weight", "matched_at", "ended_at")
    )
)
_SUBMITTERS = Prepared(lambda: Submitter.objects.filter(pool=_POOL))


def usage_settle(pool: Pool, scopes: Scopes, now: datetime) -> None:
    """Bring every priority up to `now`. Runs count for exactly as long as they held a slot."""
    since = pool.usage_settled_at
    seconds = (now - since).total_seconds()
    if seconds <= 0:
        return
    used: defaultdict[int, float] = defaultdict(float)
    in_use: defaultdict[int, float] = defaultdict(float)
    last_used: dict[int, datetime] = {}
    for key, weight in _HELD_THROUGHOUT.rows(pool=pool.pk, since=since):
        used[key], in_use[key], last_used[key] = weight * seconds, weight, now
    for key, weight, start, end in _HELD_IN_PART.rows(pool=pool.pk, since=since):
        until = min(end or now, now)
        used[key] += weight * max(0.0, (until - max(start, since)).total_seconds())
        in_use[key] += weight if end is None else 0.0
        last_used[key] = max(until, last_used.get(key, until))

    half_life = scopes.settings.half_life
    submitters = _SUBMITTERS.records(pool=pool.pk)
    changes = Changes(submitters)
    for each in submitters:
        mean = used[each.pk] / seconds
        each.real_priority = decayed_priority(each.real_priority, mean, seconds, half_life)
        each.accumulated_usage += used[each.pk]
        each.in_use = in_use[each.pk]
        each.last_used_at = last_used.get(each.pk, each.last_used_at)
        if not each.factor_is_own:
            each.factor = scopes.settings.default_factor(each.name)
    changes.save()
    pool.usage_settled_at = now
    fields_save([pool], ["usage_settled_at"])


def submitters_ensure(pool: Pool, names: Iterable[str], scopes: Scopes) -> dict[str, Submitter]:
    wanted = set(names)
    known = {each.name: each for each in pool.submitters.filter(name__in=wanted)}
    for name in wanted - known.keys():
        factor = scopes.settings.default_factor(name)
        known[name] = pool.submitters.create(name=name, factor=factor)
    return known
