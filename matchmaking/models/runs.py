import secrets
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from django.conf import settings
from django.db import models
from django.db.models import Q

from matchmaking.models.jobs import Job
from matchmaking.models.machines import Machine, Slot
from matchmaking.models.pools import Pool
from matchmaking.models.submitters import Submitter

Stream = Literal["stdout", "stderr"]
STREAMS: tuple[Stream, ...] = ("stdout", "stderr")
HAS_OUTPUT = Q(ended_at__isnull=False, has_expired=False)  # that can expire


def new_run_token() -> str:
    return secrets.token_hex(16)


class RunQuerySet(models.QuerySet["Run"]):
    def live(self) -> Self:
        return self.filter(ended_at=None)


class Run(models.Model):
    """One attempt at a job. It holds its slot from the match until its end is confirmed."""

    class Phase(models.TextChoices):
        MATCHED = "matched"  # its machine has not been told
        SENT = "sent"
        STARTING = "starting"
        RUNNING = "running"
        SUSPENDED = "suspended"
        ENDED = "ended"

    class Want(models.TextChoices):
        RUN = "run"
        SUSPEND = "suspend"
        VACATE = "vacate"
        KILL = "kill"

    class Showing(models.TextChoices):
        """What it says of its machine."""

        GOOD = "good"
        FAILED = "failed"  # and nobody knows whose fault that was
        MACHINE_BLAMED = "machine-blamed"
        JOB_BLAMED = "job-blamed"
        FILLED_DISK = "filled-disk"

    # Each constraint adds a query to each match. Only slots are deleted while jobs run, so the
    # database guards that key; Django guards the others, under the pool's lock.
    pool = models.ForeignKey(
        Pool, models.CASCADE, related_name="runs", db_index=False, db_constraint=False
    )
    job = models.ForeignKey(Job, models.CASCADE, related_name="runs", db_constraint=False)
    machine = models.ForeignKey(
        Machine, models.RESTRICT, related_name="runs", db_index=False, db_constraint=False
    )
    submitter = models.ForeignKey(
        Submitter, models.RESTRICT, related_name="runs", db_index=False, db_constraint=False
    )
    slot = models.OneToOneField(Slot, models.RESTRICT, null=True, related_name="run")
    slot_name = models.CharField(max_length=255)
    weight = models.FloatField()
    token = models.CharField(max_length=32, default=new_run_token)
    # As text, which PostgreSQL stores in less time and room. No query looks into it.
    placement = models.TextField(blank=True, help_text="Why it got this slot, in JSON.")

    phase = models.CharField(max_length=16, choices=Phase, default=Phase.MATCHED)
    want = models.CharField(max_length=16, choices=Want, default=Want.RUN)
    stop_reason = models.TextField(blank=True)
    is_evicted = models.BooleanField(default=False, help_text="Its slot's PREEMPT has been true.")
    kill_at = models.DateTimeField(null=True, blank=True, help_text="When vacating turns to kill.")

    matched_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)
    suspended_at = models.DateTimeField(null=True, blank=True)
    suspended_seconds = models.FloatField(default=0.0, help_text="Before `suspended_at`.")
    outcome = models.CharField(max_length=16, blank=True, help_text="The kind of its result.")
    showing = models.CharField(max_length=16, choices=Showing, blank=True)
    wall_seconds = models.FloatField(default=0.0)
    cpu_seconds = models.FloatField(default=0.0)
    memory_mb = models.PositiveIntegerField(default=0)
    disk_kb = models.PositiveBigIntegerField(default=0)

    # For the usage report. An edit may change what a job requests, so the match notes it.
    is_uncharged = models.BooleanField(default=False, help_text="The usage totals lack it.")
    user = models.CharField(max_length=200, blank=True)
    group = models.CharField(max_length=400, blank=True)
    requested_cores = models.FloatField(default=0.0)
    requested_memory_mb = models.FloatField(default=0.0)
    requested_gpus = models.FloatField(default=0.0)
    waited_seconds = models.FloatField(default=0.0)
    is_first = models.BooleanField(default=False, help_text="Of its job's runs.")

    gpu_ids = models.JSONField(default=list)
    ran_in_place = models.BooleanField(default=False)
    followed_until = models.DateTimeField(null=True, blank=True)
    has_expired = models.BooleanField(default=False, help_text="Its output has been deleted.")

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["job"], condition=Q(ended_at=None), name="one_live_run_to_a_job"
            ),
            models.CheckConstraint(
                condition=Q(ended_at=None, slot__isnull=False)
                | Q(ended_at__isnull=False, slot=None),
                name="only_live_runs_hold_slots",
            ),
        ]
        indexes = [
            models.Index(fields=["pool", "ended_at"], name="run_pool_ended"),
            models.Index(fields=["machine", "ended_at"], name="run_machine_ended"),
            models.Index(fields=["job"], condition=HAS_OUTPUT, name="run_unexpired"),
            models.Index(fields=["pool"], condition=Q(is_uncharged=True), name="run_uncharged"),
        ]

    def __str__(self) -> str:
        return f"run of {self.job} on {self.slot_name}"

    @property
    def is_stopping(self) -> bool:
        return self.want in (self.Want.VACATE, self.Want.KILL)

    def run_seconds(self, now: datetime) -> float:
        """How long it has had its slot and not been suspended."""
        return (
            (self.suspended_at or now) - self.matched_at
        ).total_seconds() - self.suspended_seconds

    def wall_seconds_at(self, now: datetime) -> float:
        """How long its program ran, or has run so far."""
        if self.ended_at or not self.started_at:
            return self.wall_seconds
        return max(0.0, (now - self.started_at).total_seconds())

    def stream_size(self, stream: Stream) -> int:
        try:
            return self.stream_path(stream).stat().st_size
        except FileNotFoundError:
            return 0

    def stream_path(self, stream: Stream) -> Path:
        """Where its standard output or error is kept. No file means that it wrote nothing."""
        return Path(settings.DATA_DIR, "output", self.token[:2], f"{self.token}.{stream}")


class Preemption(models.Model):
    """A claimed slot is promised to a job, which starts there once the present run is gone."""

    slot = models.OneToOneField(Slot, models.CASCADE, related_name="preemption")
    job = models.OneToOneField(Job, models.CASCADE, related_name="preemption")
    cause = models.CharField(max_length=16, help_text='"rank" or "priority"')
    placement = models.JSONField(null=True, blank=True, help_text="For the run that follows.")
    created_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.job} is to take {self.slot}"
