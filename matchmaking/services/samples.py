"""Recording a pool's history. Each reading goes into the present step of every span."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, Max, Q, Sum
from django.utils import timezone

from matchmaking.models import Job, Pool
from matchmaking.models.samples import Sample, Span
from matchmaking.services.census import USERS_KEPT, Levels, largest, levels_of
from matchmaking.services.pools import any_pool_locked

# A reading this soon after another comes from a second worker, and would weigh the moment twice.
LEAST_GAP = timedelta(seconds=10)
SUMMED = ("completed", "cycles", "matches", "preemptions", "cycle_seconds")


def sample_take(*, pool: Pool) -> None:
    levels = levels_of(pool)
    # Under the lock no job or cycle can end unseen between two readings.
    with any_pool_locked(pool.pk):
        now, latest = timezone.now(), sample_latest(pool)
        if latest and now - latest.at < LEAST_GAP:
            return
        reading = _reading(pool, latest, levels, now)
        for span in Span:
            present = Sample.objects.filter(
                pool=pool, span=span, at__gte=span.step_start(now)
            ).last()
            sample = present or Sample(pool=pool, span=span)
            _absorb(sample, reading)
            sample.save()
            if present is None:
                Sample.objects.filter(
                    pool=pool, span=span, at__lt=now - span.length - span.step
                ).delete()


def sample_latest(pool: Pool) -> Sample | None:
    return Sample.objects.filter(pool=pool, span=Span.HOUR).last()


def completed_in_a_day(pool: Pool) -> int:
    """To within a step. Only the jobs that ended since the last reading are counted one by one."""
    start = pool.now - Span.DAY.length
    sampled = Sample.objects.filter(pool=pool, span=Span.DAY, at__gt=start).aggregate(
        jobs=Sum("completed", default=0), until=Max("at")
    )
    return int(sampled["jobs"]) + _completed_since(pool, sampled["until"] or start)


def _completed_since(pool: Pool, since: datetime) -> int:
    ended = Q(status=Job.Status.COMPLETED, status_since__gt=since)
    return Job.objects.filter(ended, pool=pool).count()


def _reading(pool: Pool, latest: Sample | None, levels: Levels, now: datetime) -> Sample:
    latest = latest or Sample(at=now - Span.DAY.length)
    completed = _completed_since(pool, latest.at)
    cycles: dict[str, Any] = pool.cycles.filter(number__gt=latest.last_cycle).aggregate(
        cycles=Count("pk"),
        matches=Sum("matches", default=0),
        preemptions=Sum("preemptions", default=0),
        cycle_seconds=Sum("seconds", default=0.0),
        slowest_cycle=Max("seconds", default=0.0),
        last_cycle=Max("number", default=latest.last_cycle),
    )
    total = latest.total_completed + completed
    return Sample(at=now, levels=levels, completed=completed, total_completed=total, **cycles)


def _absorb(sample: Sample, reading: Sample) -> None:
    sample.readings += 1
    sample.levels = {
        measure: _mean(sample.levels.get(measure, {}), amounts, sample.readings)
        for measure, amounts in reading.levels.items()
    }
    for name in SUMMED:
        setattr(sample, name, getattr(sample, name) + getattr(reading, name))
    sample.slowest_cycle = max(sample.slowest_cycle, reading.slowest_cycle)
    sample.at, sample.last_cycle = reading.at, reading.last_cycle
    sample.total_completed = reading.total_completed


def _mean(earlier: dict[str, float], new: dict[str, float], readings: int) -> dict[str, float]:
    means = {
        name: round((earlier.get(name, 0) * (readings - 1) + new.get(name, 0)) / readings, 4)
        for name in earlier.keys() | new.keys()
    }
    return largest(means, USERS_KEPT)
