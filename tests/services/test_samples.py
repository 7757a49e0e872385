from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from matchmaking.models import Cycle, Machine
from matchmaking.models.samples import Span
from matchmaking.services.census import OTHERS, USERS_KEPT, largest
from matchmaking.services.cycle import cycle_log
from matchmaking.services.history import history_of
from matchmaking.services.samples import completed_in_a_day, sample_latest, sample_take
from tests.support.pool import cycle, submit


@pytest.fixture
def clock(monkeypatch):
    """Moves time on. It starts when a step of every span does."""
    now = [Span.MONTH.step_start(datetime.now(UTC)) + Span.MONTH.step]
    monkeypatch.setattr(timezone, "now", lambda: now[0])

    def wait(**time):
        now[0] += timedelta(**time)

    return wait


def test_a_step_holds_the_mean_of_its_readings_and_a_second_worker_adds_none(
    clock, node, ann, pool
):
    sample_take(pool=pool)
    clock(seconds=30)
    submit(ann, count=3)
    cycle()
    sample_take(pool=pool)
    sample_take(pool=pool)
    for span in Span:
        history = history_of(pool, span)
        assert history.jobs_by_user["ann"][-1] == 1.5
        assert history.cores_by_state["busy"][-1] == history.cores_by_user["ann"][-1] == 1
        assert history.jobs_by_state["idle"][-1] == 0.5
        assert history.events["matches"][-1] == 2


def test_time_that_the_server_missed_is_a_gap_but_a_step_just_begun_is_none(clock, node, pool):
    sample_take(pool=pool)
    clock(minutes=3)
    sample_take(pool=pool)
    clock(minutes=1)
    cores = history_of(pool, Span.HOUR).cores_by_state
    assert cores["free"][-4:] == [2, None, None, 0]
    assert cores["absent"][-4:] == [0, None, None, 2]


def test_old_samples_go_and_the_count_of_completed_jobs_stays(clock, node, ann, pool):
    submit(ann, count=2)
    cycle()
    node.report()
    node.end("1.0")
    sample_take(pool=pool)
    clock(seconds=5)
    node.end("1.1")
    assert completed_in_a_day(pool) == 2
    clock(seconds=30)
    sample_take(pool=pool)
    pool.jobs.all().delete()
    assert completed_in_a_day(pool) == 2
    clock(days=2)
    sample_take(pool=pool)
    assert completed_in_a_day(pool) == 0
    assert [pool.samples.filter(span=span).count() for span in Span] == [1, 1, 2, 2]
    assert sample_latest(pool).total_completed == 2


def test_small_users_are_summed_but_the_reader_is_named(clock, pool):
    amounts = largest({f"user{n:02}": n for n in range(1, 31)}, USERS_KEPT)
    assert (len(amounts), amounts[OTHERS]) == (USERS_KEPT + 1, 55)
    sample_take(pool=pool)
    pool.samples.update(levels=sample_latest(pool).levels | {"jobs_by_user": amounts})
    series = history_of(pool, Span.DAY, "user11").jobs_by_user
    assert list(series) == ["user11", *(f"user{n}" for n in range(24, 31)), OTHERS]
    assert sum(values[-1] for values in series.values()) == 465


def test_a_burst_of_cycles_leaves_the_slowest_old_ones_and_the_totals(
    clock, node, ann, pool, monkeypatch
):
    monkeypatch.setattr(cycle_log, "KEPT_IN_FULL", 2)
    monkeypatch.setattr(cycle_log, "THIN_EVERY", 4)
    submit(ann)
    for _ in range(3):
        cycle()
    Cycle.objects.filter(number=2).update(seconds=9)
    clock(hours=23)
    Machine.objects.update(reported_at=timezone.now())
    for _ in range(5):
        last = cycle()
    numbers = list(pool.cycles.values_list("number", flat=True))
    assert (numbers[:2], numbers[3:]) == ([8, 7], [2])
    assert last.total_matches == 1
