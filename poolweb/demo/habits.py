"""The demo's users, and what each of them keeps submitting."""

import random
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Count, Max
from django.utils import timezone

from matchmaking.formats.submit import Manifest
from matchmaking.models import Job, Pool, User
from matchmaking.services.submit.submissions import SubmitRequest, submission_create

USERNAMES = [
    f"demo-{name}" for name in ("ann", "bob", "chen", "dara", "emil", "fay", "gus", "hana")
]
ANN, BOB, CHEN, DARA, EMIL, FAY, GUS, HANA = USERNAMES


@dataclass(frozen=True)
class Habit:
    batch: str
    username: str
    machines: str  # the first word of their names
    queued: int  # another batch follows when no more than half as many are left
    minutes: tuple[int, int]  # the least and the most that a job takes
    lines: tuple[str, ...] = ()
    gap_minutes: int = 0  # at least, between batches

    def submit(self, pool: Pool, seconds: Iterable[int]) -> None:
        """One job for each run time."""
        lines = (
            "executable = /bin/sleep",
            "arguments = $(seconds)",
            f"batch_name = {self.batch}",
            f'requirements = regexp("^{self.machines}-", Machine)',
            "+SimulatedRuntime = $(seconds)",
            *self.lines,
            f"queue seconds in ({', '.join(map(str, seconds))})",
        )
        request = SubmitRequest("\n".join(lines), Manifest.of_uploads({}))
        user = User.objects.get(username=self.username)
        submission_create(actor=user, pool=pool, request=request)


def _four_cores(memory_gb: int) -> tuple[str, ...]:
    return "request_cpus = 4", f"request_memory = {memory_gb} GB"


def _built_for(platform: str) -> tuple[str, ...]:
    return (f'+JobPlatform = "{platform}"',)


DECLARED_SHORT = ("+ExpectedRuntime = 240",)
FARM = (
    Habit("genome-assembly", ANN, "farm", 80, (40, 180), _four_cores(14)),
    Habit("climate-ensemble", BOB, "farm", 80, (60, 240), _four_cores(8)),
    Habit("protein-docking", CHEN, "farm", 80, (20, 120), _four_cores(4)),
    Habit("galaxy-survey", DARA, "farm", 80, (30, 150), _four_cores(12)),
)
OUTGROWING = Habit(
    "image-stitching",
    GUS,
    "farm",
    6,
    (10, 30),
    ("request_memory = 1 GB", "+SimulatedMemory = 1500"),
)
HABITS = (
    *FARM,
    OUTGROWING,
    Habit("desktop-scavenger", EMIL, "desktop", 16, (20, 60)),
    Habit("mac-ppc-10.3", ANN, "mac", 8, (10, 30), _built_for("OSX PPC 10.3")),
    Habit("mac-ppc-10.4", ANN, "mac", 8, (10, 30), _built_for("OSX PPC 10.4")),
    Habit("mac-intel-10.4", BOB, "mac", 4, (10, 30), _built_for("OSX INTEL 10.4")),
    Habit("mac-needs-10.5", BOB, "mac", 1, (10, 30), _built_for("OSX INTEL 10.5")),
    Habit("sockets-one-core", CHEN, "sockets", 30, (1, 8)),
    Habit("sockets-one-socket", GUS, "sockets", 1, (4, 6), ("request_scope = socket",), 8),
    Habit("sockets-whole-machine", HANA, "sockets", 1, (4, 6), ("request_scope = machine",), 12),
    Habit("fill-width-first", DARA, "fill", 16, (10, 30)),
    Habit("lane-long", BOB, "lane", 30, (120, 480)),
    Habit("lane-overstays", FAY, "lane", 1, (60, 60), DECLARED_SHORT, 1),
    Habit("lane-short", FAY, "lane", 4, (2, 4), DECLARED_SHORT, 6),
    Habit("priority-low", EMIL, "priority", 12, (5, 10), ("priority = -10",)),
    Habit("priority-high", ANN, "priority", 8, (2, 3), ("priority = 10",), 15),
)


def habits_due(pool: Pool) -> list[tuple[Habit, int]]:
    """Those whose queue has run low and whose gap is over, and how many jobs each is short of."""
    theirs, now = pool.submissions.filter(owner__in=USERNAMES).order_by(), timezone.now()
    queued = Job.objects.filter(pool=pool, submission__in=theirs).queued().order_by()
    left = dict(queued.values_list("submission__name").annotate(Count("pk")))
    latest = dict(theirs.values_list("name").annotate(Max("created_at")))
    due = []
    for habit in HABITS:
        missing, last = habit.queued - left.get(habit.batch, 0), latest.get(habit.batch)
        is_rested = last is None or now - last >= timedelta(minutes=habit.gap_minutes)
        if is_rested and 2 * missing >= habit.queued:
            due.append((habit, missing))
    return due


def habit_follow(pool: Pool, habit: Habit, count: int) -> None:
    least, most = habit.minutes
    habit.submit(pool, (random.randint(60 * least, 60 * most) for _ in range(count)))
