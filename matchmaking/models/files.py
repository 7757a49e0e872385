from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User
from matchmaking.models.handovers import Retrieval
from matchmaking.models.jobs import Submission
from matchmaking.models.runs import Run

CHUNK_BYTES = 1024 * 1024


def content_path(sha256: str) -> Path:
    """Where the bytes with this hash are kept, once for all users."""
    return Path(settings.DATA_DIR, "files", sha256[:2], sha256)


def content_chunks(sha256: str) -> Iterable[bytes]:
    with content_path(sha256).open("rb") as file:
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


class Upload(models.Model):
    """A user, or a job of theirs, has sent these bytes. A hash alone gives no right to them."""

    user = models.ForeignKey(User, models.CASCADE, related_name="uploads")
    sha256 = models.CharField(max_length=64, db_index=True)
    size = models.PositiveBigIntegerField()
    kept_until = models.DateTimeField(default=timezone.now, help_text="Even if nothing needs it.")
    submissions = models.ManyToManyField(Submission, related_name="uploads")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "sha256"], name="upload_once")]

    def __str__(self) -> str:
        return self.sha256

    @property
    def path(self) -> Path:
        return content_path(self.sha256)


class OutputFile(models.Model):
    """Of one of our own runs, or of a retrieval from HTCondor."""

    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="outputs")
    retrieval = models.ForeignKey(Retrieval, models.CASCADE, null=True, related_name="outputs")
    stream = models.CharField(max_length=8, blank=True, help_text="If it is one; it has no path.")
    upload = models.ForeignKey(Upload, models.RESTRICT, related_name="outputs")
    path = models.TextField(blank=True, help_text="Before remaps. Empty until the run's result.")
    executable = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.path
