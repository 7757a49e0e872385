"""What admins set for a submitter or an accounting group."""

import math
from collections.abc import Mapping

from django.utils import timezone

from matchmaking.engine.fair_share.usage import BEST_REAL_PRIORITY
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.engine.settings.values import LARGEST_NUMBER
from matchmaking.models import PolicyRevision, Pool, Submitter, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.accounting.usage import submitters_ensure, usage_settle
from matchmaking.services.audit import audit
from matchmaking.services.checks import (
    require_actions,
    require_admin,
    require_runs_jobs,
    require_storable,
)
from matchmaking.services.errors import InvalidError, NotFoundError
from matchmaking.services.policy.edits import policy_apply
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.relay import administration
from matchmaking.services.relay.seam import relayed

LEAST = {"factor": 1, "floor": 0, "ceiling": 0}


def submitter_update(
    *, actor: User, pool: Pool, name: str, changes: Mapping[str, float | None]
) -> Submitter:
    """Set any of `factor`, `floor` and `ceiling`. None goes back to the default."""
    require_admin(actor, "set priorities")
    require_actions(pool)
    require_storable(name, "name")
    for field, value in changes.items():
        if value is not None and not LEAST[field] <= value <= LARGEST_NUMBER:
            span = f"{LEAST[field]} to {LARGEST_NUMBER:,.0f}"
            raise InvalidError(f"The {field} must be a number from {span}.", field)
    return _set_limits(pool, actor, _known_name(pool, name, scopes_of(pool).settings), changes)


@relayed(administration.set_limits)
def _set_limits(
    pool: Pool, actor: User, name: str, changes: Mapping[str, float | None]
) -> Submitter:
    with pool_locked(pool.pk):
        scopes = scopes_of(pool)
        submitter = submitters_ensure(pool, [name], scopes)[name]
        if "factor" in changes:
            submitter.factor = changes["factor"] or scopes.settings.default_factor(name)
            submitter.factor_is_own = changes["factor"] is not None
        submitter.floor = changes.get("floor", submitter.floor) or 0.0
        submitter.ceiling = changes.get("ceiling", submitter.ceiling)
        if submitter.ceiling is not None and submitter.floor > submitter.ceiling:
            raise InvalidError("The floor cannot be above the ceiling.", "floor")
        submitter.save()
        audit(actor, "submitter.update", submitter, pool, **changes)
        cycle_request(pool)
    return submitter


def usage_reset(*, actor: User, pool: Pool, name: str | None) -> int:
    """Forget one submitter's past usage, or with None everyone's. The usage report keeps it."""
    require_admin(actor, "reset usage")
    require_actions(pool)
    require_storable(name or "", "name")
    known = None if name is None else _known_name(pool, name, scopes_of(pool).settings)
    return _reset_usage(pool, actor, known)


@relayed(administration.reset_usage)
def _reset_usage(pool: Pool, actor: User, name: str | None) -> int:
    with pool_locked(pool.pk) as pool:
        scopes, now = scopes_of(pool), timezone.now()
        usage_settle(pool, scopes, now)
        chosen = pool.submitters.all()
        if name is not None:
            chosen = chosen.filter(name=name)
        count = chosen.update(
            real_priority=BEST_REAL_PRIORITY, accumulated_usage=0, first_used_at=None
        )
        chosen.filter(in_use__gt=0).update(first_used_at=now)
        audit(actor, "submitter.reset_usage", name or "all users", pool, users=count)
        cycle_request(pool)
    return count


def group_quota_set(
    *,
    actor: User,
    pool: Pool,
    name: str,
    quota: str,
    based_on: int | None = None,
    confirmed: bool = False,
) -> PolicyRevision | None:
    """`quota` is slot weight, as in 40, or a part of its parent's, as in 25%."""
    require_admin(actor, "set quotas")
    require_runs_jobs(pool)
    rules = {rule.name.lower(): rule for rule in scopes_of(pool).negotiator.groups}
    if (rule := rules.get(name.lower())) is None:
        raise NotFoundError(f"GROUP_NAMES lists no group named {name[:60]}.")
    is_part = quota.strip().endswith("%")
    try:
        number = float(quota.strip().removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number <= (100 if is_part else LARGEST_NUMBER):
        span = f"0 to {LARGEST_NUMBER:,.0f}, or from 0% to 100%"
        raise InvalidError(f"The quota must be a number from {span}.", "quota")
    changes = {
        f"GROUP_QUOTA_{rule.name}": None if is_part else f"{number:.10g}",
        f"GROUP_QUOTA_DYNAMIC_{rule.name}": f"{number / 100:.10g}" if is_part else None,
    }
    return policy_apply(
        actor=actor,
        pool=pool,
        changes=changes,
        comment=f"Set the quota of {rule.name} to {number:.10g}{'%' * is_part}.",
        based_on=based_on,
        confirmed=confirmed,
    )


def _known_name(pool: Pool, name: str, settings: PoolSettings) -> str:
    """A user who has not submitted yet can be given a factor too."""
    local = name.removesuffix(f"@{pool.domain}")
    if pool.submitters.filter(name=f"{local}@{pool.domain}").exists():
        return f"{local}@{pool.domain}"
    if pool.submitters.filter(name=name).exists():
        return name  # HTCondor's submitters may be of other domains.
    for prefix in ("", *(f"{group.name}." for group in settings.groups.values())):
        if local.startswith(prefix) and _may_submit(pool, local[len(prefix) :]):
            return f"{local}@{pool.domain}"
    raise NotFoundError(f"There is no user, or group.user, named {local}.")


def _may_submit(pool: Pool, owner: str) -> bool:
    if pool.is_mirror:
        return pool.owner_mappings.filter(owner=owner).exists()
    return User.objects.filter(username=owner).exists()
