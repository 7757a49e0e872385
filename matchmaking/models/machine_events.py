from django.db import models

from matchmaking.models.machines import Machine


class MachineEvent(models.Model):
    """Only each machine's latest are kept."""

    class Kind(models.TextChoices):
        JOINED = "joined"
        REJOINED = "rejoined", "Joined again"
        REVOKED = "revoked", "Credential revoked"
        RETIRED = "retired"
        LEFT = "left"
        SILENT = "silent", "Went silent"
        BACK = "back", "Came back"
        DRAINED = "drained"
        RESUMED = "resumed"
        LAYOUT = "layout", "Layout changed"
        FAILED = "failed", "Failed a job"
        DISK_FULL = "disk-full", "Disk full"
        MAINTENANCE = "maintenance", "Maintenance began"
        MAINTAINED = "maintained", "Maintenance ended"

    machine = models.ForeignKey(Machine, models.CASCADE, related_name="events")
    at = models.DateTimeField()
    kind = models.CharField(max_length=16, choices=Kind)
    message = models.TextField(blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.machine} {self.kind}"
