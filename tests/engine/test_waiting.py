import pytest

from matchmaking.classad import parse
from matchmaking.engine.negotiation.plan import Cause
from tests.engine.pools import claimed, cycle, jobs, machine, slot, standing

QUOTA = {"GROUP_NAMES": "Lab, Lab.a", "GROUP_QUOTA_lab": "1", "GROUP_ACCEPT_SURPLUS_lab.a": "true"}
TOO_SMALL = {
    "Requirements": parse("WithinResourceLimits"),
    "WithinResourceLimits": parse("TARGET.RequestCpus <= Cpus"),
}
DOUBLING = {f"a{n}": parse(f"a{n + 1} + a{n + 1}") for n in range(40)} | {"a40": 1}


@pytest.mark.parametrize(
    ("slots", "queue", "settings", "cause", "words"),
    [
        ([], jobs("ann"), {}, Cause.NO_SLOTS, "No machine"),
        ([slot()], jobs("ann", RequestCpus=2), {}, Cause.NOTHING_FITS, "RequestCpus is 2"),
        (
            [slot(**TOO_SMALL)],
            jobs("ann", 1, "true", RequestCpus=2),
            {},
            Cause.NOTHING_FITS,
            "empty",
        ),
        ([machine(4)], jobs("ann", 1, "true", RequestCpus=5), {}, Cause.NOTHING_FITS, "empty"),
        ([slot("false"), slot(Cpus=0)], jobs("ann"), {}, Cause.REFUSED, "START"),
        ([machine(4, start="false")], jobs("ann"), {}, Cause.REFUSED, "START"),
        ([claimed("bob"), slot("false")], jobs("ann"), {}, Cause.BUSY, "busy"),
        ([machine(1, TotalSlotCpus=4)], jobs("ann", RequestCpus=2), {}, Cause.BUSY, "busy"),
        ([slot()], jobs("ann", 2), {}, Cause.OTHERS_AHEAD, "ahead"),
        ([machine(2)], jobs("ann", 3), {}, Cause.OTHERS_AHEAD, "ahead"),
        ([slot()] * 3, jobs("lab.a.ann", 2), QUOTA, Cause.QUOTA, "group Lab over"),
        ([slot()] * 3, jobs("capped", 3), {}, Cause.CEILING, "ceiling of 2"),
        ([slot(), slot(Cpus=4)], jobs("capped", 2), {}, Cause.CEILING, "ceiling of 2"),
        (
            [slot()] * 2,
            jobs("ann", 2, ConcurrencyLimits="DB"),
            {"db_limit": "1"},
            Cause.LIMIT,
            "db",
        ),
        ([slot()], jobs("ann", 1, 'Memory > "big"'), {}, Cause.BAD_EXPRESSION, "error"),
        (
            [machine(2)],
            jobs("ann", 1, "true", RequestMemory=-1),
            {},
            Cause.BAD_EXPRESSION,
            "request",
        ),
    ],
)
def test_a_waiting_job_is_told_the_true_cause(slots, queue, settings, cause, words):
    (waiting,) = cycle(slots, queue, settings, capped=standing(ceiling=2)).waiting
    assert (waiting.cause, waiting.jobs) == (cause, [len(queue) - 1])
    assert words in waiting.sentence


@pytest.mark.parametrize(
    "pool", [[slot("TARGET.Size =!= 0")] * 2, [machine(2, start="TARGET.Size =!= 0")]]
)
@pytest.mark.parametrize("name", ["Requirements", "Rank", "Size"])
def test_a_job_that_runs_out_of_budget_is_set_aside_and_the_next_one_runs(pool, name):
    costly = jobs("ann", JobPrio=1, **DOUBLING, **{name: parse("a0")})
    plan = cycle(pool, costly + jobs("ann"))
    assert [match.job for match in plan.matches] == [1]
    (waiting,) = plan.waiting
    assert waiting.cause == Cause.BAD_EXPRESSION
    assert "steps" in waiting.sentence


def test_a_submission_of_many_costly_shapes_is_given_up_after_a_few():
    costly = jobs("ann", 500, "a0 > ProcId", **DOUBLING)
    plan = cycle([slot()], costly + jobs("ann", ClusterId=2))
    assert [match.job for match in plan.matches] == [500]
    assert [(it.cause, len(it.jobs)) for it in plan.waiting] == [
        (Cause.BAD_EXPRESSION, 3),
        (Cause.BAD_EXPRESSION, 497),
    ]


@pytest.mark.parametrize(
    "name",
    ["Requirements", "RequestCpus", "Owner", "AccountingGroup", "ConcurrencyLimits", "JobPrio"],
)
def test_one_users_many_costly_submissions_are_given_up_after_a_few(name):
    huge = "x" * 9_000_000  # one reading of it takes the whole budget, and no time
    costly = [
        job
        for cluster in range(300)
        for job in jobs("ann", ClusterId=cluster, User="ann@x", Huge=huge)
    ]
    for number, job in enumerate(costly):
        job["RequestMemory"], job[name] = number, parse(f"[k = size(Huge) + {number}].k")
    plan = cycle([slot()] * 2, costly + jobs("bob", ClusterId=300))
    assert [match.job for match in plan.matches] == [300]
    assert {it.cause for it in plan.waiting} == {Cause.BAD_EXPRESSION}
    tried, untried = sorted(plan.waiting, key=lambda it: len(it.jobs))
    assert (len(tried.jobs), len(untried.jobs)) == (6, 294)
    assert "steps" in tried.sentence
    assert "its owner" in untried.sentence


@pytest.mark.parametrize(
    ("slots", "cause"),
    [
        ([slot(), slot("false")], Cause.CLOSED),
        ([machine(2), slot(Cpus=0)], Cause.CLOSED),
        ([slot(), claimed("bob")], Cause.BUSY),
        ([slot("false")], Cause.REFUSED),
    ],
)
def test_a_job_that_only_a_closed_slot_suits_is_told_so(slots, cause):
    assert [it.cause for it in cycle(slots, jobs("ann"), closed=[0]).waiting] == [cause]


def test_a_machine_whose_start_runs_out_of_budget_refuses_jobs_and_harms_no_other():
    plan = cycle([slot("a0", **DOUBLING) for _ in range(8)] + [slot()], jobs("ann", 2))
    assert [match.slot for match in plan.matches] == [8]
    assert [waiting.cause for waiting in plan.waiting] == [Cause.OTHERS_AHEAD]


def test_only_idle_jobs_are_matched_or_said_to_wait():
    queue = jobs("ann", 4)
    queue[0]["JobStatus"], queue[3]["JobStatus"] = 5, 2
    plan = cycle([slot()], queue)
    assert ([match.job for match in plan.matches], plan.waiting[0].jobs) == ([1], [2])
