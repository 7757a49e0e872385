"""Deserved shares and the sentence on who is ahead, against real cycles."""

import random

import pytest

from matchmaking.engine.fair_share.demand import demand_of
from matchmaking.engine.fair_share.deserved import accounts_holding, deserved
from matchmaking.engine.fair_share.precedence import Rival, precedence
from matchmaking.engine.fair_share.usage import decayed_priority
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.snapshot import Snapshot, Standing
from matchmaking.engine.settings.negotiator import Policy
from tests.engine.pools import NOW, claimed, jobs, shares, slot

DAY = 86400
GROUPS = {"GROUP_NAMES": "a b", "GROUP_QUOTA_a": "4", "GROUP_QUOTA_b": "8"}


def random_pool(seed):
    luck, settings = random.Random(seed), {}
    if seed % 2:
        settings = {"GROUP_NAMES": "a a.x b", "GROUP_QUOTA_a": str(luck.randint(20, 250))}
        settings |= {"GROUP_QUOTA_DYNAMIC_a.x": "0.5", "GROUP_QUOTA_DYNAMIC_b": "0.6"}
        for group in ("a", "a.x", "b"):
            settings[f"GROUP_ACCEPT_SURPLUS_{group}"] = str(luck.random() < 0.5)
            settings[f"GROUP_AUTOREGROUP_{group}"] = str(luck.random() < 0.15)
    if seed % 3 == 0:
        settings["NEGOTIATOR_STRICT_PRIORITY"] = "JobPrio"
    standings, queue = {}, []
    for number in range(luck.randint(2, 6)):
        name = f"{luck.choice(['', 'a.', 'a.x.', 'b.'])}u{number}"
        floor, ceiling = luck.choice([0, 0, 0, 60]), luck.choice([None, None, None, 70])
        standings[f"{name}@x"] = Standing(luck.uniform(500, 5000), 1000, floor, ceiling)
        for level in (0, 1):
            queue += jobs(name, luck.choice([5, 20, 60, 200]), JobPrio=level)
    return Snapshot([slot()] * 400, queue, standings, "x"), Policy.from_settings(settings)


@pytest.mark.parametrize("seed", [*range(48), 73, 101, 109])
def test_deserved_is_what_a_cycle_gives_on_the_empty_pool(seed):
    snapshot, policy = random_pool(seed)
    real = shares(negotiate(snapshot, policy, NOW))
    due = deserved(demand_of(snapshot, (), policy, NOW), snapshot.standings, policy)
    for name, user in due.submitters.items():
        # A cycle gives whole slots, so each user's rounding can fall on another.
        assert user.usage == pytest.approx(real.get(name[:-2], 0), abs=len(due.submitters))


def test_what_is_held_is_demand_too_at_the_level_of_its_jobs():
    snapshot = Snapshot([claimed("ann")] * 8, jobs("bob", 6, JobPrio=0), {}, "x")
    for settings, expected in [({}, [4, 4]), ({"NEGOTIATOR_STRICT_PRIORITY": "JobPrio"}, [8, 0])]:
        policy = Policy.from_settings(settings)
        due = deserved(demand_of(snapshot, jobs("ann", 8, JobPrio=5), policy, NOW), {}, policy)
        assert [due.submitter(name).usage for name in ("ann@x", "bob@x")] == expected


def compared(users, settings=None):
    """`users` has each one's holding and standing. Also gives who gets the one free slot."""
    policy = Policy.from_settings(settings or {})
    standings = {f"{name}@x": it for name, (_, it) in users.items()}
    held = {f"{name}@x": count for name, (count, _) in users.items()}
    slots = [claimed(name) for name, (count, _) in users.items() for _ in range(count)]
    slots += [slot()] + [slot(start="false")] * 40
    queue = [job for name in users for job in jobs(name)]
    (match,) = negotiate(Snapshot(slots, queue, standings, "x"), policy, NOW).matches
    accounts = accounts_holding(held, standings, policy, len(slots))
    rivals = [
        Rival(accounts.submitter(name), it.factor, name[:-2]) for name, it in standings.items()
    ]
    return precedence(accounts, *rivals, DAY), match.submitter


GOOD, BAD = Standing(1000, 1000), Standing(4000, 1000)


@pytest.mark.parametrize(
    ("users", "settings", "words"),
    [
        ({"ann": (0, BAD), "bob": (0, GOOD)}, {}, "bob has a lower recent usage (1 against 4)."),
        (
            {"ann": (0, Standing(80, 10)), "bob": (0, GOOD)},
            {},
            "lower priority factor (10 against 1,000), which outweighs a higher recent usage",
        ),
        ({"ann": (1, Standing(4000, 1000, 3)), "bob": (0, GOOD)}, {}, "1 of a floor of 3"),
        ({"ann": (2, Standing(1, 1, 0, 2)), "bob": (0, BAD)}, {}, "ann has reached a ceiling of 2"),
        ({"a.ann": (4, GOOD), "b.bob": (7, BAD)}, GROUPS, "group a has used its quota of 4"),
        ({"a.ann": (3, GOOD), "b.bob": (2, BAD)}, GROUPS, "b holds 2 of 8 while a holds 3 of 4"),
        ({"ann": (0, GOOD), "b.bob": (2, BAD)}, GROUPS, "ann is in no group"),
    ],
)
def test_the_user_said_to_be_ahead_gets_the_next_slot(users, settings, words):
    found, winner = compared(users, settings)
    assert found.ahead == winner
    assert words in found.sentence


def test_they_are_level_at_the_time_foretold():
    found, _ = compared({"ann": (10, GOOD), "bob": (0, BAD)})
    seconds = found.level_in_seconds
    ann, bob = decayed_priority(1, 10, seconds, DAY), decayed_priority(4, 0, seconds, DAY)
    assert ann == pytest.approx(bob, rel=1e-3)
    assert found.outlook.endswith("draw level in about 9 hours.")
    found, _ = compared({"ann": (1, GOOD), "bob": (4, BAD)})
    assert found.outlook.endswith(
        "never draw level. If bob ran nothing, they would in about 2 days."
    )
