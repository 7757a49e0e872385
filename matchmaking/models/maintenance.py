from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from matchmaking.models.pools import Pool

ASSUMED_RUN_TIME = timedelta(hours=1)


class WindowQuerySet(models.QuerySet["MaintenanceWindow"]):
    def ahead(self, now: datetime) -> Self:
        """Under way, or yet to start."""
        return self.filter(ends_at__gt=now).select_related("group")


class MaintenanceWindow(models.Model):
    """A time in which a group's machines, or all of a pool's, run no job."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="maintenance_windows")
    group = models.ForeignKey(
        "MachineGroup", models.CASCADE, null=True, related_name="maintenance_windows"
    )
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()
    reason = models.TextField()
    assumed_seconds = models.PositiveIntegerField(
        default=int(ASSUMED_RUN_TIME.total_seconds()),
        help_text="The run time of a job that declares none.",
    )

    objects = WindowQuerySet.as_manager()

    class Meta:
        ordering = ["starts_at", "id"]

    def __str__(self) -> str:
        return f"maintenance of {self.subject}"

    @property
    def subject(self) -> str:
        return f"the group {self.group}" if self.group else "the whole pool"

    @property
    def has_started(self) -> bool:
        return self.starts_at <= timezone.now()

    @property
    def has_ended(self) -> bool:
        return self.ends_at <= timezone.now()
