from collections import Counter
from datetime import timedelta
from itertools import pairwise

import pytest
from django.db.models import Min
from django.urls import reverse
from django.utils import timezone

from matchmaking import tasks
from matchmaking.engine.fair_share.stints import MEASURES
from matchmaking.models import Job, Machine, Pool, User
from matchmaking.models.samples import Span
from matchmaking.models.usage import DAY
from matchmaking.services.attention import concerns_of
from matchmaking.services.census import cores_by_state
from matchmaking.services.errors import ConflictError
from matchmaking.services.history import history_of
from matchmaking.services.imports.requests import imports_have_work
from matchmaking.services.machines.enrolment import join_token_create
from matchmaking.services.samples import sample_take
from matchmaking.services.simulated_pools import (
    past_forget,
    past_move,
    simulated_pool_create,
    simulated_pools_hide,
)
from poolweb.demo.fleet import SILENT, named
from poolweb.demo.founding import demo_open
from poolweb.demo.habits import HABITS, USERNAMES, habit_follow, habits_due
from poolweb.demo.past import past_invent
from poolweb.demo.past_shares import shares_invent
from poolweb.demo.simulator import Simulator
from poolweb.demo.stand_in import report_for
from tests.support.pool import cycle, submit

HOUR = timedelta(hours=1)


@pytest.fixture
def small(pool):
    """A simulated pool with one of the demo's machines."""
    small = simulated_pool_create(name="demo", usernames=USERNAMES)
    report_for(Machine.objects.create(pool=small, name="farm-001"))
    return small


def advance(pool, time):
    cycle(pool)
    report_for(pool.machines.get())
    past_move(pool=pool, by=-time)
    report_for(pool.machines.get())


def test_a_persons_job_runs_no_program_and_ends_after_its_declared_time(small, ann):
    job = submit(ann, "+ExpectedRuntime = 5400", pool=small).jobs.get()
    advance(small, HOUR)
    job.refresh_from_db()
    assert job.status == Job.Status.RUNNING
    advance(small, HOUR)
    job.refresh_from_db()
    assert (job.status, job.wall_seconds) == (Job.Status.COMPLETED, 5400)
    assert "No program ran" in job.runs.last().stream_path("stdout").read_text()


def test_users_submit_again_only_when_their_queue_runs_low(small):
    habit, count = habits_due(small)[0]
    habit_follow(small, habit, count)
    assert habit not in dict(habits_due(small))
    small.jobs.filter(proc_id__gte=2).update(status=Job.Status.COMPLETED)
    assert dict(habits_due(small))[habit] == habit.queued - 2


def test_old_simulated_work_is_forgotten_with_its_output_but_a_persons_is_kept(small, ann):
    kept = submit(ann, pool=small)
    advance(small, HOUR)
    HABITS[0].submit(small, [60])
    advance(small, HOUR)
    output = small.runs.last().stream_path("stdout")
    assert output.exists()
    HABITS[0].submit(small, [60])
    users = User.objects.filter(username__in=USERNAMES)
    past_forget(pool=small, users=users, before=timezone.now())
    assert [each.cluster_id for each in small.submissions.all()] == [3, kept.cluster_id]
    assert not output.exists()
    assert not users.exclude(stored_bytes=0)


def test_no_agent_can_join_and_no_simulated_user_can_sign_in(small, admin):
    with pytest.raises(ConflictError, match="takes no agents"):
        join_token_create(actor=admin, pool=small)
    users = User.objects.filter(username__in=USERNAMES)
    assert {(each.is_active, each.has_usable_password()) for each in users} == {(False, False)}


def test_a_real_user_or_pool_is_never_taken_over(pool, ann):
    with pytest.raises(ConflictError, match="user name ann"):
        simulated_pool_create(name="demo", usernames=["ann"])
    with pytest.raises(ConflictError, match="has the name main"):
        simulated_pool_create(name="main", usernames=[])


@pytest.mark.parametrize("page", ["overview", "jobs", "submit", "machines", "priorities", "policy"])
def test_pages_say_which_pool_is_simulated(small, admin, client, page):
    client.force_login(admin)
    assert "This pool is simulated" in client.get(reverse(page, args=["demo"])).text
    assert "This pool is simulated" not in client.get(reverse(page, args=["main"])).text


def test_the_worker_leaves_a_simulated_pool_alone_and_a_hidden_one_is_not_purged(small):
    tasks.tick()
    assert Pool.objects.get(name="demo").ticked_at == small.ticked_at
    simulated_pools_hide()
    assert [each.name for each in Pool.objects.all()] == ["main"]
    assert not imports_have_work()


def test_a_week_later_the_demo_carries_on_where_it_stopped(small, ann):
    job = submit(ann, "+ExpectedRuntime = 7200", pool=small).jobs.get()
    advance(small, HOUR)
    week = timedelta(days=7)
    past_move(pool=small, by=-week)
    Pool.objects.filter(name="demo").update(ticked_at=timezone.now() - week)
    simulated_pools_hide()
    assert demo_open() == small
    job.refresh_from_db()
    assert job.status == Job.Status.RUNNING
    assert job.runs.last().run_seconds(timezone.now()) // 3600 == 1


def test_no_machine_goes_silent_because_the_simulator_is_behind(small):
    report_for(Machine.objects.create(pool=small, name=SILENT))
    small.machines.update(reported_at=timezone.now() - HOUR)
    Simulator()._negotiate()
    assert [each.name for each in small.machines.silent(timezone.now())] == [SILENT]


def test_shares_usage_and_windows_move_up_when_the_demo_resumes(small):
    now, away = timezone.now(), timedelta(days=2)
    then = Span.MONTH.step_start(now) - away
    for days in (2, 0):  # The first moves to where the second was.
        at = then - timedelta(days=days)
        small.share_samples.create(span=Span.MONTH, at=at)
    small.usage_totals.create(length=DAY, since=0, user="ann", **dict.fromkeys(MEASURES, 1))
    small.maintenance_windows.create(starts_at=now - away + HOUR, ends_at=now - away + 2 * HOUR)
    Pool.objects.filter(name="demo").update(ticked_at=now - away)
    demo_open()
    assert [each.at for each in small.share_samples.all()] == [then, then + away]
    assert small.usage_totals.get().since == 2 * DAY
    assert not small.maintenance_windows.get().has_started


def machines_running(pool, batch):
    runs = pool.runs.filter(ended_at=None, job__submission__name=batch)
    return Counter(name.rpartition("-")[0] for name in runs.values_list("machine__name", flat=True))


def test_a_new_demos_charts_have_no_gap_wherever_a_minute_ends(small, ann, clock):
    submit(ann, pool=small)
    cycle(small)
    clock.step = timedelta(seconds=20)
    shares_invent(small)
    past_invent(small)
    sample_take(pool=small)
    for samples in (small.samples, small.share_samples):
        steps = [Span.HOUR.step_start(each.at) for each in samples.filter(span=Span.HOUR)]
        assert len(steps) > 60
        assert {later - earlier for earlier, later in pairwise(steps)} == {Span.HOUR.step}


def test_the_demo_has_a_day_of_history_and_shows_each_situation(pool, admin, clock):
    demo, now = demo_open(), timezone.now()
    assert Machine.objects.filter(pool=demo).present(now).count() == 199
    done = demo.jobs.filter(status=Job.Status.COMPLETED)
    assert now - done.aggregate(first=Min("started_at"))["first"] > 23 * HOUR
    assert not demo.jobs.queued().filter(submission__created_at__lt=now - HOUR)
    assert set(machines_running(demo, "mac-ppc-10.4")) <= {"mac-ppc-10.4", "mac-rosetta-10.4"}
    assert not machines_running(demo, "mac-needs-10.5")
    assert machines_running(demo, "fill-width-first") == {
        "fill-fast": 8,
        "fill-medium": 4,
        "fill-slow": 4,
    }
    assert machines_running(demo, "lane-long") == {"lane": 9}
    assert machines_running(demo, "priority-low") == {"priority": 4}
    assert [len(each.members) for each in demo.machine_groups.order_by("name")] == [12, 20]
    assert not demo.maintenance_windows.get(group__name="rack-1").has_started
    kinds = {each.kind for each in concerns_of(demo, admin)}
    assert kinds == {"silent_machines", "failing_machines", "hopeless_jobs", "held_jobs"}
    hour, month = (
        history_of(demo, span).cores_by_state["busy"] for span in (Span.HOUR, Span.MONTH)
    )
    assert hour[-2] == pytest.approx(cores_by_state(demo)["busy"], rel=0.02)
    assert None not in hour
    assert 2 <= month.count(None) <= 3

    simulator = Simulator()
    simulator.step()  # the occasional batches arrive
    simulator.step()  # a cycle
    for machine in demo.machines.filter(name__in=named("priority")):
        report_for(machine)
    assert not habits_due(demo)
    assert machines_running(demo, "lane-short") == {"lane": 2}
    assert machines_running(demo, "priority-high") == {"priority": 4}

    past_move(pool=demo, by=-timedelta(minutes=10))
    for machine in demo.machines.filter(name__in=named("lane")):
        report_for(machine)
    assert demo.jobs.get(submission__name="lane-overstays").status == Job.Status.HELD
    assert not pool.jobs.exists()
