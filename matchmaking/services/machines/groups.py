"""Making, changing and deleting machine groups. A change that alters policy is a revision."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from matchmaking.classad import ClassAd, ClassAdSyntaxError
from matchmaking.engine.previews.preview import Preview
from matchmaking.engine.settings.machine_groups import (
    FACTS,
    Facts,
    reported_facts,
    satisfies,
    unsteady_part,
)
from matchmaking.engine.settings.scopes import PolicyScope, Scopes
from matchmaking.formats.wording import first_few
from matchmaking.models import Machine, MachineGroup, PolicyRevision, Pool, User
from matchmaking.models.machine_groups import grouping
from matchmaking.models.policy import scopes_of
from matchmaking.services.audit import audit
from matchmaking.services.checks import (
    require_actions,
    require_admin,
    require_storable,
    require_valid,
)
from matchmaking.services.errors import InvalidError
from matchmaking.services.machines.names import group_named
from matchmaking.services.policy.edits import require_harmless, require_workable, revision_enact
from matchmaking.services.policy.previews import preview_of
from matchmaking.services.pools import any_pool_locked

MAX_GROUPS = 100
MAX_LISTED = 10_000
MAX_NAME_LENGTH = 200
MAX_CONSTRAINT_LENGTH = 2000
NAMED_IN_A_COMMENT = 10
NO_GPUS = ClassAd({"TotalGPUs": 0})  # A dump leaves it out.


@dataclass(frozen=True)
class GroupDefinition:
    """By `machines`, which need not have joined yet, or by `constraint`."""

    machines: Sequence[str] = ()
    constraint: str = ""
    order: int = 0


@dataclass(frozen=True)
class GroupChange:
    added: list[str]
    removed: list[str]
    preview: Preview | None  # None where no machine's settings change
    revision: PolicyRevision | None = None


@dataclass(frozen=True)
class _Plan:
    group: MachineGroup  # not yet saved
    added: list[str]
    removed: list[str]
    before: Scopes
    after: Scopes

    @property
    def alters_policy(self) -> bool:
        if not self.before.groups.get(self.group.name):
            return False
        return self.before.grouping != self.after.grouping


def group_change(
    *,
    actor: User,
    pool: Pool,
    name: str,
    definition: GroupDefinition | None,
    dry_run: bool = False,
    confirmed: bool = False,
) -> GroupChange:
    """Makes or redefines the group; with no `definition`, deletes it and its settings.

    A change that evicts or strands jobs must be `confirmed`.
    """
    require_admin(actor, "change machine groups")
    plan, preview = _planned(pool, name, definition), None
    if plan.alters_policy and (dry_run or not confirmed):
        preview = preview_of(pool, plan.before, plan.after, [])
    if dry_run:
        return GroupChange(plan.added, plan.removed, preview)
    if preview:
        require_harmless(preview)
    with any_pool_locked(pool.pk) as pool:
        plan, revision = _planned(pool, name, definition), None
        if plan.alters_policy:
            require_actions(pool)
        if definition:
            plan.group.save()
            audit(actor, "machine-group.save", name, pool, **vars(definition))
        else:
            plan.group.delete()
            audit(actor, "machine-group.delete", name, pool)
        if plan.alters_policy:
            scope, comment = PolicyScope(group=name), _comment(plan, definition)
            revision = revision_enact(actor, pool, scope, plan.before, plan.after, comment)
    return GroupChange(plan.added, plan.removed, preview, revision)


def _planned(pool: Pool, name: str, definition: GroupDefinition | None) -> _Plan:
    before, groups = scopes_of(pool), {each.name: each for each in pool.machine_groups.all()}
    if definition is None:
        group = groups.pop(group_named(pool, name).name)
        old, new = set(group.members), set()
        after = before.replacing(PolicyScope(group=name), {})
    else:
        group = groups.setdefault(name, MachineGroup(pool=pool, name=name))
        if len(groups) > MAX_GROUPS:
            raise InvalidError(f"A pool can have {MAX_GROUPS} machine groups.", "name")
        old, new, after = set(group.members), _members(pool, definition), before
        group.members, group.order = sorted(new), definition.order
        group.constraint = definition.constraint.strip()
        require_storable(name, "name")
        require_valid(group)
    after = replace(after, grouping=grouping(groups.values()))
    plan = _Plan(group, sorted(new - old), sorted(old - new), before, after)
    if plan.alters_policy:
        require_workable(pool, after)
    return plan


def _members(pool: Pool, definition: GroupDefinition) -> set[str]:
    constraint = definition.constraint.strip()
    if constraint and definition.machines:
        raise InvalidError("Give machines or a constraint, not both.", "constraint")
    if constraint:
        _require_steady(constraint)
        return {each.name for each in pool.machines.all() if satisfies(constraint, _facts(each))}
    if len(definition.machines) > MAX_LISTED:
        raise InvalidError(f"A group can list {MAX_LISTED:,} machines.", "machines")
    for name in definition.machines:
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            raise InvalidError(f"{name[:40]!r} is not the name of a machine.", "machines")
    return set(definition.machines)


def _require_steady(constraint: str) -> None:
    require_storable(constraint, "constraint", MAX_CONSTRAINT_LENGTH)
    try:
        unsteady = unsteady_part(constraint)
    except ClassAdSyntaxError as error:
        why = f"{error.message}, at character {error.offset + 1}"
        raise InvalidError(f"The constraint cannot be read: {why}.", "constraint") from None
    if unsteady:
        known = ", ".join(FACTS)
        raise InvalidError(f"A constraint cannot read {unsteady}, only {known}.", "constraint")


def _facts(machine: Machine) -> Facts:
    if machine.hardware:
        return reported_facts(machine.name, machine.reported_hardware)
    dumped = ClassAd({"Machine": machine.name}, ClassAd.from_json(machine.ad, NO_GPUS))
    return tuple(dumped.evaluate(fact) for fact in FACTS)


def _comment(plan: _Plan, definition: GroupDefinition | None) -> str:
    if definition is None:
        return "Deleted the group."
    sentences = ["Redefined the group."]
    for verb, names in (("Added", plan.added), ("Removed", plan.removed)):
        if names:
            sentences.append(f"{verb} {first_few(names, NAMED_IN_A_COMMENT)}.")
    return " ".join(sentences)
