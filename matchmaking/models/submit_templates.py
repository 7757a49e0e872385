"""What is kept so that jobs can be submitted again."""

from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User
from matchmaking.models.jobs import Submission


class SubmitTemplate(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="templates")
    name = models.CharField(max_length=100)
    text = models.TextField(help_text="The submit file.")
    script = models.TextField(blank=True, help_text="What was typed as its program.")
    is_shared = models.BooleanField(default=False)
    saved_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["name", "id"]
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="template_name")]

    def __str__(self) -> str:
        return self.name

    def is_managed_by(self, user: User) -> bool:
        """Everyone may run what is shared, so only admins change it."""
        return user.is_admin if self.is_shared else self.owner_id == user.pk


class SubmitContext(models.Model):
    """What a submission's file was read against. As private as the file itself."""

    submission = models.OneToOneField(
        Submission, models.CASCADE, primary_key=True, related_name="context"
    )
    # JSON as text, since a file's name need not be text that PostgreSQL's jsonb takes.
    manifest = models.TextField()
    overrides = models.TextField()

    def __str__(self) -> str:
        return f"context of {self.submission}"
