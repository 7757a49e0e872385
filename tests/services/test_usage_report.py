import csv
import io
from datetime import UTC, datetime, timedelta

import pytest

from matchmaking.formats.spreadsheet import csv_text
from matchmaking.models import Job, JobEvent, Run
from matchmaking.services.accounting.usage_report import usage_report
from matchmaking.services.accounting.usage_totals import charges_close, ongoing_sums, stints_of
from matchmaking.services.errors import InvalidError
from matchmaking.services.jobs.actions import job_hold
from tests.support.pool import Node, act, cycle, set_policy, submit

START = datetime(2025, 3, 1, 22, tzinfo=UTC)
HOUR = timedelta(hours=1)


@pytest.fixture
def node(pool):
    return Node(pool)


@pytest.fixture
def long_run(ann, node):
    """Two cores for fifty hours, half of them used."""
    submit(ann, "request_cpus = 2", "request_memory = 1000")
    cycle()
    node.report()
    node.end("1.0")
    end = START + 50 * HOUR
    Run.objects.update(matched_at=START, ended_at=end, cpu_seconds=50 * 3600, memory_mb=250)


def total(pool, since, until):
    return usage_report(pool=pool, since=START + since * HOUR, until=START + until * HOUR).total


def test_a_run_counts_once_and_in_proportion_even_after_its_job_is_gone(pool, long_run):
    def check():
        for since, until, hours in [(-99, 99, 50), (-1, 0.25, 0.25), (1.5, 30, 28.5), (3, 4, 1)]:
            row = total(pool, since, until)
            assert (row.core_hours_requested, row.core_hours_used) == (2 * hours, hours)
            assert (row.memory_requested_mb, row.memory_peak_mb) == (1000, 250)
            assert (row.jobs_started, row.jobs_finished) == (since <= 0, until > 50)
        assert total(pool, 60, 70).core_hours_requested == 0

    check()
    charges_close(pool=pool)
    check()
    charges_close(pool=pool)
    Job.objects.all().delete()
    check()


def test_a_later_run_adds_to_the_totals_and_a_live_one_counts_up_to_now(pool, ann, node, long_run):
    charges_close(pool=pool)
    submit(ann)
    cycle()
    node.report()
    second = Run.objects.filter(pk=Run.objects.live().get().pk)
    second.update(matched_at=START)
    charges_close(pool=pool)
    assert total(pool, 0, 2).core_hours_requested == 6
    node.end("2.0")
    second.update(ended_at=START + HOUR)
    charges_close(pool=pool)
    assert total(pool, 0, 2).core_hours_requested == 5


def test_live_runs_add_up_as_they_would_one_by_one(pool, ann, node):
    submit(ann, "request_memory = 300", count=3)
    cycle()
    now = START + 3 * HOUR
    for run, hours in zip(Run.objects.all(), (0, 2, 3), strict=True):
        run.matched_at, run.cpu_seconds, run.memory_mb = START + hours * HOUR, 900, 70 + hours
        run.save()
    charges = Run.objects.all()
    charges.update(requested_gpus=2, waited_seconds=40)
    charges.filter(pk=run.pk).update(is_first=False)
    for hours in [(-2, -1), (0, 1), (1, 2.5), (0, 9), (5, 9)]:
        since, until = (int((START + each * HOUR).timestamp()) for each in hours)
        plain = sum(stint.within(since, until) for _, _, stint in stints_of(charges, now))
        ((name, *sums),) = ongoing_sums(charges, "user", since, until, now)
        assert (name, sums) == ("ann", pytest.approx(plain.tolist(), abs=1e-3)), hours


def test_evictions_lose_work_but_holds_do_not_and_groups_add_up(pool, admin, ann, bob, node):
    set_policy(admin, GROUP_NAMES="lab", GROUP_QUOTA_lab="4", GROUP_USERS_lab="*")
    for user in (ann, bob):
        submit(user, "accounting_group = lab")
    Job.objects.update(status_since=pool.now - HOUR)
    cycle()
    node.report()
    act(job_hold, bob, "2.0")
    node.end("1.0", "stopped")
    node.end("2.0", "stopped")
    JobEvent.objects.update(at=START)
    Run.objects.update(matched_at=START, ended_at=START + HOUR)
    period = {"pool": pool, "since": START, "until": START + 2 * HOUR}
    rows = usage_report(**period).rows
    assert [(it.name, it.evictions, it.core_hours_lost) for it in rows] == [
        ("ann", 1, 1),
        ("bob", 0, 0),
    ]
    (lab,) = usage_report(**period, by="group").rows
    assert (lab.name, lab.core_hours_requested, lab.jobs_finished) == ("lab", 2, 0)
    assert lab.mean_wait_seconds == pytest.approx(3600, abs=60)


def test_a_period_must_make_sense(pool):
    with pytest.raises(InvalidError, match="start before it ends"):
        total(pool, 2, 1)
    with pytest.raises(InvalidError, match="year"):
        usage_report(pool=pool, until=datetime(1, 1, 1, tzinfo=UTC))


@pytest.mark.parametrize("lead", ["", " ", "\t", "\r", "\n", "\u00a0", "\ufeff", '"', "a;", "a,"])
def test_text_cannot_become_a_formula(lead):
    texts = [f"{lead}{sign}1+1" for sign in "=+-@|%\uff1d\uff0b\uff0d\uff20"]
    written = csv_text([texts])
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(written, newline=""), delimiter=separator):
            starts = {cell.lstrip(' \t\r\n\u00a0\ufeff"')[:1] for cell in row}
            assert starts <= {"'", "a", ""}


def test_numbers_stay_numbers_and_plain_text_stays_plain():
    assert csv_text([["mary-ann", -1.5, 3, None]]) == '"mary-ann",-1.5,3,""\r\n'
