"""What a preview says is what applying the edit and the next cycle then do."""

from datetime import timedelta
from functools import partial
from random import Random

import pytest
from django.db import transaction
from django.utils import timezone

from matchmaking.engine.negotiation.plan import HOPELESS
from matchmaking.models import Job, Pool, Preemption, Reservation, Run, User
from matchmaking.services.cycle.cycles import cycle_run
from matchmaking.services.policy.edits import policy_apply, policy_preview
from matchmaking.services.runs.reports import machine_report
from tests.support.pool import Node, set_policy, submit

SEEDS = [10, 15, 19, 21]  # between them, they give each effect that is checked
EDITS_TRIED = 5
SETTINGS = {
    "START": ["true", 'TARGET.Owner != "bob"', "$(START) && RequestCpus < 3", "TotalSlots > 1"],
    "RANK": ["0", 'TARGET.Owner == "cy"', "TARGET.RequestCpus", "TARGET.ClusterId"],
    "PREEMPT": ["false", "TARGET.ProcId == 1"],
    "MAXJOBRETIREMENTTIME": ["0", "7200"],
    "PREEMPTION_REQUIREMENTS": ["false", "true"],
    "NEGOTIATOR_CONSIDER_PREEMPTION": ["true", "false"],
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": ["true", "false"],
    "NEGOTIATOR_PRE_JOB_RANK": ["Cpus", "-Memory"],
    "NEGOTIATOR_STRICT_PRIORITY": ["", "TARGET.RequestCpus"],
    "GROUP_QUOTA_lab": ["1", "4", "50"],
    "GROUP_PRIO_FACTOR_lab": ["1", "100000"],
    "RESERVATION_DELAY": ["0", "60", "60"],
}
FOR_A_MACHINE = ("START", "RANK", "PREEMPT")
LAYOUTS = [{"NUM_SLOTS": "2"}, {"NUM_CPUS": "6"}, {"NUM_SLOTS": None, "NUM_CPUS": None}]


class Clock:
    """It only creeps between readings, or the pool would not be unchanged."""

    def __init__(self, monkeypatch):
        self.now = timezone.now().replace(microsecond=0)
        monkeypatch.setattr(timezone, "now", self.read)

    def read(self):
        self.now += timedelta(microseconds=1)
        return self.now


def one_cycle(pool):
    Pool.objects.filter(pk=pool.pk).update(lease_token="test")
    assert cycle_run(pool_id=pool.pk, token="test").dropped == 0


def an_edit(random, nodes):
    machine = random.choice([None, None, random.choice(nodes).machine.name])
    names = random.sample(FOR_A_MACHINE if machine else list(SETTINGS), 2 if machine else 5)
    changes = {name: random.choice(SETTINGS[name]) for name in names}
    if random.random() < 0.25:
        changes |= random.choice(LAYOUTS)
    return {"changes": changes, "machine": machine}


def generate(random, pool, admin, clock):
    users = [User.objects.create_user(name) for name in ("ann", "bob", "cy")]
    sizes = [{"cpus": 4}, {"cpus": 8}, {"slots": 4}]
    nodes = [Node(pool, f"n{n}", **random.choice(sizes)) for n in range(random.randint(2, 4))]
    set_policy(
        admin,
        GROUP_NAMES="lab",
        GROUP_QUOTA_lab="4",
        GROUP_USERS_lab="ann bob cy",
        RESERVATION_DELAY=random.choice(["0", "60"]),
    )

    def submit_some(sizes):
        for user in random.sample(users, 2):
            group = ["accounting_group = lab"] * (random.random() < 0.3)
            cpus = f"request_cpus = {random.choice(sizes)}"
            submit(user, cpus, "request_memory = 100", *group, count=random.randint(2, 7))

    def let_pass(minutes):
        clock.now += timedelta(minutes=minutes)
        for node in nodes:
            node.report()

    submit_some([1, 1, 2])
    one_cycle(pool)
    let_pass(30)
    submit_some([1, 4, 4])
    policy_apply(actor=admin, pool=pool, confirmed=True, **an_edit(random, nodes))
    let_pass(random.choice([0, 10]))
    one_cycle(pool)
    for node in nodes:
        if node.runs and random.random() < 0.5:
            node.end(random.choice(sorted(node.runs)))
    submit_some([1, 2, 4, 8])
    let_pass(random.choice([0, 10]))
    return nodes


def outcome(pool, nodes, act=lambda: None):
    """What comes of `act` and one real cycle. All of it is then undone."""
    with transaction.atomic():
        known = list(Run.objects.values_list("pk", flat=True))
        act()
        promised = list(Preemption.objects.values_list("pk", flat=True))
        reserved = list(Reservation.objects.values_list("pk", flat=True))
        one_cycle(pool)
        runs = Run.objects.exclude(pk__in=known)
        promises = Preemption.objects.all()
        matches = {run.job.label: (run.slot.parent or run.slot).name for run in runs}
        starts = matches | {each.job.label: each.slot.name for each in promises}
        matches |= {it.job.label: it.slot.name for it in promises if it.pk not in promised}
        found = {
            "matches": matches,
            "starts": starts,
            "victims": {each.slot.claim["JobId"] for each in promises},
            "hopeless": {job.label for job in Job.objects.all() if job.wait.cause in HOPELESS},
            "is_settled": not pool.machines.filter(layout_is_stale=True),
            "reservations": {
                (each.job.label, each.slot.name)
                for each in Reservation.objects.exclude(pk__in=reserved)
            },
        }
        for node in (node for node in nodes if node.runs):
            machine_report(machine=node.machine, report=node.facts())
        evicted = Run.objects.live().filter(pk__in=known, is_evicted=True)
        found["evicted"] = found["victims"] | {run.job.label for run in evicted}
        transaction.set_rollback(True)
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_a_preview_equals_the_next_real_cycle(seed, pool, admin, monkeypatch):
    random = Random(seed)
    nodes = generate(random, pool, admin, Clock(monkeypatch))
    old = outcome(pool, nodes)
    for _ in range(EDITS_TRIED):
        edit = {"actor": admin, "pool": pool, **an_edit(random, nodes)}
        preview = policy_preview(**edit)
        new = outcome(pool, nodes, partial(policy_apply, confirmed=True, **edit))

        assert {each.job: each.slot for each in preview.matches} == new["matches"], edit
        assert set(preview.starting) == new["starts"].keys() - old["starts"].keys(), edit
        assert set(preview.no_longer_starting) == old["starts"].keys() - new["starts"].keys(), edit
        assert set(preview.evicted) == new["evicted"] - old["evicted"], edit
        assert set(preview.spared) == old["evicted"] - new["evicted"], edit
        made = {(each.job, each.slot) for each in preview.reservations}
        assert made == new["reservations"] - old["reservations"], edit
        # A preview looks past slots that are about to go; a cycle does not.
        if old["is_settled"] and new["is_settled"]:
            assert set(preview.stranded) == new["hopeless"] - old["hopeless"], edit
            assert set(preview.rescued) == old["hopeless"] - new["hopeless"], edit
