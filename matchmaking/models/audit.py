from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User
from matchmaking.models.pools import Pool


class AuditRecord(models.Model):
    """Who did what. Accounts belong to no pool, and the server's own console is no user."""

    pool = models.ForeignKey(Pool, models.SET_NULL, null=True, related_name="audit_records")
    actor = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    at = models.DateTimeField(default=timezone.now)
    action = models.CharField(max_length=40)
    subject = models.TextField()
    detail = models.JSONField(default=dict)

    class Meta:
        ordering = ["-id"]
        indexes = [
            models.Index(fields=["action", "id"], name="audit_action"),
            models.Index(fields=["at"], name="audit_at"),
        ]

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"
