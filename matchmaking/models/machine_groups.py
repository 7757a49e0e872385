from collections.abc import Iterable

from django.db import models

from matchmaking.engine.settings.machine_groups import Group
from matchmaking.models.machines import MachineQuerySet
from matchmaking.models.pools import Pool


class MachineGroup(models.Model):
    """Machines that share settings: those listed, or those that pass a constraint."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="machine_groups")
    name = models.SlugField(db_index=False)
    order = models.IntegerField(default=0, help_text="Where groups overlap, the higher wins.")
    constraint = models.TextField(blank=True)
    members = models.JSONField(
        default=list, blank=True, help_text="Names. With a constraint, reports keep them current."
    )

    class Meta:
        ordering = ["order", "name"]
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="machine_group_name")]

    def __str__(self) -> str:
        return self.name

    def machines(self) -> MachineQuerySet:
        return self.pool.machines.filter(name__in=self.members)

    def as_group(self) -> Group:
        return Group(self.name, frozenset(self.members), self.constraint)


def in_order(groups: Iterable[MachineGroup]) -> list[MachineGroup]:
    """The last wins. Sorted here, since databases differ in how they sort names."""
    return sorted(groups, key=lambda group: (group.order, group.name))


def grouping(groups: Iterable[MachineGroup]) -> list[Group]:
    return [group.as_group() for group in in_order(groups)]
