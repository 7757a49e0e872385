"""The outbox, and what remembers who has been told of what."""

import uuid
from typing import Self

from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User
from matchmaking.models.jobs import Submission
from matchmaking.models.pools import Pool


class MailQuerySet(models.QuerySet["Mail"]):
    def waiting(self) -> Self:
        return self.filter(status=Mail.Status.WAITING)


class Mail(models.Model):
    class Kind(models.TextChoices):
        BATCH = "batch"
        ALERT = "alert"
        TEST = "test"

    class Status(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        FAILED = "failed"

    user = models.ForeignKey(User, models.CASCADE, related_name="mail")
    address = models.EmailField()
    kind = models.CharField(max_length=8, choices=Kind)
    subject = models.CharField(max_length=200)
    body = models.TextField()
    key = models.UUIDField(default=uuid.uuid4, help_text="Its Message-ID, the same at each try.")
    created_at = models.DateTimeField(default=timezone.now)

    status = models.CharField(max_length=8, choices=Status, default=Status.WAITING)
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now)
    error = models.TextField(blank=True, help_text="Why the last try failed.")

    objects = MailQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        indexes = [models.Index(fields=["status", "due_at"], name="mail_due")]

    def __str__(self) -> str:
        return self.subject


class BatchWatch(models.Model):
    """A batch whose owner wants mail. It is deleted when the batch has ended."""

    submission = models.OneToOneField(
        Submission, models.CASCADE, primary_key=True, related_name="watch"
    )
    notifications = models.JSONField(help_text="Its jobs' values of JobNotification.")
    hold_mailed_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"watch on {self.submission}"


class Alert(models.Model):
    """One episode of trouble. It is deleted when that is over."""

    class Kind(models.TextChoices):
        SILENT = "silent"
        WAIT = "wait"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="alerts")
    kind = models.CharField(max_length=8, choices=Kind)
    subject = models.CharField(max_length=200, help_text="A machine's name, or a batch's number.")
    is_mailed = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["pool", "kind", "subject"], name="alert_once")
        ]

    def __str__(self) -> str:
        return f"{self.kind}: {self.subject}"
