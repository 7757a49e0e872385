from datetime import datetime, timedelta
from enum import StrEnum

from django.db import models

from matchmaking.models.pools import Pool


class Span(StrEnum):
    """How far a chart looks back. Each has its own samples, so none needs over 180."""

    HOUR = "hour"
    DAY = "day"
    WEEK = "week"
    MONTH = "month"

    @property
    def step(self) -> timedelta:
        return timedelta(minutes={"hour": 1, "day": 10, "week": 60, "month": 240}[self])

    @property
    def length(self) -> timedelta:
        return timedelta(hours={"hour": 1, "day": 24, "week": 7 * 24, "month": 30 * 24}[self])

    def step_start(self, at: datetime) -> datetime:
        past = timedelta(seconds=at.timestamp() // 1 % self.step.total_seconds())
        return at.replace(microsecond=0) - past


class Sample(models.Model):
    """A pool during one step of a span. A step with no row is one that the server missed."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="samples", db_index=False)
    span = models.CharField(max_length=8, choices=[(each.value, each.value) for each in Span])
    at = models.DateTimeField(help_text="Of its latest reading.")
    readings = models.PositiveIntegerField(default=0)
    levels = models.JSONField(default=dict, help_text="The means, as `census.Levels`.")

    completed = models.PositiveIntegerField(default=0)
    cycles = models.PositiveIntegerField(default=0)
    matches = models.PositiveIntegerField(default=0)
    preemptions = models.PositiveIntegerField(default=0)
    cycle_seconds = models.FloatField(default=0.0)
    slowest_cycle = models.FloatField(default=0.0)

    # Where the next reading takes up counting.
    last_cycle = models.PositiveBigIntegerField(default=0)
    total_completed = models.PositiveBigIntegerField(default=0)

    class Meta:
        ordering = ["at"]
        indexes = [models.Index(fields=["pool", "span", "at"], name="sample_pool_span_at")]

    def __str__(self) -> str:
        return f"{self.span} sample at {self.at}"
