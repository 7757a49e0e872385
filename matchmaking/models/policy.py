from typing import Self

from django.db import models
from django.db.models import Max
from django.utils import timezone

from matchmaking.engine.scopes import Scopes
from matchmaking.models.accounts import User
from matchmaking.models.pools import Pool


class RevisionQuerySet(models.QuerySet["PolicyRevision"]):
    def in_force(self) -> Self:
        """The newest revision of each scope."""
        newest = self.order_by().values("pool", "scope", "target").annotate(newest=Max("id"))
        return self.filter(id__in=newest.values("newest"))

    def scopes(self) -> Scopes:
        """The settings in force."""
        by_target = dict(self.in_force().values_list("target", "settings"))
        return Scopes(pool=by_target.pop("", {}), machines=by_target)


class PolicyRevision(models.Model):
    """All the settings of one scope, as typed. A revision never changes."""

    class Scope(models.TextChoices):
        POOL = "pool"
        MACHINE = "machine"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="revisions")
    number = models.PositiveIntegerField()
    scope = models.CharField(max_length=16, choices=Scope)
    target = models.CharField(max_length=200, blank=True, help_text="The machine's name.")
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


def scopes_of(pool: Pool) -> Scopes:
    return PolicyRevision.objects.filter(pool=pool).scopes()
