from collections.abc import Iterable
from pathlib import Path

from django.conf import settings
from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User


def content_path(sha256: str) -> Path:
    """Where the bytes with this hash are kept, once for all users."""
    return Path(settings.DATA_DIR, "files", sha256[:2], sha256)


def content_chunks(sha256: str) -> Iterable[bytes]:
    with content_path(sha256).open("rb") as file:
        yield from iter(lambda: file.read(1024 * 1024), b"")


class Upload(models.Model):
    """A user has sent these bytes. Knowing a hash alone gives no right to the file."""

    user = models.ForeignKey(User, models.CASCADE, related_name="uploads")
    sha256 = models.CharField(max_length=64)
    size = models.PositiveBigIntegerField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "sha256"], name="upload_once")]

    def __str__(self) -> str:
        return self.sha256
