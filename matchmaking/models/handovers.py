"""Submits that were passed to an HTCondor schedd, and the output that came back."""

from pathlib import Path

from django.db import models
from django.utils import timezone

from matchmaking.models.accounts import User
from matchmaking.models.jobs import Job, Submission
from matchmaking.models.pools import Pool
from matchmaking.models.runs import Stream


class Handover(models.Model):
    """It is stored before the schedd is asked, so that a try whose answer is lost can be found."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="handovers")
    user = models.ForeignKey(User, models.CASCADE, related_name="handovers")
    request_id = models.CharField(max_length=64)
    source = models.TextField(help_text="The submit file.")
    owner = models.CharField(max_length=200)
    schedd = models.CharField(max_length=200)
    mark = models.CharField(max_length=32, unique=True, help_text="Its jobs' ads carry it.")
    busy_until = models.DateTimeField(default=timezone.now, help_text="A try is under way.")
    submission = models.OneToOneField(
        Submission, models.CASCADE, null=True, related_name="handover"
    )
    is_settled = models.BooleanField(default=False, help_text="Nothing more will come of it.")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["pool", "user", "request_id"], name="hand_over_once")
        ]

    def __str__(self) -> str:
        return f"submit by {self.user} to {self.schedd}"

    @property
    def address(self) -> dict[str, str]:
        """How the bridge finds its jobs."""
        return {"schedd": self.schedd, "owner": self.owner, "mark": self.mark}


class Retrieval(models.Model):
    """A completed job's output, or why it is not here. Readers treat it as the job's one run."""

    job = models.OneToOneField(Job, models.CASCADE, related_name="retrieval")
    ended_at = models.DateTimeField(default=timezone.now)
    problem = models.TextField(blank=True)
    retry_at = models.DateTimeField(null=True, blank=True)
    is_let_go = models.BooleanField(default=False, help_text="The schedd need not keep the job.")
    has_expired = models.BooleanField(default=False, help_text="Its output has been deleted.")

    ran_in_place = False

    def __str__(self) -> str:
        return f"output of {self.job}"

    def stream_size(self, stream: Stream) -> int:
        return sum(each.upload.size for each in self.outputs.all() if each.stream == stream)

    def stream_path(self, stream: Stream) -> Path:
        """Only for a stream that has a size."""
        return self.outputs.get(stream=stream).upload.path
