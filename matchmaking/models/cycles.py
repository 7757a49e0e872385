from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from matchmaking.models.pools import Pool


class Cycle(models.Model):
    """One negotiation cycle that committed. Its totals still count the cycles that were pruned."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="cycles", db_index=False)
    number = models.PositiveBigIntegerField(default=1)
    started_at = models.DateTimeField()
    seconds = models.FloatField()
    next_due_at = models.DateTimeField(default=timezone.now)
    is_refill = models.BooleanField(default=False, help_text="Its `waiting` is the cycle's before.")
    policy_number = models.PositiveIntegerField()
    slots = models.PositiveIntegerField()
    idle_jobs = models.PositiveIntegerField()
    matches = models.PositiveIntegerField()
    preemptions = models.PositiveIntegerField(default=0)
    rank_preemptions = models.PositiveIntegerField(default=0, help_text="The rest are by priority.")
    dropped = models.PositiveIntegerField(help_text="Matches that no longer held at commit.")
    waiting = models.JSONField(default=dict, help_text="The number of jobs for each cause.")

    total_seconds = models.FloatField(default=0.0)
    total_matches = models.PositiveBigIntegerField(default=0)
    total_preemptions = models.PositiveBigIntegerField(default=0)

    class Meta:
        ordering = ["-number"]
        indexes = [models.Index(fields=["pool", "number"], name="cycle_pool_number")]

    def __str__(self) -> str:
        return f"cycle {self.number}"

    @property
    def ended_at(self) -> datetime:
        return self.started_at + timedelta(seconds=self.seconds)

    @property
    def priority_preemptions(self) -> int:
        return self.preemptions - self.rank_preemptions
