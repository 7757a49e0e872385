from django.db import models

from matchmaking.engine.fair_share.demand import Demand
from matchmaking.models.pools import Pool
from matchmaking.models.samples import Span


def group_key(name: str) -> str:
    """Tells a group from a submitter in a sample."""
    return f"group {name}"


class DemandReading(models.Model):
    """The latest `Demand`. Reading one takes the whole queue, which no page has time for."""

    pool = models.OneToOneField(Pool, models.CASCADE, primary_key=True, related_name="+")
    at = models.DateTimeField()
    amounts = models.JSONField()

    def __str__(self) -> str:
        return f"demand at {self.at}"

    @property
    def demand(self) -> Demand:
        return Demand(**self.amounts)


class ShareSample(models.Model):
    """Mean shares during one step of a span. A step with no row is one that the server missed."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="share_samples", db_index=False)
    span = models.CharField(max_length=8, choices=[(each.value, each.value) for each in Span])
    at = models.DateTimeField(help_text="The start of its step.")
    readings = models.PositiveIntegerField(default=0)
    shares = models.JSONField(default=dict, help_text="[actual, deserved] by submitter and group.")

    class Meta:
        ordering = ["at"]
        constraints = [models.UniqueConstraint(fields=["pool", "span", "at"], name="share_step")]

    def __str__(self) -> str:
        return f"{self.span} shares at {self.at}"
