from datetime import datetime
from typing import NamedTuple, Self

from django.db import models
from django.db.models import Case, Exists, F, OuterRef, Q, When
from django.utils import timezone

from matchmaking.engine.negotiation.plan import HOPELESS
from matchmaking.formats import wait_sentences
from matchmaking.models.accounts import User
from matchmaking.models.job_columns import FIRST_WAIT, HOST, REASON_HEAD, IsUnusual
from matchmaking.models.pools import Pool
from matchmaking.models.prepared import Given


class Wait(NamedTuple):
    cause: str
    sentence: str

    def shown_in(self, pool: Pool) -> "Wait":
        """A stored reason holds only while cycles run."""
        if self.cause != Job.PREEMPTING and pool.matching_is_paused:
            return PAUSED
        if pool.waits_after_restore:
            return Wait(PAUSED.cause, wait_sentences.RESTORED)
        if self.sentence:
            return self
        return UNSEEN if pool.runs_jobs else UNRECKONED


AS_SHARED = Wait("", "")  # on the row of an idle job whose submission has its reason
PAUSED = Wait("paused", wait_sentences.PAUSED)
UNSEEN = Wait("unseen", wait_sentences.UNSEEN)
UNRECKONED = Wait("unseen", "We have reckoned no reason for it; its page has the analysis.")


# For the partial indexes, which a query uses only if its own conditions imply theirs.
HAS_ENDED = Q(status__in=(3, 4))  # Job.FINAL
IS_HOPELESS = Q(wait_cause__in=sorted(map(str, HOPELESS)))
RESTS = Q(status=1, not_before__isnull=False)
HAS_RUN = Q(slot_name__gt="")
HAS_REASON = Q(reason__gt="")
IS_UNUSUAL = Q(IsUnusual("ad"))
EXITED_BADLY = Q(exit_code__gt=0) | Q(exit_code__lt=0) | Q(exit_signal__isnull=False)

# `Job.wait`, in SQL.
SHARES_REASON = Q(status=1, wait_cause="", reason="")
WHOLE_REASON = Case(When(SHARES_REASON, then=F("submission__wait_reason")), default=F("reason"))


class Submission(models.Model):
    """One submit, or in HTCondor's words a cluster: what its jobs share is stored once."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="submissions")
    schedd = models.CharField(max_length=200, blank=True, help_text="Only in HTCondor's pools.")
    cluster_id = models.PositiveIntegerField()
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="submissions")
    owner = models.CharField(max_length=200)
    name = models.TextField(help_text="The batch name, else the program's.")
    created_at = models.DateTimeField(default=timezone.now)
    ad = models.JSONField()
    inputs = models.JSONField(default=list, help_text="The files of jobs with none of their own.")
    source = models.TextField(blank=True, help_text="The submit file.")
    has_periodic_rules = models.BooleanField(default=False)
    request_id = models.CharField(max_length=64, blank=True, help_text="Makes a retry harmless.")
    wait_cause = models.CharField(max_length=20, default=UNSEEN.cause)
    wait_reason = models.TextField(blank=True, help_text="Of idle jobs with none of their own.")

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(fields=["pool", "cluster_id", "schedd"], name="cluster_id"),
            models.UniqueConstraint(
                fields=["pool", "user", "request_id"],
                condition=~models.Q(request_id=""),
                name="submit_once",
            ),
        ]
        indexes = [
            models.Index(fields=["pool", "owner", "id"], name="submission_owner"),
            models.Index(fields=["pool"], condition=IS_HOPELESS, name="submission_hopeless"),
        ]

    def __str__(self) -> str:
        return str(self.cluster_id)

    @property
    def is_imported(self) -> bool:
        """Whether HTCondor queued it. Its jobs' stored ads are then whole, state and all."""
        return self.user_id is None or bool(self.schedd)

    @property
    def wait(self) -> Wait:
        return Wait(self.wait_cause, self.wait_reason)

    def is_managed_by(self, user: User) -> bool:
        """Whether the user may change its jobs, and read their files and environment."""
        return user.is_admin or self.user_id == user.pk


class JobQuerySet(models.QuerySet["Job"]):
    def queued(self) -> Self:
        return self.filter(status__in=Job.QUEUED)  # Unlike an exclusion, this uses the index.

    def finished(self) -> Self:
        return self.filter(status__in=Job.FINAL)

    def matchable(self, now: Given | None = None) -> Self:
        """Idle and rested, with no slot promised to it and no run that is being stopped."""
        from matchmaking.models.runs import Preemption, Run

        # As a join, PostgreSQL would open an empty table once for each job.
        promised = Preemption.objects.values("job")
        live_run = Run.objects.live().filter(job=OuterRef("pk"))
        rested = self.exclude(not_before__gt=now or timezone.now())
        return rested.filter(~Exists(live_run), status=Job.Status.IDLE).exclude(pk__in=promised)


class Job(models.Model):
    class Status(models.IntegerChoices):
        IDLE = 1
        RUNNING = 2
        REMOVED = 3
        COMPLETED = 4
        HELD = 5
        TRANSFERRING = 6
        SUSPENDED = 7

    FINAL = (Status.REMOVED, Status.COMPLETED)
    ON_A_SLOT = (Status.RUNNING, Status.TRANSFERRING, Status.SUSPENDED)
    QUEUED = (Status.IDLE, Status.HELD, *ON_A_SLOT)
    PREEMPTING = "preempting"  # a wait cause: it has its slot, and needs no further cycle
    RESTING = "resting"  # a wait cause: see `short_runs`

    # Jobs come and go with their submission, under the pool's lock. A constraint would add a
    # query for each job to a submit.
    pool = models.ForeignKey(
        Pool, models.CASCADE, related_name="jobs", db_index=False, db_constraint=False
    )
    submission = models.ForeignKey(
        Submission, models.CASCADE, related_name="jobs", db_index=False, db_constraint=False
    )
    proc_id = models.PositiveIntegerField()
    ad = models.JSONField(default=dict, help_text="Where it differs from its submission's.")
    inputs = models.JSONField(null=True, help_text="Its files, if not its submission's.")
    version = models.PositiveIntegerField(default=0, help_text="Rises with each change.")

    status = models.PositiveSmallIntegerField(choices=Status, default=Status.IDLE)
    queued_at = models.DateTimeField(default=timezone.now, help_text="As its submission was.")
    status_since = models.DateTimeField(default=timezone.now)
    priority = models.IntegerField(default=0)
    reason = models.TextField(blank=True, help_text="Why it is held, was removed, or see `wait`.")
    wait_cause = models.CharField(max_length=20, blank=True)
    hold_code = models.PositiveIntegerField(default=0)
    hold_subcode = models.IntegerField(default=0)
    holds = models.PositiveIntegerField(default=0)

    short_runs = models.PositiveIntegerField(default=0, help_text="In a row, and not the last.")
    not_before = models.DateTimeField(null=True, blank=True, help_text="It rests after those.")

    slot_name = models.CharField(max_length=255, blank=True, help_text="Where it last ran.")
    starts = models.PositiveIntegerField(default=0)
    first_started_at = models.DateTimeField(null=True, blank=True)
    started_at = models.DateTimeField(null=True, blank=True, help_text="Of its latest run.")
    wall_seconds = models.FloatField(default=0.0, help_text="Of its ended runs.")
    cpu_seconds = models.FloatField(default=0.0, help_text="Of its ended runs.")
    memory_mb = models.PositiveIntegerField(default=0, help_text="The most that it has used.")
    disk_kb = models.PositiveBigIntegerField(default=0, help_text="The most that it has used.")
    completions = models.PositiveIntegerField(
        default=0, help_text="Runs that exited by themselves."
    )
    exit_code = models.IntegerField(null=True, blank=True)
    exit_signal = models.IntegerField(null=True, blank=True)

    objects = JobQuerySet.as_manager()

    class Meta:
        ordering = ["submission_id", "proc_id"]
        constraints = [models.UniqueConstraint(fields=["submission", "proc_id"], name="proc_id")]
        indexes = [
            models.Index(
                fields=["pool", "status", "status_since", "submission"], name="job_pool_status"
            ),
            models.Index(fields=["pool", "status"], condition=IS_HOPELESS, name="job_hopeless"),
            models.Index(fields=["pool", "not_before"], condition=RESTS, name="job_resting"),
            models.Index(fields=["submission", "status", "pool"], name="job_submission_status"),
            models.Index(fields=["pool", "status"], condition=IS_UNUSUAL, name="job_unusual"),
            # These serve searches of history. No submit writes to them; a match, to the first.
            models.Index(F("pool"), HOST, condition=HAS_RUN, name="job_host"),
            models.Index(F("pool"), REASON_HEAD, condition=HAS_REASON, name="job_reason"),
            models.Index(
                fields=["pool", "exit_code", "exit_signal", "status", "submission"],
                condition=EXITED_BADLY,
                name="job_failed",
            ),
            *(
                models.Index("pool", "status", key, "id", condition=HAS_ENDED, name=name)
                for key, name in (
                    ("wall_seconds", "job_longest"),
                    ("memory_mb", "job_largest"),
                    ("priority", "job_most_urgent"),
                    (FIRST_WAIT, "job_longest_waiting"),
                )
            ),
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def label(self) -> str:
        return f"{self.submission.cluster_id}.{self.proc_id}"

    @property
    def wait(self) -> Wait:
        """As it was last stored: its own, or else its submission's."""
        own = Wait(self.wait_cause, self.reason)
        return self.submission.wait if self.status == self.Status.IDLE and own == AS_SHARED else own

    def wait_in(self, pool: Pool) -> Wait:
        """Why it is idle. The caller has its pool at hand, so that a list needs no more queries."""
        return self.wait.shown_in(pool)

    def run_seconds(self, now: datetime) -> float:
        """Over all its attempts, the present one included."""
        since = self.started_at if self.status in self.ON_A_SLOT else None
        return self.wall_seconds + (max(0.0, (now - since).total_seconds()) if since else 0.0)

    def waited_seconds(self, now: datetime) -> float | None:
        """So far if it is idle, else until its first start."""
        if self.status == self.Status.IDLE:
            return (now - self.status_since).total_seconds()
        start = self.first_started_at or self.started_at
        return (start - self.queued_at).total_seconds() if start else None

    @property
    def input_files(self) -> list[dict[str, str]]:
        return list(self.submission.inputs if self.inputs is None else self.inputs)


class JobEvent(models.Model):
    """A line of a job's timeline. Its submission stands for the first."""

    class Kind(models.TextChoices):
        MATCHED = "matched"
        STARTED = "started"
        SUSPENDED = "suspended"
        CONTINUED = "continued"
        EVICTED = "evicted"
        REQUEUED = "requeued"
        EXITED = "exited"
        COMPLETED = "completed"
        HELD = "held"
        RELEASED = "released"
        REMOVED = "removed"

    # Events are written and deleted under the pool's lock, so a constraint would only slow a match.
    job = models.ForeignKey(Job, models.CASCADE, related_name="events", db_constraint=False)
    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=16, choices=Kind)
    message = models.TextField(blank=True)
    details = models.JSONField(default=dict, help_text="As `job_records.EventDetails`.")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"
