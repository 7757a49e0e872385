from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

# The worker ticks every few seconds; after this long without one, it is taken to be down.
TICK_PATIENCE = timedelta(seconds=30)
RESTORE = "restore"  # the lease's token while matching waits after one


class PoolManager(models.Manager["Pool"]):
    def get_queryset(self) -> models.QuerySet["Pool"]:
        return super().get_queryset().filter(is_hidden=False)


class Pool(models.Model):
    """Its row is also the lock that orders all writes to its jobs, slots and runs."""

    class Kind(models.TextChoices):
        NATIVE = "native"
        SNAPSHOT = "snapshot"
        HTCONDOR = "htcondor", "HTCondor"
        SIMULATED = "simulated"

    name = models.SlugField(unique=True)
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.NATIVE)
    domain = models.CharField(max_length=200, default="local")
    created_at = models.DateTimeField(default=timezone.now)
    taken_at = models.DateTimeField(null=True, blank=True, help_text="Of a snapshot's dumps.")
    is_hidden = models.BooleanField(default=False, help_text="Mid-import, deleted, or dormant.")
    allows_actions = models.BooleanField(default=False, help_text="Of a mirror; an admin sets it.")

    last_cluster_id = models.PositiveIntegerField(default=0)
    policy_number = models.PositiveIntegerField(default=0)
    usage_settled_at = models.DateTimeField(default=timezone.now)

    cycle_wanted = models.BooleanField(default=False)
    refill_wanted = models.BooleanField(default=False, help_text="A cycle for freed slots only.")
    cycle_due_at = models.DateTimeField(default=timezone.now)
    rules_due_at = models.DateTimeField(default=timezone.now)
    lease_token = models.CharField(max_length=32, blank=True)
    lease_until = models.DateTimeField(default=timezone.now)

    ticked_at = models.DateTimeField(default=timezone.now)
    ticking_since = models.DateTimeField(default=timezone.now)

    objects = PoolManager()
    with_hidden = models.Manager["Pool"]()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @property
    def now(self) -> datetime:
        """What its ages and run times count up to: a snapshot's clock stands still."""
        return self.taken_at or timezone.now()

    @property
    def is_simulated(self) -> bool:
        """Whether a simulator stands in for its agents and its worker."""
        return self.kind == self.Kind.SIMULATED

    @property
    def is_mirror(self) -> bool:
        """Whether it is our copy of a live HTCondor pool, to which actions are passed on."""
        return self.kind == self.Kind.HTCONDOR

    @property
    def is_live(self) -> bool:
        """Whether it changes with time, and so has a history."""
        return self.runs_jobs or self.is_mirror

    @property
    def runs_jobs(self) -> bool:
        """Whether we negotiate for it and its machines report to us."""
        return self.takes_agents or self.is_simulated

    @property
    def takes_agents(self) -> bool:
        return self.kind == self.Kind.NATIVE

    @property
    def takes_actions(self) -> bool:
        """Whether jobs can be submitted and changed, machines drained and policy applied."""
        return self.runs_jobs or (self.is_mirror and self.allows_actions)

    @property
    def matching_is_paused(self) -> bool:
        return self.runs_jobs and timezone.now() - self.ticked_at > TICK_PATIENCE

    @property
    def waits_after_restore(self) -> bool:
        return self.lease_token == RESTORE
