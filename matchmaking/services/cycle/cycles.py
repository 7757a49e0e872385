"""The negotiation cycle: snapshot in, plan out, check at commit. One at a time for a pool."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timedelta

from django.db import DatabaseError, connection
from django.db.models import Min, Q
from django.utils import timezone

from matchmaking.engine.garbage import gc_paused
from matchmaking.models import Cycle, Job, Pool, User
from matchmaking.models.policy import scopes_of
from matchmaking.models.pools import RESTORE
from matchmaking.models.prepared import Given, Prepared
from matchmaking.services.accounting.usage import usage_settle
from matchmaking.services.audit import audit
from matchmaking.services.bulk import without_waiting
from matchmaking.services.checks import require_admin, require_runs_jobs
from matchmaking.services.cycle.commit import plan_commit
from matchmaking.services.cycle.cycle_log import cycle_record
from matchmaking.services.cycle.refills import refill_plan, refill_records
from matchmaking.services.cycle.reservations import reservations_end, reservations_update
from matchmaking.services.cycle.snapshots import records_read
from matchmaking.services.cycle.wait_reasons import reasons_note, reasons_withdraw
from matchmaking.services.pools import cycle_request, pool_locked
from matchmaking.services.runs.order_bell import bell_ring

# How long a frozen worker, or one on a machine that has gone, can hold up matching.
LEASE = timedelta(seconds=30)

_WANTED = Q(cycle_wanted=True) | Q(refill_wanted=True)
_HOLDER = Prepared(
    lambda: Pool.objects.filter(_WANTED, pk=Given("pool")).values_list("lease_token")
)


def cycle_demand(*, actor: User, pool: Pool) -> None:
    """Ask for a cycle ahead of its time. A worker runs it."""
    require_admin(actor, "start a negotiation cycle")
    require_runs_jobs(pool)
    with pool_locked(pool.pk):
        audit(actor, "cycle.request", pool, pool)
        cycle_request(pool)


def cycle_run_wanted(*, pool_id: int) -> None:
    """Run cycles until none is wanted. If another worker is at it, that one sees the request."""
    while lease := _lease_take(pool_id):
        token, is_refill = lease
        with _lease_kept(pool_id, token):
            cycle_run(pool_id=pool_id, token=token, is_refill=is_refill)


@contextmanager
def _lease_kept(pool_id: int, token: str) -> Iterator[None]:
    """Unrenewed, two workers would take a long cycle from each other without end."""
    leased, done = Pool.objects.filter(pk=pool_id, lease_token=token), threading.Event()

    def renew() -> None:
        while not done.wait(LEASE.total_seconds() / 3):
            with suppress(DatabaseError), closing(connection):
                leased.update(lease_until=timezone.now() + LEASE)

    threading.Thread(target=renew, name="lease", daemon=True).start()
    try:
        yield
    finally:
        done.set()
        leased.update(lease_token="", lease_until=timezone.now())


def _lease_take(pool_id: int) -> tuple[str, bool] | None:
    """Gives the token, and whether only a refill is wanted."""
    now, token = timezone.now(), secrets.token_hex(10)
    if not (found := _HOLDER.rows(pool=pool_id)):
        return None
    holder, is_free = found[0][0], Q(lease_token="") | Q(lease_until__lte=now)
    if connection.vendor == "postgresql":
        if _has_hung_up(holder):
            is_free |= Q(lease_token=holder)
        token += f"@{connection.connection.info.backend_pid}"
    free = Pool.objects.filter(_WANTED, is_free, pk=pool_id)
    taking = {"refill_wanted": False, "lease_token": token, "lease_until": now + LEASE}
    if free.filter(cycle_wanted=False, cycle_due_at__gt=now).update(**taking):
        return token, True
    # Due until the commit says otherwise, so the next tick makes up for a cycle that dies.
    return (token, False) if free.update(**taking, cycle_wanted=False, cycle_due_at=now) else None


def _has_hung_up(token: str) -> bool:
    """A token names its worker's connection, which a kill of either end closes at once."""
    if not (backend := token.partition("@")[2]):
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_stat_activity WHERE pid = %s", [int(backend)])
        return cursor.fetchone() is None


def leases_break() -> None:
    """For a server that knows that no other worker is alive."""
    Pool.objects.exclude(lease_token=RESTORE).update(lease_token="")


@gc_paused()
def cycle_run(*, pool_id: int, token: str, is_refill: bool = False) -> Cycle | None:
    """Returns None where the whole plan was void."""
    with pool_locked(pool_id) as pool:
        started_at = timezone.now()
        scopes = scopes_of(pool)
        usage_settle(pool, scopes, started_at)

    records = records_read(pool, started_at)
    if is_refill:
        records = refill_records(records)
    snapshot, plan = refill_plan(records, scopes) if is_refill else records.plan(scopes)

    with pool_locked(pool_id) as present:
        if present.lease_token != token or present.policy_number != pool.policy_number:
            return None
        now = timezone.now()
        with without_waiting():
            reasons_note(records, plan.waiting)
            committed = plan_commit(records, snapshot, plan, scopes, now)
        if committed:
            bell_ring()
        dropped = {it.job for it in plan.matches}.difference(it.job for it in committed)
        reasons_withdraw(list(map(records.jobs.key, dropped)))
        if dropped and (committed or not _last_was_futile(present)):
            cycle_request(present)
        if is_refill:
            reservations_end(records, committed)
        else:
            reservations_update(records, snapshot, plan, scopes, now)
            interval = timedelta(seconds=scopes.settings.cycle_seconds)
            _schedule_next(present, started_at, now + interval)
        due_at = present.cycle_due_at
        return cycle_record(records, plan, committed, started_at, due_at, is_refill=is_refill)


def _last_was_futile(pool: Pool) -> bool:
    """Were its matches never to hold, asking again at once would spin the worker."""
    last = pool.cycles.first()
    return last is not None and last.dropped > 0 and not last.matches


def _schedule_next(pool: Pool, started_at: datetime, latest: datetime) -> None:
    """Sooner, if a job's rest ends before then."""
    resting = Job.objects.filter(pool=pool, status=Job.Status.IDLE, not_before__gt=started_at)
    pool.cycle_due_at = min(latest, resting.aggregate(first=Min("not_before"))["first"] or latest)
    pool.save(update_fields=["cycle_due_at"])
