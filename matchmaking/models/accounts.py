"""People, and the secrets that stand for them. Secrets are stored only as digests."""

from django.contrib.auth.models import AbstractUser
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone

# ClassAds compare text without case, so "Ann" and "ann" must not be two owners.
validate_username = RegexValidator(
    r"\A[a-z0-9_][a-z0-9._-]*\Z",
    "A user name has only lower-case letters, digits, dots, hyphens and underscores.",
)


class User(AbstractUser):
    username = models.CharField(
        "user name",
        max_length=64,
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

    @property
    def is_admin(self) -> bool:
        return self.is_active and self.is_superuser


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
