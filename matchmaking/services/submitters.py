"""What admins set for one submitter."""

from collections.abc import Mapping

from matchmaking.engine.pool_settings import PoolSettings
from matchmaking.engine.setting_values import LARGEST_NUMBER
from matchmaking.models import Pool, Submitter, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_actions, require_admin, require_storable
from matchmaking.services.errors import InvalidError, NotFoundError
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.usage import submitters_ensure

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
    with pool_locked(pool.pk):
        scopes = scopes_of(pool)
        name = _known_name(pool, name, scopes.settings)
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


def _known_name(pool: Pool, name: str, settings: PoolSettings) -> str:
    """A user who has not submitted yet can be given a factor too."""
    local = name.removesuffix(f"@{pool.domain}")
    if pool.submitters.filter(name=f"{local}@{pool.domain}").exists():
        return f"{local}@{pool.domain}"
    for prefix in ("", *(f"{group.name}." for group in settings.groups.values())):
        if local.startswith(prefix) and User.objects.filter(username=local[len(prefix) :]).exists():
            return f"{local}@{pool.domain}"
    raise NotFoundError(f"There is no user, or group.user, named {local}.")
