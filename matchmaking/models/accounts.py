"""People, and the secrets that stand for them. Secrets are stored only as digests."""

import re
from typing import Literal

from django.contrib.auth.models import AbstractUser
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

# ClassAds compare text without case, so "Ann" and "ann" must not be two owners.
USERNAME = r"\A[a-z0-9_][a-z0-9._-]*\Z"
MAX_USERNAME = 64
validate_username = RegexValidator(
    USERNAME,
    "A user name has only lower-case letters, digits, dots, hyphens and underscores.",
)


class User(AbstractUser):
    username = models.CharField(
        "user name",
        max_length=MAX_USERNAME,
        unique=True,
        validators=[validate_username],
        error_messages={"unique": "That user name is taken."},
    )
    unix_account = models.CharField(
        max_length=32,
        blank=True,
        validators=[
            RegexValidator(
                r"\A(?!root\Z)[A-Za-z_][A-Za-z0-9._-]*\Z",
                "Give the name of a Unix account other than root.",
            )
        ],
        help_text="Jobs run under this account. If empty, under a uid of this user's own.",
    )
    stored_bytes = models.BigIntegerField(default=0, help_text="Their inputs and output.")
    awaits_identity = models.BooleanField(
        default=False, help_text="An admin lets the next single sign-on of this name claim it."
    )

    @staticmethod
    def is_valid_name(name: str) -> bool:
        return len(name) <= MAX_USERNAME and bool(re.match(USERNAME, name))

    @property
    def is_admin(self) -> bool:
        return self.is_active and self.is_superuser

    @property
    def single_sign_on(self) -> Literal["tied", "awaited", "no"]:
        if hasattr(self, "identity"):
            return "tied"
        return "awaited" if self.awaits_identity else "no"


class Identity(models.Model):
    """Who a user is to a single sign-on provider."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint("issuer", "subject", name="one_user_to_an_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class FailureCount(models.Model):
    """Wrong passwords or links, for one throttle in one window of time."""

    key = models.CharField(max_length=64, unique=True)
    failures = models.PositiveIntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"{self.failures} until {self.expires_at}"


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name


class AccessLink(models.Model):
    class Purpose(models.TextChoices):
        SIGN_IN = "sign-in"
        SET_PASSWORD = "set-password"

    user = models.ForeignKey(User, models.CASCADE, related_name="links")
    purpose = models.CharField(max_length=16, choices=Purpose)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.purpose} link for {self.user}"
