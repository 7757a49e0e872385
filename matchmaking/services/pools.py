"""Making pools, locking one, and asking for its next cycle."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from matchmaking.models import PolicyRevision, Pool
from matchmaking.models.prepared import Given, Prepared
from matchmaking.services.background import task_send_on_commit
from matchmaking.services.checks import require_runs_jobs

FIRST_POOL = "main"

# HTCondor's defaults put best fit before the job's Rank, and a slot's Rank before being idle.
FIRST_SETTINGS = {
    "RESERVATION_DELAY": "600",
    "NEGOTIATOR_PRE_JOB_RANK": "ifThenElse(RemoteOwner =?= undefined, 1, 0)",
    "NEGOTIATOR_POST_JOB_RANK": (
        "(RemoteOwner =?= undefined)"
        " * (10000000 * (MY.Rank ?: 0) - 100000 * Cpus - Memory - SlotID / 10000.0)"
    ),
}
_LOCKED = Prepared(lambda: Pool.objects.select_for_update(no_key=True).filter(pk=Given("pool")))


@transaction.atomic
def pool_ensure_first() -> None:
    """Give a new installation its pool."""
    if Pool._meta.db_table not in connection.introspection.table_names() or Pool.objects.exists():
        return
    pool_create(name=FIRST_POOL, kind=Pool.Kind.NATIVE)


@transaction.atomic
def pool_create(*, name: str, kind: Pool.Kind) -> Pool:
    pool = Pool.objects.create(name=name, kind=kind, policy_number=1)
    PolicyRevision.objects.create(
        pool=pool,
        number=1,
        scope=PolicyRevision.Scope.POOL,
        settings=FIRST_SETTINGS,
        comment="Take an idle slot before evicting anyone; then the job's Rank; then the best fit.",
    )
    return pool


@contextmanager
def pool_locked(pool_id: int) -> Iterator[Pool]:
    """A transaction in which nobody else changes the pool's jobs, slots, runs or policy.

    It refuses a mirror, whose rows must say only what HTCondor says.
    """
    with any_pool_locked(pool_id) as pool:
        if pool.is_mirror:
            require_runs_jobs(pool)
        yield pool


@contextmanager
def any_pool_locked(pool_id: int) -> Iterator[Pool]:
    """The same lock, for code that knows what a mirror is."""
    with transaction.atomic():
        if (pool := _LOCKED.first(pool=pool_id)) is None:
            raise Pool.DoesNotExist
        yield pool


def cycle_request(pool: Pool) -> None:
    """Ask for a cycle at once. Requests that arrive before it starts share it."""
    if pool.is_mirror:
        return
    is_new = Pool.objects.filter(pk=pool.pk, cycle_wanted=False).update(cycle_wanted=True)
    if is_new and not pool.is_simulated:
        task_send_on_commit("negotiate", pool.pk)


def refill_request(pool: Pool) -> None:
    """Ask for a cycle where nothing has happened but that a slot came free."""
    unasked = Pool.objects.filter(pk=pool.pk, cycle_wanted=False, refill_wanted=False)
    if unasked.update(refill_wanted=True) and not pool.is_simulated:
        task_send_on_commit("negotiate", pool.pk)
