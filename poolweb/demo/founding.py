"""Making the demo pool, with its policy and its history."""

import random
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from matchmaking.models import Pool, User
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.machines.enrolment import machine_enrol
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.machines.maintenance import WindowTerms, window_schedule
from matchmaking.services.simulated_pools import (
    past_move,
    silence_invent,
    simulated_pool_create,
    simulated_pool_resume,
)
from matchmaking.services.upkeep import pool_tick
from poolweb.demo.fleet import FAILING, FLEET, LINUX, SILENT, named
from poolweb.demo.habits import FARM, OUTGROWING, USERNAMES, habit_follow, habits_due
from poolweb.demo.past import SILENT_FOR, past_invent
from poolweb.demo.past_shares import shares_invent
from poolweb.demo.policy import policy_write
from poolweb.demo.stand_in import report_for

POOL_NAME = "demo"
HISTORY = timedelta(days=1)
HISTORY_ROUNDS = 8
HISTORY_MACHINES = 2
GROUPS = {
    "rack-1": GroupDefinition(machines=named("farm")[:20]),
    "macs": GroupDefinition(constraint='OpSys == "OSX"'),
}
MAINTENANCE_AHEAD, MAINTENANCE_LENGTH = timedelta(hours=3), timedelta(hours=1)


@transaction.atomic
def demo_open() -> Pool:
    """Make the pool or carry it on. It is one transaction, so no half-made pool is ever left."""
    if pool := simulated_pool_resume(name=POOL_NAME):
        _all_report(pool)
        return pool
    pool = simulated_pool_create(name=POOL_NAME, usernames=USERNAMES)
    for name in FLEET:
        machine_enrol(pool=pool, name=name)
    admin = User.objects.filter(is_superuser=True, is_active=True).earliest("pk")
    policy_write(pool, admin)
    _history_write(pool)
    _troubles_write(pool)
    _maintenance_write(pool, admin)
    _all_report(pool)
    # The occasional ones are left to the simulator, so that they find their machines taken.
    for habit, count in habits_due(pool):
        if not habit.gap_minutes:
            habit_follow(pool, habit, count)
    cycle_run_wanted(pool_id=pool.pk)
    report_for(pool.machines.get(name=FAILING))
    shares_invent(pool)
    past_invent(pool)
    pool_tick(pool_id=pool.pk)
    pool.refresh_from_db()
    return pool


def _all_report(pool: Pool) -> None:
    for machine in pool.machines.exclude(name=SILENT):
        report_for(machine)


def _maintenance_write(pool: Pool, admin: User) -> None:
    """A group of each kind, and a coming window for one."""
    for name, definition in GROUPS.items():
        group_change(actor=admin, pool=pool, name=name, definition=definition)
    start = timezone.now().replace(minute=0, second=0, microsecond=0) + MAINTENANCE_AHEAD
    terms = WindowTerms("rack-1", start, start + MAINTENANCE_LENGTH, "New power supplies.")
    window_schedule(actor=admin, pool=pool, terms=terms)


def _troubles_write(pool: Pool) -> None:
    """Some jobs outgrow their memory and are held, and a machine falls silent."""
    habit_follow(pool, OUTGROWING, OUTGROWING.queued)
    cycle_run_wanted(pool_id=pool.pk)
    for machine in pool.machines.filter(has_orders=True, name__in=named("farm")[:HISTORY_MACHINES]):
        report_for(machine)
    report_for(pool.machines.get(name=SILENT))
    silence_invent(pool=pool, name=SILENT, since=timezone.now() - SILENT_FOR)


def _history_write(pool: Pool) -> None:
    """Each round starts a batch, moves all that has happened back, and so finds the batch done."""
    length, cores = HISTORY / HISTORY_ROUNDS, HISTORY_MACHINES * LINUX.cpus
    for machine in pool.machines.filter(name__in=named("farm")[:HISTORY_MACHINES]):
        report_for(machine)
    for number in range(HISTORY_ROUNDS):
        count = random.randint(cores // 2, cores)
        # One-core jobs share a machine, and so a report.
        habit = replace(FARM[number % len(FARM)], lines=())
        habit.submit(pool, [int(length.total_seconds())] * count)
        cycle_run_wanted(pool_id=pool.pk)
        past_move(pool=pool, by=-length)
        for machine in pool.machines.filter(has_orders=True):
            report_for(machine)
