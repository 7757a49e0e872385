"""The demo's users, and what each of them keeps submitting."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import Count

from matchmaking.formats.submit import Manifest
from matchmaking.models import Job, Pool, User
from matchmaking.services.submissions import SubmitRequest, submission_create

ANN, BOB, CHEN, DARA, EMIL, FAY = USERNAMES = (
    *("demo-ann", "demo-bob", "demo-chen", "demo-dara", "demo-emil", "demo-fay"),
)


@dataclass(frozen=True)
class Habit:
    batch: str
    username: str
    machines: str  # the first word of their names
    queued: int  # another batch follows when no more than half as many are left
    minutes: tuple[int, int]  # the least and the most that a job takes
    lines: tuple[str, ...] = ()

    def submit(self, pool: Pool, seconds: Iterable[int]) -> None:
        """One job for each run time."""
        lines = (
            "executable = /bin/sleep",
            "arguments = $(seconds)",
            f"batch_name = {self.batch}",
            f'requirements = regexp("^{self.machines}-", Machine)',
            "+ExpectedRuntime = $(seconds)",
            *self.lines,
            f"queue seconds in ({', '.join(map(str, seconds))})",
        )
        request = SubmitRequest("\n".join(lines), Manifest.of_uploads({}))
        user = User.objects.get(username=self.username)
        submission_create(actor=user, pool=pool, request=request)


FARM = (
    Habit("genome-assembly", ANN, "farm", 50, (40, 180), ("request_cpus = 8",)),
    Habit("climate-ensemble", BOB, "farm", 50, (60, 240), ("request_cpus = 8",)),
    Habit("protein-docking", CHEN, "farm", 60, (20, 120), ("request_cpus = 4",)),
    Habit("galaxy-survey", DARA, "farm", 30, (30, 150), ("request_cpus = 4",)),
)
HABITS = (
    *FARM,
    Habit("sockets-one-core", CHEN, "sockets", 24, (2, 8)),
    Habit("fill-width-first", DARA, "fill", 16, (10, 30)),
    Habit("lane-long", BOB, "lane", 30, (120, 480)),
    Habit("lane-short", FAY, "lane", 6, (2, 4)),
    Habit("priority-low", EMIL, "priority", 12, (5, 10), ("priority = -10",)),
    Habit("desktop-scavenger", EMIL, "desktop", 16, (20, 60)),
)


def habits_due(pool: Pool) -> list[tuple[Habit, int]]:
    """Those whose queue has run low, and how many jobs each is short of."""
    jobs = Job.objects.filter(pool=pool, submission__owner__in=USERNAMES).queued()
    left = dict(jobs.order_by().values_list("submission__name").annotate(Count("pk")))
    short = ((habit, habit.queued - left.get(habit.batch, 0)) for habit in HABITS)
    return [(habit, missing) for habit, missing in short if 2 * missing >= habit.queued]


def habit_follow(pool: Pool, habit: Habit, count: int) -> None:
    least, most = habit.minutes
    habit.submit(pool, (random.randint(60 * least, 60 * most) for _ in range(count)))
