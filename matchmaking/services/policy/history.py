"""What each revision changed, and going back to one."""

from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import OuterRef, QuerySet, Subquery

from matchmaking.engine.settings.scopes import PolicyScope, Scopes, Settings
from matchmaking.models import PolicyRevision, Pool, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_admin
from matchmaking.services.errors import NotFoundError
from matchmaking.services.policy.edits import Changes, policy_apply


@dataclass(frozen=True, slots=True)
class Difference:
    name: str
    old: str | None  # None where the scope did not set it
    new: str | None


@dataclass(frozen=True)
class Restoration:
    scope: PolicyScope
    changes: Changes
    comment: str


def differences(before: Settings, after: Settings) -> list[Difference]:
    both = (Difference(it, before.get(it), after.get(it)) for it in sorted({*before, *after}))
    return [each for each in both if each.old != each.new]


def changes_between(before: Settings, after: Settings) -> Changes:
    # What goes comes first, since a name that only changes its case is among both.
    gone = dict.fromkeys(name for name in before if name not in after)
    return gone | {name: text for name, text in after.items() if before.get(name) != text}


def revisions_for(pool: Pool, scopes: Scopes, scope: PolicyScope) -> QuerySet[PolicyRevision]:
    """Newest first. For the pool, all; otherwise the scope's own and those that it inherits."""
    revisions = PolicyRevision.objects.filter(pool=pool).select_related("author")
    return revisions if scope.is_pool else revisions.of(*scopes.chain(scope))


def with_differences(
    revisions: Iterable[PolicyRevision],
) -> list[tuple[PolicyRevision, list[Difference]]]:
    listed = list(revisions)
    same_scope = {column: OuterRef(column) for column in ("pool", "scope", "target", "slot")}
    earlier = PolicyRevision.objects.filter(number__lt=OuterRef("number"), **same_scope)
    rows = PolicyRevision.objects.filter(pk__in=[each.pk for each in listed])
    before = dict(rows.values_list("pk", Subquery(earlier.values("settings")[:1])))
    return [(each, differences(before[each.pk] or {}, each.settings)) for each in listed]


def settings_at(pool: Pool, scope: PolicyScope, number: int) -> Settings:
    """The scope's own, when the pool's policy had this number."""
    revision = PolicyRevision.objects.of(scope).filter(pool=pool, number__lte=number).first()
    return dict(revision.settings) if revision else {}


def restoration(pool: Pool, number: int, before: bool = False) -> Restoration:
    """The edit that puts a revision's scope back as it left it, or as it was `before` it."""
    revision = pool.revisions.filter(number=number).first()
    if revision is None:
        raise NotFoundError(f"There is no revision {number}.")
    scope = revision.applies_to
    wanted = settings_at(pool, scope, number - 1 if before else number)
    comment = f"Went back to before {revision}." if before else f"Restored {revision}."
    return Restoration(scope, changes_between(scopes_of(pool).own(scope), wanted), comment)


def policy_restore(
    *,
    actor: User,
    pool: Pool,
    number: int,
    before: bool = False,
    based_on: int | None = None,
    confirmed: bool = False,
) -> PolicyRevision | None:
    """As a new revision, which touches no other scope. None where nothing would change."""
    require_admin(actor, "edit policy")
    if based_on is None:
        based_on = Pool.objects.get(pk=pool.pk).policy_number
    edit = restoration(pool, number, before)
    return policy_apply(
        actor=actor,
        pool=pool,
        changes=edit.changes,
        comment=edit.comment,
        based_on=based_on,
        confirmed=confirmed,
        **edit.scope.keywords,
    )
