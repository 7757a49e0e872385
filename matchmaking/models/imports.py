from pathlib import Path
from typing import Self

from django.conf import settings
from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User
from matchmaking.models.pools import Pool


def imports_folder() -> Path:
    return Path(settings.DATA_DIR, "imports")


class ImportQuerySet(models.QuerySet["Import"]):
    def unfinished(self) -> Self:
        return self.filter(state__in=Import.UNFINISHED)


class Import(models.Model):
    """Dumps on their way to becoming a pool. The files are deleted when it ends."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    UNFINISHED = (State.WAITING, State.RUNNING)

    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    name = models.SlugField(help_text="Of the pool that it makes.")
    pool = models.OneToOneField(Pool, models.SET_NULL, null=True, related_name="origin")
    created_at = models.DateTimeField(default=timezone.now)
    folder = models.CharField(max_length=64, help_text="Holds the files, named 0, 1 and so on.")
    files = models.JSONField(help_text="What the user calls them.")

    state = models.CharField(max_length=16, choices=State, default=State.WAITING)
    percent = models.PositiveSmallIntegerField(default=0)
    totals = models.JSONField(default=list, help_text="Pairs of a noun and its count.")
    warnings = models.JSONField(default=list)
    error = models.TextField(blank=True)
    error_line = models.PositiveIntegerField(null=True, help_text="If a file was refused.")

    objects = ImportQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"import of {self.name}"

    @property
    def is_unfinished(self) -> bool:
        return self.state in self.UNFINISHED

    @property
    def paths(self) -> list[Path]:
        return [imports_folder() / self.folder / str(index) for index in range(len(self.files))]
