from typing import Self

from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User
from matchmaking.models.pools import Pool


class SimulationQuerySet(models.QuerySet["Simulation"]):
    def unfinished(self) -> Self:
        return self.filter(state__in=Simulation.UNFINISHED)


class Simulation(models.Model):
    """A workload replayed twice: under the present policy, and under an edit of it."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    UNFINISHED = (State.WAITING, State.RUNNING)

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="simulations")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    changes = models.JSONField(help_text="Each setting's new text, or null to unset it.")
    machine = models.CharField(max_length=200, blank=True, help_text="The edit's scope.")
    group = models.CharField(max_length=200, blank=True, help_text="The edit's scope.")
    slot = models.PositiveIntegerField(null=True, blank=True, help_text="The edit's scope.")
    since = models.DateTimeField(null=True, blank=True, help_text="Null replays the queue.")
    hours = models.PositiveSmallIntegerField()
    default_minutes = models.PositiveIntegerField(help_text="A run time that nothing tells.")

    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    percent = models.PositiveSmallIntegerField(default=0)
    policy_number = models.PositiveIntegerField(default=0, help_text="Of the present policy.")
    result = models.JSONField(null=True, blank=True, help_text="A `Comparison`.")
    error = models.TextField(blank=True)

    objects = SimulationQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"simulation {self.pk}"

    @property
    def is_unfinished(self) -> bool:
        return self.state in self.UNFINISHED
