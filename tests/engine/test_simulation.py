"""Replays on a virtual clock."""

from collections import defaultdict
from dataclasses import replace
from random import Random

import pytest

from benchmarks.simulation import START, day, pool
from matchmaking.classad import ClassAd
from matchmaking.engine.recipes.editing import with_recipe
from matchmaking.engine.recipes.short_lane import ShortLane
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.engine.simulation.figures import compare, simulate
from matchmaking.engine.simulation.replay import replay
from matchmaking.engine.simulation.run_times import Basis, RunTimes
from matchmaking.engine.simulation.workload import Task, Workload, past_hours, present_queue
from tests.engine.pools import jobs

LANE = with_recipe(ShortLane(), Scopes(), None)
POLICIES = {
    "plain": {},
    "lane": LANE,
    "rank": {"RANK": "TARGET.ExpectedRuntime =?= 600", "MAXJOBRETIREMENTTIME": "900"},
    "priority": {"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > 1.1 * SubmitterUserPrio"},
    "clock": {"START": "time() % 600 < 200", "PREEMPT": "TotalJobRunTime > 1500"},
    "groups": {
        "GROUP_NAMES": "a b",
        "GROUP_QUOTA_a": "4",
        "GROUP_QUOTA_b": "8",
        "GROUP_ACCEPT_SURPLUS": "true",
        "LICENCE_LIMIT": "3",
    },
    "reserving": {"RESERVATION_DELAY": "120", "NEGOTIATOR_STRICT_PRIORITY": "JobPrio"},
}


def small(settings=None, static=1, partitionable=0, cores=1):
    return pool(Scopes(settings or {}), static, partitionable, cores)


def tasks(owner, seconds, count=1, at=0, **attributes):
    ads = jobs(owner, count, RequestDisk=1, **attributes)
    return [Task(ad, START + at, seconds, Basis.MEASURED) for ad in ads]


def stays(setup, *work, hours=1):
    outcome = replay(setup, Workload(START, hours, [task for each in work for task in each]))
    return [(it.job, it.start - START, it.end - START, it.ending) for it in outcome.stays]


@pytest.mark.parametrize("name", POLICIES)
def test_short_cuts_change_nothing_and_no_slot_is_overcommitted(name):
    setup = small(POLICIES[name], static=2, partitionable=2, cores=5)
    workload, random = day(jobs=120, hours=1, pace=0.08, seed=len(name)), Random(1)
    for shared in {id(task.ad.parent): task.ad.parent for task in workload.tasks}.values():
        shared["AccountingGroup"] = f"{random.choice('abc')}.{shared['Owner']}"
        shared["ConcurrencyLimits"] = random.choice(["", "", "licence"])
        shared["JobPrio"] = random.randrange(2)
    outcome = replay(setup, workload)
    assert outcome == replay(setup, workload, short_cuts=False)
    assert len(outcome.stays) > 40
    assert max(outcome.waiting) > 20

    sizes, changes = {slot["Name"]: slot for slot in setup.slots}, defaultdict(list)
    for stay in outcome.stays:
        memory = workload.tasks[stay.job].ad["RequestMemory"]
        for key, size in (("Cpus", stay.cores), ("Memory", memory)):
            changes[stay.slot, key] += [(stay.start, size), (stay.end, -size)]
        changes[stay.job, ""] += [(stay.start, 1), (stay.end, -1)]
        assert stay.start >= workload.tasks[stay.job].arrives
    for (holder, key), steps in changes.items():
        held = 0
        for _, size in sorted(steps):
            held += size
            assert held <= (sizes[holder][key] if key else 1)


def test_the_lane_cuts_short_jobs_waits_and_holds_one_that_overstays():
    work = tasks("ann", 7200, 40)
    for at in range(600, 3000, 600):
        work += tasks("bob", 200, 2, at, ExpectedRuntime=300, ClusterId=at)
    work += tasks("cy", 5000, at=60, ExpectedRuntime=300)
    present, proposed = (small(each, static=2, partitionable=1, cores=4) for each in ({}, LANE))
    result = simulate(present, proposed, Workload(START, 3, work), lambda _: None)
    short = result.by_length[0]
    assert (short.label, short.jobs) == ("up to 10 min", 8)
    assert (str(short.present.median), str(short.proposed.p90)) == ("1 h 30 min", "0 min")
    assert result.headline.startswith("The median wait falls from 1 h 30 min to 0 min for jobs of")
    assert (result.present.held, result.proposed.held) == (0, 1)
    assert result.proposed.lost_core_hours == 0.2
    assert result.proposed.utilisation < result.present.utilisation


def test_the_same_policy_gives_the_same_result_and_unstarted_jobs_count():
    workload = Workload(START, 1, tasks("ann", 1800, 5))
    result = compare(workload, replay(small(), workload), replay(small(), workload))
    assert result.headline == "The edit changes nothing for these jobs."
    assert result.present == result.proposed
    assert result.everyone.present.never_started == 3
    assert str(result.everyone.present.median) == "over 1 h"


def test_no_change_is_claimed_between_waits_that_have_not_ended():
    workload = Workload(START, 1, tasks("ann", 7200, 3))
    before = replay(small(), workload)
    after = replace(before, waits=[0, 1800, 1800])
    assert compare(workload, before, after).headline.startswith("Too many jobs still wait")


def test_a_preemptor_waits_out_the_retirement_and_the_victim_starts_afresh():
    rules = {"RANK": 'Owner == "bob"', "MAXJOBRETIREMENTTIME": "600", "WANT_VACATE": "false"}
    for kind in ({}, {"static": 0, "partitionable": 1}):
        assert stays(small(rules, **kind), tasks("ann", 1000), tasks("bob", 90, at=30)) == [
            (0, 0, 600, "preempted"),
            (1, 600, 690, "completed"),
            (0, 720, 1720, "completed"),
        ]


def test_a_suspended_job_makes_no_progress():
    night = f"time() >= {START + 60} && time() < {START + 300}"
    rules = {"WANT_SUSPEND": "true", "SUSPEND": night, "CONTINUE": f"!({night})"}
    assert stays(small(rules), tasks("ann", 100)) == [(0, 0, 340, "completed")]


def test_usage_passes_the_slot_to_the_other_user():
    order = [stay[0] for stay in stays(small(), tasks("ann", 600, 3), tasks("bob", 600, 3))]
    assert order == [0, 3, 1, 4, 2, 5]


def test_a_reservation_ends_a_wide_jobs_starvation():
    stream = [task for at in range(40) for task in tasks("ann", 600 + 70 * at, ClusterId=at)]

    def wide_starts(settings):
        setup = small(settings, static=0, partitionable=1, cores=4)
        found = stays(setup, stream, tasks("bob", 60, at=60, RequestCpus=4, ClusterId=99))
        return [start for job, start, *_ in found if job == 40]

    assert wide_starts({}) == []
    assert wide_starts({"RESERVATION_DELAY": "60"}) == [1500], "ann gets the first free core"


def finished(owner, cluster, queued, started, ended, status=4):
    times = {"QDate": queued, "JobCurrentStartDate": started, "EnteredCurrentStatus": ended}
    moments = {name: START + at for name, at in times.items() if at is not None}
    return ClassAd({"Owner": owner, "ClusterId": cluster, "JobStatus": status, **moments})


def test_each_run_time_comes_from_the_best_source():
    history = [finished("ann", 1, 0, 0, 100), *[finished("ann", 2, 0, 0, 900)] * 2]
    times = RunTimes(history, 3600, START)
    assert times.of(history[0]) == (100, Basis.MEASURED)
    assert times.of(jobs("ann", ExpectedRuntime=50)[0]) == (50, Basis.DECLARED)
    assert times.of(jobs("ann", ExpectedRuntime="soon")[0]) == (100, Basis.SIBLINGS)
    assert times.of(jobs("ann", ClusterId=3)[0]) == (900, Basis.USER)
    assert times.of(jobs("bob")[0]) == (3600, Basis.DEFAULT)
    assert times.of_running(jobs("bob")[0], 4000) == (8000, Basis.DEFAULT)


def test_a_past_day_has_the_jobs_that_were_queued_in_it():
    ads = [
        finished("before", 1, -900, -800, -1),
        finished("across", 2, -900, -800, 100),
        finished("within", 3, 50, 70, 5000),
        finished("removed", 4, 50, None, 80, status=3),
        finished("after", 5, 3600, 3700, 3800),
    ]
    found = past_hours(ads, RunTimes(ads, 60, START), START, 1, START + 9000).tasks
    assert [(it.ad["Owner"], it.arrives - START, it.seconds, it.done) for it in found] == [
        ("across", 0, 900, 800),
        ("within", 50, 4930, 0),
    ]


def test_a_dynamic_slot_returns_to_its_parent_when_its_unknown_job_ends():
    setup = small(static=0, partitionable=1, cores=4)
    whole = setup.slots[0]
    claim = {"RemoteUser": "cy@x", "JobStart": START - 400, "PartitionableSlot": False}
    child = ClassAd({"Name": "slot1_7@node0", "Cpus": 3, "Memory": 99, "Disk": 1, **claim}, whole)
    setup = replace(setup, slots=[child, ClassAd({"Cpus": 1}, whole)])
    queue = jobs("ann", RequestCpus=4, RequestDisk=1)
    workload = present_queue(setup.slots, queue, RunTimes([], 1000, START), START, 1)
    assert stays(setup, workload.tasks) == [(0, 0, 600, "completed"), (1, 600, 1600, "completed")]
