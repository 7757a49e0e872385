from django.db import models

from matchmaking.models.pools import Pool


class Cycle(models.Model):
    """One negotiation cycle that committed."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="cycles")
    started_at = models.DateTimeField()
    seconds = models.FloatField()
    policy_number = models.PositiveIntegerField()
    slots = models.PositiveIntegerField()
    idle_jobs = models.PositiveIntegerField()
    matches = models.PositiveIntegerField()
    preemptions = models.PositiveIntegerField(default=0)
    dropped = models.PositiveIntegerField(help_text="Matches that no longer held at commit.")
    waiting = models.JSONField(default=dict, help_text="The number of jobs for each cause.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"cycle {self.pk}"
