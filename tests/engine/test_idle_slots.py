import random

import pytest

from matchmaking.classad import parse
from matchmaking.engine.idle_slots import explain_alone, explain_idle
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy
from tests.engine.pools import FITS, NOW, claimed, jobs, machine, slot, standing
from tests.engine.test_waiting import DOUBLING

QUOTA = {"GROUP_NAMES": "bio", "GROUP_QUOTA_bio": "1"}


def why(slots, queue, settings=None, row=0, **standings):
    """Also checks that the slot alone gives the same verdict, or none."""
    named = {f"{name}@x": it for name, it in standings.items()}
    policy = Policy.from_settings(settings or {})
    verdict = explain_idle(Snapshot(slots, queue, named, "x"), policy, row, NOW, "#{}".format)
    alone = explain_alone(Snapshot([slots[row]], queue, named, "x"), policy, 0, NOW)
    assert alone in (None, verdict)
    return verdict


def rest(**attributes):
    return machine(2, memory=1000, TotalSlotCpus=8, TotalSlotMemory=8000, **attributes)


CASES = [
    (why([slot()], []), "no-jobs", "No job is waiting to be matched."),
    (why([slot(State="Owner")], []), "owner", "It is in the Owner state, and no job is waiting."),
    (
        why([slot("KeyboardIdle > 900", State="Owner", KeyboardIdle=3)], jobs("ann", 2)),
        "owner",
        "the Owner state, and its START refuses every idle job: KeyboardIdle > 900 fails for 2",
    ),
    (why([slot(State="Owner")], jobs("ann")), "next-cycle", "would give it to job #0."),
    (
        why([slot("Cpus > 0 && TARGET.Project == 7")], jobs("ann", 3)),
        "refuses",
        "TARGET.Project == 7 is undefined for 3 jobs, for lack of Project.",
    ),
    (
        why([slot('Owner == "bob"')], jobs("ann", 2) + jobs("bob", 5, "false")),
        "refuses",
        'refuses every job that wants it: Owner == "bob" fails for 2 jobs.',
    ),
    (
        why([slot()], jobs("ann", 2, RequestMemory=2048)),
        "unwanted",
        "TARGET.Memory >= RequestMemory fails for 2 jobs.",
    ),
    (
        why([slot()], jobs("ann", 2, "MY.PlatformSuits", PlatformSuits=False)),
        "unwanted",
        "accept it: it cannot run the platform of 2 jobs.",
    ),
    (why([rest()], jobs("ann", RequestMemory=9000)), "unwanted", "TARGET.Memory >= RequestMemory"),
    (
        why([rest()], jobs("ann", 2, RequestMemory=3000) + jobs("bob", RequestCpus=4)),
        "too-little",
        "2 jobs need at least 3,000 MB of memory, and it has 1,000; 1 job needs at least 4 cores",
    ),
    (
        why([rest(ConsumptionCpus=3, ConsumptionMemory=1)], jobs("ann")),
        "too-little",
        "1 job needs at least 3 cores, and it has 2.",
    ),
    (why([rest(start="Cpus > 4")], jobs("ann")), "too-little", "Cpus > 4 fails for 1 job."),
    (
        why([slot(), claimed("bio.ann")], jobs("ann", AccountingGroup="bio.ann"), QUOTA),
        "quota",
        "Job #0 suits it, but is held back.",
    ),
    (why([slot()], jobs("ann"), ann=standing(ceiling=0)), "ceiling", "the ceiling of 0"),
    (why([slot()], jobs("ann", ConcurrencyLimits="db"), {"DB_LIMIT": "0"}), "limit", "limit db"),
    (why([slot(Memory=4096), slot()], jobs("ann")), "passed-over", "every job that suits it"),
    (why([rest()], jobs("ann", 5)), "next-cycle", "would give it to job #0 and 1 more."),
    (why([slot("SubmitterUserPrio < 9")], jobs("ann"), ann=standing(5)), "next-cycle", "job #0"),
]


@pytest.mark.parametrize(("verdict", "cause", "words"), CASES)
def test_each_kind_of_reason_is_told_apart(verdict, cause, words):
    assert verdict.cause == cause
    assert words in verdict.sentence


def test_the_funnel_and_the_clauses_count_jobs():
    queue = jobs("ann", 1, "TARGET.HasGpu", Project=7) + jobs("ann", 2, Project=8)
    queue += jobs("bob", 4) + jobs("cat", 8, Project=7, RequestCpus=3)
    verdict = why([rest(start="TARGET.Project == 7")], queue)
    assert [stage.jobs for stage in verdict.funnel] == [15, 14, 8, 0, 0]
    counts = [
        (it.text, it.true, it.false, it.undefined, it.missing)
        for it in (*verdict.slot_clauses, *verdict.job_clauses)
    ]
    assert counts == [
        ("TARGET.Project == 7", 9, 2, 4, ["Project"]),
        ("TARGET.Cpus >= RequestCpus", 6, 8, 0, []),
        ("TARGET.HasGpu", 0, 0, 1, ["HasGpu"]),
    ]


def test_what_is_blamed_would_fail_on_the_empty_slot_too():
    queue = jobs("ann", 2, f"{FITS} && HasA", RequestCpus=4)
    queue += jobs("bob", 1, f"{FITS} && HasB", RequestCpus=4)
    assert "accept it: HasA is undefined for 2 jobs" in why([rest()], queue).sentence
    limited = rest(
        Requirements=parse("START && WithinResourceLimits"),
        WithinResourceLimits=parse("TARGET.RequestCpus <= Cpus"),
        start='Owner != "ann" && Owner != "bob"',
    )
    assert why([limited], queue).sentence.endswith('job: Owner != "ann" fails for 2 jobs.')


def test_a_costly_job_is_left_out_and_not_held_against_the_slot():
    costly, slots = jobs("ann", Size=parse("a0"), **DOUBLING), [slot("TARGET.Size =!= 0")]
    verdict = why(slots, costly + jobs("bob"))
    assert (verdict.cause, verdict.job) == ("next-cycle", 1)
    assert verdict.sentence.endswith("leaves out 1 job whose expressions cannot be evaluated.")
    assert why(slots, costly).cause == "bad-expression"
    assert why([slot("a0 > 0", **DOUBLING)], jobs("bob")).cause == "bad-expression"


@pytest.mark.parametrize(
    "reading",
    [
        "SubmitterUserResourcesInUse",
        "SubmitterGroupResourcesInUse",
        "SubmitterGroupQuota - 1",
        'eval(strcat("SubmitterUser", "ResourcesInUse"))',
    ],
)
def test_a_slot_is_not_judged_alone_if_usage_is_read(reading):
    shares = {"GROUP_NAMES": "bio", "GROUP_QUOTA_DYNAMIC_bio": "1"}
    others, test = [claimed("bio.ann")], f"({reading}) > 0"
    for own, wish in ((slot(test), FITS), (slot(), test), (slot("TARGET.Wish"), FITS)):
        queue = jobs("ann", 1, wish, AccountingGroup="bio.ann", Wish=parse(test))
        assert why([own, *others], queue, shares).cause == "next-cycle"


def test_a_slot_that_no_job_suits_is_judged_alone():
    alone = Snapshot([slot("TARGET.Project == 7")], jobs("ann"), {}, "x")
    assert explain_alone(alone, Policy.from_settings({}), 0, NOW).cause == "refuses"


def test_a_start_that_names_itself_is_an_answer_too():
    assert why([slot("START")], jobs("ann")).cause == "refuses"


@pytest.mark.parametrize("seed", range(20))
def test_the_verdict_agrees_with_the_cycle(seed):
    pick = random.Random(seed).choice
    starts = ["true", 'Owner == "ann"', "RequestMemory < 500", "Cpus < 3"]
    slots = [pick([slot, rest])(start=pick(starts)) for _ in range(5)]
    queue = [
        job
        for owner in ("ann", "bob", "cat")
        for job in jobs(owner, pick([1, 3]), RequestCpus=pick([1, 3]), RequestMemory=pick([9, 600]))
    ]
    plan = negotiate(Snapshot(slots, queue, {}, "x"), Policy.from_settings({}), NOW)
    for row in range(len(slots)):
        verdict = why(slots, queue, row=row)
        counts = [stage.jobs for stage in verdict.funnel]
        assert counts == sorted(counts, reverse=True)
        assert counts[-1] == sum(match.slot == row for match in plan.matches)
        assert (verdict.cause == "next-cycle") == bool(counts[-1])
