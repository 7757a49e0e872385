"""How long jobs run on without the server, and what their machines have confirmed of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Count, F, Q

from matchmaking.engine.settings.pool import LEASE, LONGEST_LEASE_SECONDS
from matchmaking.models import Machine, Pool, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_admin
from matchmaking.services.errors import InvalidError
from matchmaking.services.machines.enrolment import require_agents
from matchmaking.services.policy.edits import policy_apply
from matchmaking.services.runs.restore_waits import machines_awaited, restore_wait_end_at

# The policy takes less, which is of use only in tests.
SHORTEST_LEASE_SECONDS = 60
MACHINES_LISTED = 100


@dataclass(frozen=True)
class Laggard:
    name: str
    jobs: int
    confirmed_until: datetime | None
    is_absent: bool


@dataclass(frozen=True)
class RestoreWait:
    until: datetime
    machines: int
    names: Sequence[str]  # the first of them


@dataclass(frozen=True)
class Leases:
    """Only machines with jobs count: a job that starts later gets the present lease."""

    seconds: float
    machines: int
    confirmed: int
    # A server that stops now and is back by then loses no job. None: no time is safe.
    safe_until: datetime | None
    laggards: Sequence[Laggard]  # the first of those that have not confirmed
    restore_wait: RestoreWait | None


def leases_of(pool: Pool) -> Leases:
    require_agents(pool)
    settings, now = scopes_of(pool).settings, pool.now
    busy = Machine.objects.filter(pool=pool, runs__slot__isnull=False).annotate(jobs=Count("runs"))
    soonest_first = busy.order_by(F("confirmed_until").asc(nulls_first=True), "name")
    is_here = Q(pk__in=pool.machines.present(now))
    rows = list(
        soonest_first.annotate(here=is_here).values_list(
            "name", "jobs", "confirmed_until", "confirmed_seconds", "here"
        )
    )
    laggards = [
        Laggard(name, jobs, until, not here)
        for name, jobs, until, seconds, here in rows
        if not here or seconds < settings.lease_seconds
    ]
    first_end = rows[0][2] if rows else now + timedelta(seconds=settings.lease_seconds)
    safe_until = first_end and first_end - timedelta(seconds=settings.lease_margin_seconds)
    return Leases(
        seconds=settings.lease_seconds,
        machines=len(rows),
        confirmed=len(rows) - len(laggards),
        safe_until=safe_until if safe_until and safe_until > now else None,
        laggards=laggards[:MACHINES_LISTED],
        restore_wait=_restore_wait(pool),
    )


def _restore_wait(pool: Pool) -> RestoreWait | None:
    if until := restore_wait_end_at(pool):
        names = list(machines_awaited(pool).values_list("name", flat=True))
        return RestoreWait(until, len(names), names[:MACHINES_LISTED])
    return None


def lease_set(*, actor: User, pool: Pool, seconds: float) -> None:
    """A policy revision like any other. It calls every agent in."""
    require_admin(actor, "change leases")
    require_agents(pool)
    if not SHORTEST_LEASE_SECONDS <= seconds <= LONGEST_LEASE_SECONDS:
        days = LONGEST_LEASE_SECONDS // 86400
        raise InvalidError(f"A lease lasts from a minute to {days} days.", "seconds")
    changes = {LEASE: str(round(seconds))}
    policy_apply(actor=actor, pool=pool, changes=changes, comment="New lease.", confirmed=True)
