"""Replays the plans of random pools with the plain evaluator."""

import math
from collections import Counter
from random import Random

import pytest

from matchmaking.classad import ClassAd, as_number, evaluate, is_true, parse
from matchmaking.engine.negotiation.plan import Cause, Preemption
from matchmaking.engine.settings.negotiator import Policy
from tests.engine.pools import FITS, cycle, jobs, machine, slot, standing

USERS = ["ann", "bob", "a.cy", "a.x.di", "b.ed"]
STARTS = ["true", "true", "TARGET.RequestMemory < 600", 'TARGET.Owner != "bob"', "Cpus <= 4"]
RANKS = ["0", "0", "TARGET.JobPrio", "TARGET.RequestCpus"]
WISHES = [
    FITS,
    FITS,
    f"{FITS} && TARGET.Memory > 1500",
    f"{FITS} && ProcId % 2",
    "TARGET.Cpus == 2",
]


def random_slot(random, number):
    policy = {"start": random.choice(STARTS), "rank": random.choice(RANKS), "SlotID": number}
    memory = random.choice([512, 2048, 4096])
    if random.random() < 0.35:
        return machine(random.choice([2, 4, 9]), memory, **policy)
    ad = slot(Cpus=random.choice([1, 1, 2, 4]), Memory=memory, **policy)
    if random.random() < 0.35:
        ad["RemoteUser"] = ad["RemoteOwner"] = f"{random.choice(USERS)}@x"
        ad["ConcurrencyLimits"] = random.choice(["", "db"])
    return ad


def random_jobs(random, cluster):
    return jobs(
        random.choice(USERS),
        random.randint(1, 9),
        random.choice(WISHES),
        ClusterId=cluster // 2,  # so that two shapes take turns in one queue
        JobPrio=random.choice([0, 0, 1]),
        Rank=parse(random.choice(["0", "TARGET.Memory", "-TARGET.Cpus"])),
        RequestCpus=random.choice([1, 1, 2, 3]),
        RequestMemory=random.choice([128, 500, 1024]),
        ConcurrencyLimits=random.choice(["", "", "db"]),
    )


class Replay:
    def __init__(self, seed, bounded=True):
        random = Random(seed)
        self.slots = [random_slot(random, number) for number in range(random.randint(1, 30))]
        self.queue = [job for cluster in range(12) for job in random_jobs(random, cluster)]
        self.ceilings = {user: random.choice([None, None, 3, 8]) for user in USERS if bounded}
        self.quotas = {"a": random.randint(0, 9)} if bounded and seed % 2 else {}
        self.limit = random.randint(1, 9)
        self.settings = {
            "DB_LIMIT": str(self.limit),
            "NEGOTIATOR_CONSIDER_PREEMPTION": str(bounded and random.random() < 0.7),
            "PREEMPTION_REQUIREMENTS": "RemoteUserPrio > SubmitterUserPrio",
            "NEGOTIATOR_PRE_JOB_RANK": random.choice(["Cpus", "-Cpus", "0"]),
            "GROUP_NAMES": "a a.x b" if self.quotas else "",
            "GROUP_QUOTA_a": str(self.quotas.get("a", 0)),
            "GROUP_QUOTA_DYNAMIC_a.x": "0.5",
            "GROUP_QUOTA_b": "3",
            "GROUP_ACCEPT_SURPLUS": "true",
            "GROUP_ACCEPT_SURPLUS_a": "false",
        }
        self.standings = {
            user: standing(
                random.uniform(1, 9),
                floor=random.choice([0, 0, 2]),
                ceiling=self.ceilings.get(user),
            )
            for user in USERS
        }
        share = random.choice([0, 0.2, 0.9])
        self.closed = [row for row in range(len(self.slots)) if random.random() < share]
        self.left = {
            row: ClassAd(parent=ad) for row, ad in enumerate(self.slots) if row not in self.closed
        }
        self.usage = Counter()
        for ad in self.slots:
            self.usage[holder(ad)] += ad["Cpus"]
        self.in_limit = sum(ad.get("ConcurrencyLimits") == "db" for ad in self.slots)

    def plan(self):
        return cycle(self.slots, self.queue, self.settings, self.closed, **self.standings)

    def allowed(self, job, ad, preempts=None):
        user, cost = job["Owner"], weight(job, ad)
        same_group = preempts and holder(ad).rpartition(".")[0] == user.rpartition(".")[0]
        in_group = sum(held for name, held in self.usage.items() if name.startswith("a."))
        quota = self.quotas.get(user.split(".")[0], math.inf)
        return (
            suit(job, ad)
            and self.usage[user] + cost <= (self.ceilings.get(user) or math.inf)
            and (in_group + cost <= quota or preempts == Preemption.RANK or same_group)
            and (not job["ConcurrencyLimits"] or self.in_limit < self.limit)
        )

    def apply(self, match):
        job, ad = self.queue[match.job], self.left[match.slot]
        assert match.weight == weight(job, ad)
        self.usage[job["Owner"]] += match.weight
        self.usage[holder(ad)] -= match.weight
        self.in_limit += bool(job["ConcurrencyLimits"])
        if "PartitionableSlot" not in ad:
            del self.left[match.slot]
            return
        assert match.takes == {"Cpus": job["RequestCpus"], "Memory": job["RequestMemory"]}
        for name, amount in match.takes.items():
            ad[name] -= amount


def holder(ad):
    return ad.get("RemoteUser", "").removesuffix("@x")


def weight(job, ad):
    return job["RequestCpus"] if "PartitionableSlot" in ad else ad["Cpus"]


def suit(job, ad):
    fits = "PartitionableSlot" not in ad or is_true(evaluate(parse(FITS), job, ad))
    return fits and is_true(job.evaluate("Requirements", ad)) and is_true(ad.evaluate("Start", job))


@pytest.mark.parametrize("seed", range(80))
def test_a_plan_breaks_no_rule_and_leaves_no_usable_slot_idle(seed):
    replay = Replay(seed)
    plan = replay.plan()
    for match in plan.matches:
        ad = replay.left[match.slot]
        assert replay.allowed(replay.queue[match.job], ad, match.preempts)
        assert bool(match.preempts) == bool(holder(ad))
        replay.apply(match)

    waiting = [job for alike in plan.waiting for job in alike.jobs]
    assert sorted(waiting + [it.job for it in plan.matches]) == list(range(len(replay.queue)))
    free = [ad for ad in replay.left.values() if not holder(ad)]
    assert not any(replay.allowed(replay.queue[job], ad) for job in waiting for ad in free)
    assert replay.plan() == plan


@pytest.mark.parametrize("seed", range(40))
def test_a_job_is_told_of_closed_slots_just_when_no_others_suit_it(seed):
    replay = Replay(seed)
    for alike in replay.plan().waiting:
        for job in map(replay.queue.__getitem__, alike.jobs):
            suiting = {row for row, ad in enumerate(replay.slots) if suit(job, ad)}
            only_closed = bool(suiting) and suiting <= set(replay.closed)
            assert (alike.cause == Cause.CLOSED) == only_closed


@pytest.mark.parametrize("seed", range(30))
def test_no_job_passes_over_a_better_slot_that_weighs_no_more(seed):
    replay = Replay(seed, bounded=False)
    policy = Policy.from_settings(replay.settings)

    def ranks(job, ad):
        pre, post = (evaluate(it, ad, job) for it in (policy.pre_job_rank, policy.post_job_rank))
        return [as_number(it) for it in (pre, job.evaluate("Rank", ad), post)]

    for match in replay.plan().matches:
        job = replay.queue[match.job]
        free = [ad for ad in replay.left.values() if not holder(ad) and suit(job, ad)]
        best = max(ranks(job, ad) for ad in free if weight(job, ad) <= match.weight)
        assert ranks(job, replay.left[match.slot]) == best
        replay.apply(match)
