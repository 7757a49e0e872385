from django.db import models


class ServerPulse(models.Model):
    """One row, which every web server keeps fresh: since when agents have been able to report."""

    beat_at = models.DateTimeField()
    unbroken_since = models.DateTimeField()
    refused_file_at = models.DateTimeField(null=True, blank=True, help_text="For a full disk.")

    def __str__(self) -> str:
        return f"pulse at {self.beat_at}"


class AwaitedMachine(models.Model):
    """Since a restore, it has not shown that it runs only what the server knows of."""

    machine = models.OneToOneField(
        "Machine", models.CASCADE, primary_key=True, related_name="awaited"
    )

    def __str__(self) -> str:
        return f"wait for {self.machine}"
