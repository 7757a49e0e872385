"""An invented month of samples, which leads up to the demo pool's true present."""

import math
import random
from datetime import datetime, timedelta
from zlib import crc32

from django.utils import timezone

from matchmaking.models import Job, Pool
from matchmaking.models.samples import Sample, Span
from matchmaking.services.census import Levels, levels_of
from matchmaking.services.simulated_pools import samples_invent

# The server was down between these many hours ago, so the week and the month show a gap.
OUTAGE_HOURS = (70, 80)
SILENT_FOR = timedelta(minutes=25)
CYCLE_EVERY = timedelta(seconds=20)
MEAN_JOB = timedelta(hours=6)  # for each core, as most jobs take four


def past_invent(pool: Pool) -> None:
    now, present = timezone.now(), levels_of(pool)
    completed = Job.objects.filter(pool=pool, status=Job.Status.COMPLETED)
    ends = list(completed.values_list("status_since", flat=True))
    samples, last_cycle = [], pool.cycles.latest("number").number
    for span in Span:
        # The present step too: a real reading could come after it has ended, and leave a gap.
        for steps_back in range(span.length // span.step + 1):
            start = span.step_start(now) - steps_back * span.step
            at = min(now, start + span.step - timedelta(seconds=1))
            if not OUTAGE_HOURS[0] < (now - at) / timedelta(hours=1) < OUTAGE_HOURS[1]:
                sample = _sample(span, at, _levels(present, now - at))
                sample.completed = sum(start < end <= start + span.step for end in ends)
                sample.total_completed = sum(end <= at for end in ends)
                sample.last_cycle = last_cycle
                samples.append(sample)
    samples_invent(pool=pool, samples=samples)


def _sample(span: Span, at: datetime, levels: Levels) -> Sample:
    elapsed = at - span.step_start(at) + timedelta(seconds=1)
    cycles, luck = elapsed // CYCLE_EVERY, random.random()
    seconds = 0.04 + levels["jobs_by_state"]["idle"] / 5000
    matches = levels["cores_by_state"]["busy"] * (elapsed / MEAN_JOB) * (0.7 + 0.6 * luck)
    return Sample(
        span=span,
        at=at,
        readings=1,
        levels=levels,
        cycles=cycles,
        matches=round(matches),
        preemptions=int(matches / 15 + luck**4),
        cycle_seconds=cycles * seconds,
        slowest_cycle=seconds * (1.3 + 2 * luck**6),
    )


def _levels(present: Levels, ago: timedelta) -> Levels:
    """Each user's demand swings round today's. The pool serves as much of it as it can."""
    cores, jobs = present["cores_by_state"], present["jobs_by_state"]
    demand = {user: demand_swing(user, ago) for user in present["jobs_by_user"]}
    queued = {user: count * demand[user] for user, count in present["jobs_by_user"].items()}
    wanted = {user: count * demand[user] for user, count in present["cores_by_user"].items()}
    absent = cores["absent"] if ago < SILENT_FOR else 0
    served = min(1, cores["busy"] / max(1, sum(wanted.values())))
    busy = served * sum(wanted.values())
    running = jobs["running"] * busy / max(1, cores["busy"])
    held = min(jobs["held"] * demand_swing("held", ago), sum(queued.values()) - running)
    free = cores["free"] + cores["busy"] - busy + cores["absent"] - absent
    return {
        "cores_by_state": cores | {"busy": busy, "free": free, "absent": absent},
        "jobs_by_state": {
            "running": running,
            "idle": max(0, sum(queued.values()) - running - held),
            "held": max(0, held),
        },
        "cores_by_user": {user: served * count for user, count in wanted.items()},
        "jobs_by_user": queued,
    }


def demand_swing(name: str, ago: timedelta) -> float:
    """1 now; before that, a daily rhythm, and campaigns whose length is the user's own."""
    hours, own = ago / timedelta(hours=1), crc32(name.encode())
    direction = 1 if own % 2 else -1
    waves = ((0.2, 24), (0.5 * direction, 60 + own % 200), (0.06 * direction, 2 + own % 5))
    return max(0.05, 1 - sum(size * math.sin(math.tau * hours / period) for size, period in waves))
