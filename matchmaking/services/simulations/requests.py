"""Asking for a simulation, and cancelling it. A process of its own does the work."""

from datetime import datetime
from pathlib import Path

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from filelock import FileLock

from matchmaking.engine.simulation.workload import (
    DEFAULT_HOURS,
    DEFAULT_MINUTES,
    MOST_DEFAULT_MINUTES,
    MOST_HOURS,
)
from matchmaking.models import Pool, Simulation, User
from matchmaking.services.audit import audit
from matchmaking.services.background import child_start, task_send_on_commit
from matchmaking.services.checks import require_admin
from matchmaking.services.errors import ConflictError, InvalidError, NotFoundError
from matchmaking.services.policy.edits import Changes, policy_edited

MOST_CHANGES = 200
MOST_UNFINISHED = 5  # in all pools
MOST_KEPT = 50  # in each
EARLIEST_YEAR = 1990


def simulation_start(
    *,
    actor: User,
    pool: Pool,
    changes: Changes,
    machine: str | None = None,
    group: str | None = None,
    slot: int | None = None,
    since: datetime | None = None,
    hours: int = DEFAULT_HOURS,
    default_minutes: int = DEFAULT_MINUTES,
) -> Simulation:
    """Replays the present queue or, with `since`, the jobs of the hours from then."""
    require_admin(actor, "simulate policy")
    if not 1 <= len(changes) <= MOST_CHANGES:
        raise InvalidError(f"Change from 1 to {MOST_CHANGES} settings.", "changes")
    if not 1 <= hours <= MOST_HOURS:
        raise InvalidError(f"Simulate from 1 to {MOST_HOURS} hours.", "hours")
    if not 1 <= default_minutes <= MOST_DEFAULT_MINUTES:
        message = f"The default run time is from 1 to {MOST_DEFAULT_MINUTES:,} minutes."
        raise InvalidError(message, "default_minutes")
    if since and not (since.year >= EARLIEST_YEAR and since < pool.now):
        raise InvalidError(f"Choose a time in the pool's past, after {EARLIEST_YEAR}.", "since")
    policy_edited(pool=pool, changes=changes, machine=machine, group=group, slot=slot)
    with transaction.atomic():
        if Simulation.objects.unfinished().count() >= MOST_UNFINISHED:
            raise ConflictError(f"{MOST_UNFINISHED} simulations are queued. Wait, or cancel one.")
        record = Simulation.objects.create(
            pool=pool,
            user=actor,
            changes=dict(changes),
            machine=machine or "",
            group=group or "",
            slot=slot,
            since=since,
            hours=hours,
            default_minutes=default_minutes,
        )
        kept = Simulation.objects.filter(pool=pool)
        old = kept.filter(pk__in=kept.values("pk")[MOST_KEPT:])
        old.exclude(state__in=Simulation.UNFINISHED).delete()
        audit(actor, "simulation.start", record, pool)
        task_send_on_commit("run_simulations")
    return record


def simulations_list(*, actor: User, pool: Pool) -> QuerySet[Simulation]:
    require_admin(actor, "see simulations")
    return Simulation.objects.filter(pool=pool).select_related("user")


def simulation_find(*, actor: User, pool: Pool, number: int) -> Simulation:
    if record := simulations_list(actor=actor, pool=pool).filter(pk=number).first():
        return record
    raise NotFoundError(f"There is no simulation {number}. The last {MOST_KEPT} are kept.")


@transaction.atomic
def simulation_cancel(*, actor: User, pool: Pool, number: int) -> Simulation:
    record = simulation_find(actor=actor, pool=pool, number=number)
    unfinished = Simulation.objects.unfinished().filter(pk=number)
    if not unfinished.update(state=Simulation.State.CANCELLED):
        raise ConflictError(f"Simulation {number} has already ended.")
    audit(actor, "simulation.cancel", record, pool)
    record.refresh_from_db()
    return record


def simulations_have_work() -> bool:
    return Simulation.objects.unfinished().exists()


def simulator_lock() -> FileLock:
    """Held by the one simulator. The system frees it if that dies, which is how a crash shows."""
    return FileLock(Path(settings.DATA_DIR, "simulations.lock"), timeout=0)


def simulator_start() -> None:
    child_start("run_simulations", simulator_lock())
