"""What is known of the configuration of a mirror's daemons, and what poolweb has set there."""

from django.db import models
from django.utils import timezone

from matchmaking.models.pools import Pool


class Startd(models.Model):
    """It outlives its Machine row, since what was set on it must be taken off if it returns.

    The JSON columns are by setting.
    """

    class Result(models.TextChoices):
        REFUSED = "refused"
        IGNORED = "ignored", "Not taken"
        UNREACHABLE = "unreachable"
        PENDING = "pending"
        RUNTIME = "until-restart", "Applied until restart"
        LASTING = "lasting", "Applied, lasting"
        OWN = "own", "Nothing set"
        AWAY = "away"

    FAILED = (Result.REFUSED, Result.IGNORED, Result.UNREACHABLE)

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="startds")
    name = models.CharField(max_length=255)
    machine = models.CharField(max_length=200)
    address = models.TextField(blank=True)
    release = models.PositiveIntegerField(default=0, help_text="HTCondor's major version.")
    stamp = models.CharField(max_length=64, help_text="When it last started and read its config.")

    wanted = models.JSONField(default=dict, help_text="The templates of the policy in force.")
    sent = models.JSONField(default=dict, help_text="The templates that it last accepted.")
    forms = models.JSONField(default=dict, help_text="In which it may hold something of ours.")
    present = models.JSONField(default=dict, help_text="As read from it.")
    own = models.JSONField(default=dict, help_text="As it would be without ours.")
    slot_types = models.JSONField(default=dict)
    obstacles = models.JSONField(default=dict, help_text="Why it would refuse an edit.")

    result = models.CharField(max_length=16, choices=Result, default=Result.PENDING)
    detail = models.TextField(blank=True)
    read_at = models.DateTimeField(null=True, blank=True)
    due_at = models.DateTimeField(null=True, blank=True, default=timezone.now)
    failures = models.PositiveIntegerField(default=0, help_text="In a row.")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="startd_name")]

    def __str__(self) -> str:
        return self.name


class NegotiatorConfig(models.Model):
    """The real negotiator's settings that bear on our reckoning."""

    pool = models.OneToOneField(Pool, models.CASCADE, related_name="negotiator_config")
    settings = models.JSONField(default=dict)
    error = models.TextField(blank=True, help_text="Why the last reading failed or fell short.")
    due_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"negotiator of {self.pool}"
