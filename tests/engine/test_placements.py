import json
import random

import pytest

from matchmaking.classad import parse
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.placements import placements
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.settings.negotiator import Policy
from tests.engine.pools import NOW, claimed, jobs, machine, slot, standing

FLAT = {"NEGOTIATOR_PRE_JOB_RANK": "0", "NEGOTIATOR_POST_JOB_RANK": "0"}


def placed(slots, queue, standings=None, **settings):
    for row, each in enumerate(slots):
        each["Name"] = f"s{row}"
    snapshot = Snapshot(slots, queue, standings or {}, "x")
    policy = Policy.from_settings(FLAT | settings)
    plan = negotiate(snapshot, policy, NOW)
    found = json.loads(json.dumps(list(placements(snapshot, policy, plan, 3)), allow_nan=False))
    return [each | {"row": match.slot} for each, match in zip(found, plan.matches, strict=True)]


@pytest.mark.parametrize(
    ("settings", "rank", "criterion"),
    [
        ({"NEGOTIATOR_PRE_JOB_RANK": "Speed"}, "-Speed", "pre_job_rank"),
        ({"NEGOTIATOR_POST_JOB_RANK": "-Speed"}, "Speed", "job_rank"),
        ({"NEGOTIATOR_POST_JOB_RANK": "Speed"}, "0", "post_job_rank"),
        ({"NEGOTIATOR_PRE_JOB_RANK": "NoSuch"}, "0", "tie"),
    ],
)
def test_the_first_rank_that_differs_decides(settings, rank, criterion):
    slots = [slot(Speed=9), slot(Speed=2), slot("false", Speed=5), slot(Speed=1)]
    [found] = placed(slots, jobs("ann", Rank=parse(rank)), **settings)
    rival = found["runner_up"]
    assert (found["row"], found["suited"], found["policy"]) == (0, 3, 3)
    assert (rival["slot"], rival["decided_by"]) == ("s1", criterion)
    if criterion != "tie":
        assert (found["ranks"][criterion], rival["ranks"][criterion]) == (9, 2)


def test_a_preemption_by_priority_names_its_victim():
    standings = {"ann@x": standing(5), "bob@x": standing(900)}
    slots = [claimed("bob", JobId="7.0")]
    [found] = placed(slots, jobs("ann"), standings, PREEMPTION_REQUIREMENTS="true")
    victim = {"job": "7.0", "user": "bob@x", "cause": "priority", "slot_rank": 0, "priority": 900}
    assert (found["priority"], found["preempts"]) == (5, victim)


@pytest.mark.parametrize("seed", range(10))
def test_the_runner_up_is_the_best_other_slot_at_that_moment(seed):
    pick = random.Random(seed).randrange
    share = seed % 3  # none, half or all are partitionable
    slots = [
        machine(1 + pick(4), Speed=pick(30)) if pick(2) < share else slot(Speed=pick(30))
        for _ in range(120)
    ]
    left = {row: each["Cpus"] for row, each in enumerate(slots)}
    for found in placed(slots, jobs("ann", sum(left.values()), Rank=parse("Speed + Cpus"))):
        free = sorted((-slots[row]["Speed"] - n, row) for row, n in left.items() if n)
        assert (-found["ranks"]["job_rank"], found["row"]) == free[0]
        rivals = [found["runner_up"]["slot"]] if "runner_up" in found else []
        assert rivals == [f"s{row}" for _, row in free[1:2]]
        assert found["suited"] >= len(free)
        left[found["row"]] -= 1
    assert not any(left.values())
