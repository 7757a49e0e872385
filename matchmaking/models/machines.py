from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from matchmaking.formats.protocol import Hardware
from matchmaking.models.maintenance import MaintenanceWindow
from matchmaking.models.pools import Pool
from matchmaking.models.prepared import Given

REPORT_INTERVAL = timedelta(seconds=30)
SILENCE = 3 * REPORT_INTERVAL


def _unheard(now: datetime | Given) -> Q:
    """A lease that is shorter than SILENCE takes its place."""
    return Q(reported_at__lte=now - SILENCE) | Q(lease_until__lte=now)


class MachineQuerySet(models.QuerySet["Machine"]):
    def present(self, now: datetime | Given) -> Self:
        return self.filter(has_left=False, reported_at__isnull=False).exclude(_unheard(now))

    def open_for_jobs(self, now: datetime | Given) -> Self:
        settled = self.present(now).filter(layout_is_stale=False, drain="", maintenance=None)
        return settled.exclude(resting_until__gt=now)

    def silent(self, now: datetime) -> Self:
        """Those that stopped reporting without a word, and have no maintenance to excuse it."""
        unheard = self.filter(_unheard(now), has_left=False, maintenance=None)
        return unheard.exclude(excused_until__gt=now).exclude(is_retiring=True)

    def failing(self) -> Self:
        """Those where no job has gone well since they failed one, or that can make no slots."""
        return self.filter(has_left=False, maintenance=None).exclude(fault="")


class UnretiredManager(models.Manager["Machine"]):
    def get_queryset(self) -> MachineQuerySet:
        return MachineQuerySet(self.model, using=self._db).filter(retired_at=None)


MachineManager = UnretiredManager.from_queryset(MachineQuerySet)


class Machine(models.Model):
    """`objects` and `pool.machines` leave out the retired, whose rows stay for their runs."""

    class Drain(models.TextChoices):
        FINISH = "finish", "Let its jobs finish"
        EVICT = "evict", "Evict its jobs when their retirement time is over"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="machines")
    name = models.CharField(max_length=200)
    credential_digest = models.CharField(max_length=64, blank=True, db_index=True)
    enrolled_at = models.DateTimeField(null=True, blank=True, help_text="When it got that.")
    revoked_at = models.DateTimeField(null=True, blank=True)
    is_retiring = models.BooleanField(default=False, help_text="It retires when its runs end.")
    retired_at = models.DateTimeField(null=True, blank=True)
    hardware = models.JSONField(default=dict, help_text="As its agent last reported it.")
    ad = models.JSONField(default=dict, help_text="The attributes that all its slots share.")
    layout = models.JSONField(default=list, help_text="What its slots were made from.")
    layout_is_stale = models.BooleanField(
        default=False, help_text="It takes no job until its runs end and the new layout is made."
    )

    reported_at = models.DateTimeField(null=True, blank=True)
    has_left = models.BooleanField(default=False, help_text="Its agent has shut down.")
    has_orders = models.BooleanField(default=False, help_text="Its agent should report now.")
    lease_until = models.DateTimeField(null=True, blank=True, help_text="The latest it may hold.")
    confirmed_until = models.DateTimeField(null=True, blank=True, help_text="The least it holds.")
    confirmed_seconds = models.FloatField(default=0.0, help_text="The length of that lease.")

    drain = models.CharField(max_length=16, choices=Drain, blank=True)
    drain_reason = models.TextField(blank=True)
    fault = models.TextField(blank=True, help_text="Why it has no slots, or failed its last job.")
    resting_until = models.DateTimeField(null=True, blank=True)
    rests = models.PositiveIntegerField(default=0, help_text="Since a job last went well.")
    failures = models.PositiveIntegerField(default=0, help_text="In a row, of its jobs.")
    failed_at = models.DateTimeField(null=True, blank=True)
    is_out_of_disk = models.BooleanField(default=False)
    maintenance = models.ForeignKey(
        MaintenanceWindow, models.SET_NULL, null=True, blank=True, related_name="machines"
    )
    excused_until = models.DateTimeField(
        null=True, blank=True, help_text="After maintenance, it has until then to report again."
    )
    silence_is_noted = models.BooleanField(default=False, help_text="Among its events.")

    objects = MachineManager()
    with_retired = models.Manager["Machine"]()

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                fields=["pool", "name"], condition=Q(retired_at=None), name="machine_name"
            )
        ]
        indexes = [
            models.Index(fields=["id"], condition=Q(has_orders=True), name="machine_has_orders")
        ]

    def __str__(self) -> str:
        return self.name

    def is_resting(self, now: datetime) -> bool:
        return self.resting_until is not None and self.resting_until > now

    @property
    def reported_hardware(self) -> Hardware:
        return Hardware.model_validate(self.hardware)

    @property
    def is_absent(self) -> bool:
        """Whether its agent has shut down, fallen silent or never reported."""
        if not self.pool.runs_jobs:
            return False
        now = timezone.now()
        if self.has_left or not self.reported_at or now - self.reported_at > SILENCE:
            return True
        return self.lease_until is not None and self.lease_until <= now


class Slot(models.Model):
    """A partitionable slot holds only what is left of it, so sums over slots count all once.

    A new layout gets new rows, so a match made against the old one finds its slot gone.
    """

    class Kind(models.TextChoices):
        STATIC = "Static"
        PARTITIONABLE = "Partitionable"
        DYNAMIC = "Dynamic"

    class State(models.TextChoices):
        OWNER = "Owner"
        UNCLAIMED = "Unclaimed"
        MATCHED = "Matched"
        CLAIMED = "Claimed"
        PREEMPTING = "Preempting"
        BACKFILL = "Backfill"
        DRAINED = "Drained"

    class Activity(models.TextChoices):
        IDLE = "Idle"
        BUSY = "Busy"
        SUSPENDED = "Suspended"
        RETIRING = "Retiring"
        VACATING = "Vacating"
        KILLING = "Killing"
        BENCHMARKING = "Benchmarking"

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="slots", db_index=False)
    machine = models.ForeignKey(Machine, models.CASCADE, related_name="slots")
    parent = models.ForeignKey(
        "self", models.CASCADE, null=True, related_name="children", db_index=False
    )
    name = models.CharField(max_length=255)
    number = models.PositiveIntegerField(help_text="SlotID")
    type_number = models.PositiveIntegerField(default=0, help_text="The N of SLOT_TYPE_N.")
    kind = models.CharField(max_length=16, choices=Kind)

    # The database refuses negative amounts, and with them an overcommitted machine.
    cpus = models.PositiveIntegerField()
    memory_mb = models.PositiveBigIntegerField()
    disk_kb = models.PositiveBigIntegerField()
    cores = models.JSONField(default=list, help_text="The numbers of its `cpus` cores.")
    other_resources = models.JSONField(default=dict, help_text="GPUs and custom resources.")

    state = models.CharField(max_length=16, choices=State, default=State.UNCLAIMED)
    activity = models.CharField(max_length=16, choices=Activity, default=Activity.IDLE)
    state_since = models.DateTimeField(default=timezone.now)
    activity_since = models.DateTimeField(default=timezone.now)
    ad = models.JSONField(default=dict, help_text="Its other attributes, such as TotalSlotCpus.")
    claim = models.JSONField(default=dict, help_text="RemoteUser, JobId and the like, if claimed.")

    class Meta:
        ordering = ["machine_id", "number", "id"]
        constraints = [models.UniqueConstraint(fields=["pool", "name"], name="slot_name")]
        indexes = [models.Index(fields=["parent"], condition=~Q(parent=None), name="slot_parent")]

    def __str__(self) -> str:
        return self.name

    @property
    def resources(self) -> dict[str, int]:
        """The amounts, under their names in MachineResources."""
        basic = {"Cpus": self.cpus, "Memory": self.memory_mb, "Disk": self.disk_kb}
        return {**basic, **self.other_resources}

    @resources.setter
    def resources(self, amounts: Mapping[str, int]) -> None:
        others = dict(amounts)
        self.cpus, self.memory_mb, self.disk_kb = map(others.pop, ("Cpus", "Memory", "Disk"))
        self.other_resources = others

    def enter(self, state: State, activity: Activity, now: datetime) -> None:
        if state != self.state:
            self.state_since = now
        if (state, activity) != (self.state, self.activity):
            self.activity_since = now
        self.state, self.activity = state, activity


class JoinToken(models.Model):
    """Lets agents enrol their machines."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="join_tokens")
    digest = models.CharField(max_length=64, unique=True)
    label = models.CharField(max_length=100, blank=True)
    # Without its group, a token would let machines in under the wrong policy.
    group = models.ForeignKey(
        "MachineGroup", models.CASCADE, null=True, blank=True, related_name="join_tokens"
    )
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True, blank=True)
    max_uses = models.PositiveIntegerField(null=True, blank=True)
    uses = models.PositiveIntegerField(default=0)
    used_at = models.DateTimeField(null=True, blank=True)
    used_by = models.CharField(max_length=200, blank=True, help_text="The last machine's name.")

    def __str__(self) -> str:
        return f"join token {self.pk}"

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        if self.max_uses is not None and self.uses >= self.max_uses:
            return "used up"
        return "expired" if self.expires_at <= timezone.now() else "open"
