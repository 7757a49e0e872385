"""The analysis of one waiting job, and that it agrees with the cycle."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from matchmaking.classad import ClassAd, parse
from matchmaking.engine.explain import analyse
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.plan import HOPELESS, Cause
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy
from tests.engine.pools import FITS, NOW, claimed, cycle, jobs, machine, slot, standing
from tests.engine.test_invariants import Replay
from tests.engine.test_waiting import DOUBLING

LINUX = [slot(OpSys="LINUX", Memory=size, HasDocker=True) for size in (2048, 15360, 15360)]


def analysis(slots, requirements=FITS, waiting=(), standings=None, **attributes):
    (job,) = jobs("ann", 1, requirements, **attributes)
    snapshot = Snapshot(slots, [], standings or {}, "x")
    return analyse(snapshot, Policy.from_settings({}), job, NOW, waiting=waiting)


def funnel(found):
    return {step.key: step.slots for step in found.funnel}


def clauses(found, key):
    return next(table.clauses for table in found.tables if table.key == key)


@pytest.mark.parametrize(
    ("slots", "requirements", "attributes", "sentence"),
    [
        (LINUX, FITS, {"RequestMemory": 20000}, "With 15 GB of memory, 2 slots fit (2 free now)."),
        (LINUX, 'OpSys == "LINXU"', {}, 'With OpSys == "LINUX" in place of OpSys == "LINXU", 3'),
        (LINUX, "TARGET.HasDokcer", {}, "With HasDokcer corrected to HasDocker, 3"),
        (LINUX, "99999 < Memory", {}, "With Memory >= 15360 in place of 99999 < Memory, 2"),
        (LINUX, f"{FITS} && Quantum", {}, "With Quantum dropped, 3"),
        (LINUX, f"{FITS} && Quantum", {"RequestCpus": 2}, "With 1 core, and Quantum dropped, 3"),
        (LINUX, FITS, {"RequestCpus": 2, "RequestMemory": 10**6}, "With 1 core and 15 GB of"),
        ([machine(8, start="RequestMemory <= 3000")], FITS, {"RequestMemory": 4096}, "With 3,000"),
        ([machine(2, TotalSlotCpus=8)], FITS, {"RequestCpus": 4}, "With 2 cores, 1 slot fits"),
        ([slot('TARGET.Project == "x"')], FITS, {}, 'With Project = "x", 1'),
        ([slot("Night || Short", Night=False)], FITS, {}, "With Short = true, 1"),
        ([slot("TARGET.Hours < Most", Most=5)], FITS, {"Hours": 9}, "With Hours = 4, 1"),
        ([slot('stringListMember(Lab, "a,b")')], FITS, {}, 'With Lab = "a", 1'),
    ],
)
def test_the_smallest_change_is_offered(slots, requirements, attributes, sentence):
    assert analysis(slots, requirements, **attributes).changes[0].sentence.startswith(sentence)


@pytest.mark.parametrize("start", ['Owner == "bob"', 'AccountingGroup == "a"', "false"])
def test_nobody_is_told_to_pass_for_another(start):
    assert analysis([slot(start)]).changes == []


def test_a_change_must_get_the_job_under_its_ceiling():
    def offered(ceiling, free):
        slots = [machine(free, TotalSlotCpus=8)]
        found = analysis(slots, standings={"ann@x": standing(ceiling=ceiling)}, RequestCpus=4)
        return [change.assignments for change in found.changes]

    assert offered(ceiling=0, free=2) == []
    assert offered(ceiling=2, free=3) == offered(ceiling=2, free=8) == [["RequestCpus = 2"]]


def test_a_clause_is_counted_four_ways_and_names_what_is_missing():
    slots = [slot(Speed=9), slot(Speed=1), slot(), slot(), slot(Speed="fast")]
    found = analysis(slots, "Fast && Cpus > 0", Fast=parse("Turbo =?= true || TARGET.Speed > 5"))
    (clause,) = clauses(found, "requirements")
    assert (clause.true, clause.false, clause.undefined, clause.error) == (1, 1, 2, 1)
    assert (clause.stops, clause.missing) == (4, ["The slot has no Speed."])


def test_starts_are_opened_and_alike_clauses_folded():
    own = [slot("Mine && Cpus > 0", Mine=parse(f'TARGET.Lab == "{lab}"')) for lab in "abc"]
    first, second = clauses(analysis([*own, slot("false"), slot()]), "start")
    assert (first.text, first.alike, first.undefined) == ('TARGET.Lab == "a"', 2, 3)
    assert (first.not_asked, first.missing) == (2, ["The job has no Lab."])
    assert (second.text, second.values) == ("START", ["slot: START = false"])


def test_more_starts_than_can_be_judged_still_add_up():
    found = analysis([slot(f"TARGET.Key == {number}") for number in range(200)])
    (table,) = found.tables
    assert (table.clauses[0].stops, table.unlisted) == (150, 50)


def test_a_partitionable_slot_is_judged_empty_and_as_it_is():
    found = analysis([machine(1, TotalSlotCpus=8), machine(2)], RequestCpus=4)
    assert funnel(found) == {"all": 2, "requirements": 1, "requests": 1, "start": 1, "free": 0}
    (clause,) = clauses(found, "requirements")
    assert (clause.true, clause.true_now) == (1, 0)


def test_those_who_hold_its_slots_or_are_served_first_are_named():
    slots = [claimed("bob"), claimed("bob"), claimed("eve", start="false")]
    standings = {"cy@x": standing(1), "di@x": standing(9999)}
    found = analysis(slots, waiting=["cy", "di"], standings=standings)
    assert [(it.name, it.slots, it.is_waiting) for it in found.rivals] == [
        ("cy@x", 0, True),
        ("bob@x", 2, False),
    ]


def test_a_job_that_runs_out_of_budget_is_told_so():
    found = analysis([slot()], "a0 > 0", **DOUBLING)
    assert "steps" in found.notes[0]


@pytest.mark.parametrize(
    ("slots", "queue", "ending"),
    [
        ([slot()], jobs("ann", 2), "in the queue of ann@x."),
        ([machine(1)], jobs("al") + jobs("ann"), "those of al@x."),
        (
            [slot(), slot(Memory=1)],
            jobs("ab", 1, "Memory > 1") + jobs("al", 1, "Memory == 1") + jobs("ann"),
            "those of ab@x.",
        ),
        ([slot()] * 3, jobs("a") + jobs("b") + jobs("c") + jobs("d"), "of a@x, b@x and others."),
        (LINUX, jobs("ann", 1, "Memory > 3000 && Memory < 3000"), "its other requirements."),
        (
            [machine(4)],
            jobs("ann", 1, "true", RequestCpus=5),
            "room for its RequestCpus of 5, even when empty.",
        ),
    ],
)
def test_a_sentence_names_who_or_what_is_in_the_way(slots, queue, ending):
    (waiting,) = cycle(slots, queue).waiting
    assert waiting.sentence.endswith(ending)


@pytest.mark.parametrize(("free", "cause"), [(2, Cause.RESERVED), (0, Cause.BUSY)])
def test_a_reserved_slot_is_never_said_to_refuse(free, cause):
    marks = {"ReservedFor": "7.0", "UnreservedRequirements": parse("START"), "Requirements": False}
    slots = [machine(free, TotalSlotCpus=4, **marks)]
    assert [it.cause for it in cycle(slots, jobs("ann")).waiting] == [cause]
    assert funnel(analysis(slots))["start"] == 1


def harder(job, random):
    extra = random.choice(["true", "true", "Memroy > 600", "Memory > 5000", "SlotID == 77"])
    requests = {"RequestMemory": random.choice([128, 1024, 9000])}
    return ClassAd({"Requirements": parse(f"{job['Requirements']} && {extra}"), **requests}, job)


@pytest.mark.parametrize("seed", range(40))
def test_the_funnel_agrees_with_the_cycle_and_each_change_works(seed):
    replay, random = Replay(seed), Random(seed)
    for ad in replay.slots:
        if "PartitionableSlot" in ad:
            ad["TotalSlotCpus"], ad["Cpus"] = ad["Cpus"], random.randint(0, ad["Cpus"])
    standings = {f"{name}@x": it for name, it in replay.standings.items()}
    pool = Snapshot(replay.slots, [], standings, "x", replay.closed)
    policy = Policy.from_settings(replay.settings)

    def cause_of(job):
        plan = negotiate(replace(pool, jobs=[job]), policy, NOW)
        return plan.waiting[0].cause if plan.waiting else None

    for job in [harder(each, random) for each in random.sample(replay.queue, 5)]:
        found, cause = analyse(pool, policy, job, NOW), cause_of(job)
        steps, left = {it.key: it for it in found.funnel}, found.funnel[-1].slots
        assert all(a.slots - b.lost == b.slots <= a.slots for a, b in pairwise(found.funnel))
        assert (cause == Cause.NOTHING_FITS) == (steps["requests"].slots == 0)
        assert (cause in HOPELESS) == (steps["start"].slots == 0)
        assert (cause == Cause.CLOSED) == ("open" in steps and steps["open"].slots == 0)
        assert left or cause
        if not policy.considers_preemption:
            assert bool(left) == (cause is None)
        for table in found.tables:
            assert sum(it.stops for it in table.clauses) == steps[table.key].lost
            for it in table.clauses:
                counts = it.true, it.false, it.undefined, it.error, it.not_asked
                assert sum(counts) == len(replay.slots)
        for change in found.changes:
            pairs = (each.split(" = ", 1) for each in change.assignments)
            after = cause_of(ClassAd({name: parse(text) for name, text in pairs}, job))
            assert after not in (*HOPELESS, Cause.CLOSED)
            assert not change.free or after in (None, Cause.QUOTA, Cause.CEILING, Cause.LIMIT)
            assert after is None or not found.is_suited
