"""The demo pool's agents, users and worker, one short step at a time."""

from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from django.utils import timezone

from matchmaking.models import Machine, Pool, User
from matchmaking.services.chores import chores_run
from matchmaking.services.cycle.cycles import cycle_run_wanted
from matchmaking.services.jobs.periodic_rules import periodic_rules_run
from matchmaking.services.simulated_pools import past_forget, presence_invent
from matchmaking.services.upkeep import pool_tick
from poolweb.demo.fleet import SILENT
from poolweb.demo.founding import HISTORY, POOL_NAME
from poolweb.demo.habits import USERNAMES, habit_follow, habits_due
from poolweb.demo.stand_in import QUIET_SECONDS, report_for

NEGOTIATE_EVERY = timedelta(seconds=5)
SUBMIT_EVERY = timedelta(seconds=30)
CHORES_EVERY = timedelta(seconds=30)
FORGET_EVERY = timedelta(minutes=10)
RETRY_AFTER = timedelta(seconds=30)

# Returns when it is next due.
Chore = Callable[[], datetime]


class Simulator:
    def __init__(self) -> None:
        now = timezone.now()
        self._pool = Pool.objects.get(name=POOL_NAME)
        self._reports: dict[int, Chore] = {
            each.pk: partial(report_for, each) for each in self._pool.machines.exclude(name=SILENT)
        }
        self._urgent: list[Chore] = [self._submit, self._negotiate, self._look_after]
        self._due = dict.fromkeys([*self._urgent, self._forget], now)
        # Spread out, so that they do not all report in the same seconds ever after.
        gap = timedelta(seconds=QUIET_SECONDS / 2) / len(self._reports)
        self._due |= {chore: now + n * gap for n, chore in enumerate(self._reports.values())}

    def step(self) -> bool:
        """Do what is urgent, else what is most overdue. Returns False if nothing is due."""
        now = timezone.now()
        urgent = [each for each in self._urgent if self._due[each] <= now]
        chore = min(urgent or self._due, key=self._due.__getitem__)
        if self._due[chore] > now:
            return self._call_in(now)
        self._due[chore] = now + RETRY_AFTER
        self._due[chore] = chore()
        return True

    def _call_in(self, now: datetime) -> bool:
        """What the long poll does for agents."""
        called = Machine.objects.filter(pool=self._pool, has_orders=True).exclude(name=SILENT)
        chores = [self._reports[pk] for pk in called.values_list("pk", flat=True)]
        self._due |= dict.fromkeys(chores, now)
        return bool(chores)

    def _negotiate(self) -> datetime:
        # On a busy computer the reports fall behind, which is no fault of the demo's machines.
        overdue = timezone.now() - timedelta(seconds=QUIET_SECONDS)
        presence_invent(pool=self._pool, but=SILENT, unheard_since=overdue)
        if pool_tick(pool_id=self._pool.pk):
            cycle_run_wanted(pool_id=self._pool.pk)
        periodic_rules_run(pool_id=self._pool.pk)
        return timezone.now() + NEGOTIATE_EVERY

    def _submit(self) -> datetime:
        for habit, count in habits_due(self._pool):
            habit_follow(self._pool, habit, count)
        return timezone.now() + SUBMIT_EVERY

    def _look_after(self) -> datetime:
        chores_run(pool_id=self._pool.pk)
        return timezone.now() + CHORES_EVERY

    def _forget(self) -> datetime:
        users = User.objects.filter(username__in=USERNAMES)
        past_forget(pool=self._pool, users=users, before=timezone.now() - HISTORY)
        return timezone.now() + FORGET_EVERY
