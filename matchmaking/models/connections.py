"""How an HTCondor pool is reached, who is who in it, and how fresh our copy of it is."""

from datetime import timedelta
from pathlib import Path

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User
from matchmaking.models.pools import Pool

# A reading that is this much later than it was due is called old, even before it has failed.
LATENESS = timedelta(seconds=5)
REFRESH_SECONDS = 30


def tokens_folder() -> Path:
    return Path(settings.DATA_DIR, "htcondor")


class Connection(models.Model):
    """Its token is a file in the data folder, so that no backup or database dump holds it."""

    pool = models.OneToOneField(Pool, models.CASCADE, related_name="connection")
    collector = models.CharField(max_length=500)
    token_folder = models.CharField(max_length=64)
    identity = models.CharField(max_length=400, help_text="Whom the token stands for.")
    token_expires_at = models.DateTimeField(null=True, blank=True)
    refresh_seconds = models.PositiveIntegerField(
        default=REFRESH_SECONDS, validators=[MinValueValidator(2), MaxValueValidator(3600)]
    )
    history_days = models.PositiveIntegerField(
        default=30, validators=[MaxValueValidator(36500)], help_text="0 keeps it for ever."
    )
    refresh_wanted_at = models.DateTimeField(default=timezone.now)
    check_wanted_at = models.DateTimeField(default=timezone.now)
    checked_at = models.DateTimeField(null=True, blank=True)
    findings = models.JSONField(default=list, blank=True, help_text="Of the last check.")

    def __str__(self) -> str:
        return f"connection to {self.collector}"

    @property
    def account(self) -> str:
        return self.identity.partition("@")[0]

    @property
    def is_being_checked(self) -> bool:
        return self.checked_at is None or self.checked_at < self.check_wanted_at

    @property
    def tokens(self) -> Path:
        return tokens_folder() / self.token_folder


class Daemon(models.Model):
    """One source of a mirror's data. Each is read, and fails, by itself."""

    class Kind(models.TextChoices):
        COLLECTOR = "collector"
        NEGOTIATOR = "negotiator"
        SCHEDD = "schedd"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="daemons")
    kind = models.CharField(max_length=16, choices=Kind)
    name = models.CharField(max_length=200, blank=True, help_text="Only of a schedd.")
    address = models.TextField(blank=True, help_text="Serves while the collector is down.")
    version = models.CharField(max_length=200, blank=True)
    is_listed = models.BooleanField(default=True, help_text="By the collector.")
    read_at = models.DateTimeField(null=True, blank=True, help_text="Of the data that we hold.")
    due_at = models.DateTimeField(default=timezone.now, help_text="When newer data should be in.")
    error = models.TextField(blank=True, help_text="Why the last reading failed.")
    warning = models.TextField(blank=True, help_text="What the last reading left out.")
    history_mark = models.JSONField(null=True, blank=True, help_text="Its newest job that we have.")

    class Meta:
        ordering = ["kind", "name"]
        constraints = [models.UniqueConstraint(fields=["pool", "kind", "name"], name="daemon_name")]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}".strip()

    @property
    def subject(self) -> str:
        """What we have from it."""
        return {"collector": "machines", "negotiator": "priorities", "schedd": "jobs"}[self.kind]

    @property
    def is_stale(self) -> bool:
        return bool(self.error) or timezone.now() > self.due_at + LATENESS


class OwnerMapping(models.Model):
    """The one HTCondor owner whose jobs are a user's own."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="owner_mappings")
    user = models.ForeignKey(User, models.CASCADE, related_name="owner_mappings")
    owner = models.CharField(
        max_length=64,
        validators=[
            RegexValidator(
                r"\A(?!(?i:root|condor)\Z)[A-Za-z0-9_][A-Za-z0-9._-]*\Z",
                "Give an account's name without its domain, other than root and condor.",
            )
        ],
    )

    class Meta:
        ordering = ["owner"]
        constraints = [
            models.UniqueConstraint(fields=["pool", "user"], name="one_owner_to_a_user"),
            models.UniqueConstraint(fields=["pool", "owner"], name="one_user_to_an_owner"),
        ]

    def __str__(self) -> str:
        return f"{self.user} as {self.owner}"
