from functools import reduce
from operator import or_
from typing import Self

from django.db import models
from django.db.models import Max, Q
from django.utils import timezone

from matchmaking.engine.settings.scopes import PolicyScope, Scopes, Settings, remembered
from matchmaking.models.accounts import User
from matchmaking.models.live_policy import NegotiatorConfig
from matchmaking.models.machine_groups import MachineGroup, grouping
from matchmaking.models.pools import Pool
from matchmaking.models.prepared import Given, Prepared


class RevisionQuerySet(models.QuerySet["PolicyRevision"]):
    def in_force(self) -> Self:
        """The newest revision of each scope."""
        scopes = self.order_by().values("pool", "scope", "target", "slot")
        newest = scopes.annotate(newest=Max("id"))
        return self.filter(id__in=newest.values("newest"))

    def of(self, *scopes: PolicyScope) -> Self:
        return self.filter(reduce(or_, (Q(**scope_columns(scope)) for scope in scopes)))


class PolicyRevision(models.Model):
    """All the settings of one scope, as typed. A revision never changes."""

    class Scope(models.TextChoices):
        POOL = "pool"
        GROUP = "group"
        MACHINE = "machine"
        SLOT = "slot"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    scope = models.CharField(max_length=16, choices=Scope)
    target = models.CharField(max_length=200, blank=True, help_text="The machine or the group.")
    slot = models.PositiveIntegerField(default=0, help_text="The SlotID, for one slot.")
    settings = models.JSONField()
    author = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    comment = models.TextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = RevisionQuerySet.as_manager()

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["pool", "number"], name="revision_number")]

    def __str__(self) -> str:
        return f"revision {self.number}"

    @property
    def applies_to(self) -> PolicyScope:
        if self.scope == self.Scope.GROUP:
            return PolicyScope(group=self.target)
        return PolicyScope(self.target or None, slot=self.slot or None)


def scope_columns(scope: PolicyScope) -> dict[str, str | int]:
    kinds = PolicyRevision.Scope
    named = {kinds.SLOT: scope.slot, kinds.MACHINE: scope.machine, kinds.GROUP: scope.group}
    kind = next((kind for kind, name in named.items() if name), kinds.POOL)
    return {"scope": kind, "target": scope.group or scope.machine or "", "slot": scope.slot or 0}


_IN_FORCE = Prepared(
    lambda: (
        PolicyRevision.objects.filter(pool=Given("pool"))
        .in_force()
        .values_list("scope", "target", "slot", "settings")
    )
)
_GROUPS = Prepared(lambda: MachineGroup.objects.filter(pool=Given("pool")))


def scopes_of(pool: Pool) -> Scopes:
    """The settings in force."""
    kinds = PolicyRevision.Scope
    by_kind: dict[str, dict[str, Settings]] = {kind: {} for kind in kinds}
    slots: dict[str, dict[int, Settings]] = {}
    for kind, target, slot, settings in _IN_FORCE.rows(pool=pool.pk):
        if slot and settings:
            slots.setdefault(target, {})[slot] = settings
        elif settings:
            by_kind[kind][target] = settings
    scopes = Scopes(
        pool=by_kind[kinds.POOL].get("", {}),
        machines=by_kind[kinds.MACHINE],
        groups=by_kind[kinds.GROUP],
        slots=slots,
        grouping=grouping(_GROUPS.records(pool=pool.pk)),
        given=_negotiators_own(pool),
    )
    return remembered(scopes)


def _negotiators_own(pool: Pool) -> Settings:
    found = NegotiatorConfig.objects.filter(pool=pool).first() if pool.is_mirror else None
    return found.settings if found else {}
