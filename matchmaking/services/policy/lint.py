"""Lint against a pool's real attributes and its queue."""

from dataclasses import replace
from functools import partial

from matchmaking.engine.lint import (
    Demand,
    Finding,
    Side,
    Vocabulary,
    lint_expression,
    lint_settings,
)
from matchmaking.engine.lint.plain_settings import refusals
from matchmaking.engine.settings.checks import check_scopes
from matchmaking.engine.settings.scopes import PolicyScope, Scopes, merged
from matchmaking.formats.protocol import Hardware
from matchmaking.models import Pool, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_admin, require_storable
from matchmaking.services.errors import InvalidError
from matchmaking.services.mirror.live_policy import check_live, usual_own
from matchmaking.services.policy.edits import (
    MAX_SETTING_LENGTH,
    Changes,
    require_well_formed,
    scope_named,
)
from matchmaking.services.policy.pool_samples import Sample, pool_sample, slots_sample

MAX_CHANGES = 1000
MACHINES_TRIED = 20


def pool_vocabulary(*, pool: Pool, reader: User) -> Vocabulary:
    """The same for every reader, since it holds nothing of any job's environment."""
    return pool_sample(pool).vocabulary


def policy_lint(
    *,
    actor: User,
    pool: Pool,
    changes: Changes,
    machine: str | None = None,
    group: str | None = None,
    slot: int | None = None,
) -> dict[str, list[Finding]]:
    """By setting, for those of the changed ones that have any."""
    require_admin(actor, "edit policy")
    scope, scopes = scope_named(pool, machine, group, slot), scopes_of(pool)
    if len(changes) > MAX_CHANGES:
        raise InvalidError(f"At most {MAX_CHANGES:,} settings can be checked at once.")
    require_well_formed(changes)
    *wider, own = map(scopes.own, scopes.chain(scope))
    kept = merged(own, dict.fromkeys(changes))
    edited = {name: text for name, text in changes.items() if text is not None}
    sample = pool_sample(pool)
    demand = _demand(pool, sample, scopes, scope)
    if pool.is_mirror:
        wider.insert(0, usual_own(pool, None if scope.is_pool else _members(scopes, scope)))
    found = lint_settings([*wider, kept], edited, sample.vocabulary, demand)
    if pool.is_mirror:
        found = {name: list(map(_without_recipe, each)) for name, each in found.items()}
        check = partial(check_live, pool)
    else:
        check = partial(check_scopes, machines=_hardware(pool, scopes, scope))
    for name, refusal in refusals(scopes, scope, changes, check).items():
        if all(each.severity != "error" for each in found.get(name, ())):
            found[name] = [refusal, *found.get(name, ())]
    return found


def expression_lint(*, actor: User, pool: Pool, text: str, side: Side) -> list[Finding]:
    """`side` is the ad that MY stands for."""
    require_storable(text, "expression", MAX_SETTING_LENGTH)
    return lint_expression(text, side, pool_vocabulary(pool=pool, reader=actor))


def _demand(pool: Pool, sample: Sample, scopes: Scopes, scope: PolicyScope) -> Demand:
    if scope.is_pool or not sample.jobs:
        return Demand(sample.slots, sample.jobs, sample.queued, sample.has_every_slot)
    rows = pool.slots.filter(machine__name__in=_members(scopes, scope))
    slots, is_all = slots_sample(
        pool, rows.filter(number=scope.slot) if scope.slot else rows, scopes
    )
    return Demand(slots, sample.jobs, sample.queued, is_all)


def _without_recipe(finding: Finding) -> Finding:
    return replace(finding, fix=None) if finding.fix and finding.fix.recipe else finding


def _hardware(pool: Pool, scopes: Scopes, scope: PolicyScope) -> dict[str, Hardware]:
    known = pool.machines.exclude(hardware={}).only("pool", "name", "hardware")
    if not scope.is_pool:
        known = known.filter(name__in=_members(scopes, scope))
    return {each.name: each.reported_hardware for each in known[:MACHINES_TRIED]}


def _members(scopes: Scopes, scope: PolicyScope) -> list[str]:
    if scope.machine:
        return [scope.machine]
    return [name for it in scopes.grouping if it.name == scope.group for name in it.members]
