from django.db import models

from matchmaking.models.jobs import Job
from matchmaking.models.machines import Slot
from matchmaking.models.submitters import Submitter


class Reservation(models.Model):
    """Part of a partitionable slot is kept from other jobs as it comes free."""

    WAIT_CAUSE = "reserved"

    slot = models.OneToOneField(Slot, models.CASCADE, related_name="reservation")
    job = models.OneToOneField(Job, models.CASCADE, related_name="reservation")
    submitter = models.OneToOneField(Submitter, models.CASCADE, related_name="reservation")
    amounts = models.JSONField(help_text="By resource name.")
    cores = models.JSONField(default=list, help_text="Only where it needs particular ones.")
    created_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.slot} for {self.job}"

    @property
    def sentence(self) -> str:
        return f"{self.summary} on {self.slot.name} are reserved for it as they come free."

    @property
    def summary(self) -> str:
        parts = [f"{self.amounts['Cpus']} core{'s' * (self.amounts['Cpus'] > 1)}"]
        parts += [f"{n:,} MB" for n in [self.amounts.get("Memory")] if n]
        parts += [
            f"{n} {k}" for k, n in self.amounts.items() if k not in ("Cpus", "Memory", "Disk")
        ]
        return " and ".join(parts)
