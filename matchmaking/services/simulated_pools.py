"""What only a simulated pool can have done to it: hiding it, and moving or forgetting its past."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import DateTimeField, F, QuerySet
from django.utils import timezone

from matchmaking.models import AuditRecord, Job, JobEvent, Pool, Preemption, Reservation, Run, User
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.samples import Sample, Span
from matchmaking.models.shares import DemandReading, ShareSample
from matchmaking.models.usage import DAY, UsageTotal
from matchmaking.services.bulk import BATCH, save_all
from matchmaking.services.errors import ConflictError
from matchmaking.services.pools import pool_create, pool_locked
from matchmaking.services.runs.outputs import runs_expire

CLAIM_TIMES = ("JobStart", "JobRetiresAt")


@transaction.atomic
def simulated_pool_create(*, name: str, usernames: Iterable[str]) -> Pool:
    """Its users are deactivated from the start, so nobody can sign in as one."""
    if Pool.with_hidden.filter(name=name).exists():
        raise ConflictError(f"A pool that is not simulated has the name {name}.")
    for username in usernames:
        if User.objects.filter(username=username).exists():
            raise ConflictError(f"The simulated pool needs the user name {username}; it is taken.")
        User.objects.create_user(username, is_active=False)
    return pool_create(name=name, kind=Pool.Kind.SIMULATED)


def simulated_pools_hide() -> None:
    """With no simulator, their machines would all show as absent."""
    Pool.objects.filter(kind=Pool.Kind.SIMULATED).update(is_hidden=True)


@transaction.atomic
def simulated_pool_resume(*, name: str) -> Pool | None:
    """Show the pool again, if there is one, as though no time had passed since its last tick."""
    pools, now = Pool.with_hidden.filter(name=name, kind=Pool.Kind.SIMULATED), timezone.now()
    if (pool := pools.first()) is None:
        return None
    pools.update(is_hidden=False, lease_token="", ticked_at=now, ticking_since=now)
    past_move(pool=pool, by=now - pool.ticked_at)
    _steps_move(pool, now - pool.ticked_at)
    return pools.get()


def _steps_move(pool: Pool, by: timedelta) -> None:
    """Shares and usage move by whole steps. An update could collide with a row yet to move."""
    samples = list(ShareSample.objects.filter(pool=pool))
    totals = list(UsageTotal.objects.filter(pool=pool))
    for sample in samples:
        sample.at += by - by % Span(sample.span).step
    for total in totals:
        total.since += by.days * DAY
    ShareSample.objects.filter(pool=pool).delete()
    UsageTotal.objects.filter(pool=pool).delete()
    ShareSample.objects.bulk_create(samples, BATCH)
    UsageTotal.objects.bulk_create(totals, BATCH)


def past_move(*, pool: Pool, by: timedelta) -> None:
    """Move the times of all that happens in it, but not of its audit or policy."""
    assert pool.is_simulated
    with pool_locked(pool.pk):
        for records in (
            *(each.all() for each in (pool.submissions, pool.jobs, pool.runs, pool.slots)),
            *(pool.cycles.all(), Sample.objects.filter(pool=pool), pool.submitters.all()),
            *(pool.maintenance_windows.all(), DemandReading.objects.filter(pool=pool)),
            MachineEvent.objects.filter(machine__pool=pool),
            JobEvent.objects.filter(job__pool=pool),
            Preemption.objects.filter(job__pool=pool),
            Reservation.objects.filter(job__pool=pool),
        ):
            _times_move(records, by)
        Pool.objects.filter(pk=pool.pk).update(usage_settled_at=F("usage_settled_at") + by)
        claimed, seconds = list(pool.slots.exclude(claim={})), round(by.total_seconds())
        for slot in claimed:
            slot.claim |= {k: slot.claim[k] + seconds for k in CLAIM_TIMES if slot.claim.get(k)}
        save_all(claimed, ["claim"])
        submissions = list(pool.submissions.all())
        for submission in submissions:
            submission.ad["QDate"] += seconds
        save_all(submissions, ["ad"])


def _times_move(records: QuerySet[Any], by: timedelta) -> None:
    names = [each.name for each in records.model._meta.fields if isinstance(each, DateTimeField)]
    records.update(**{name: F(name) + by for name in names})


def samples_invent(*, pool: Pool, samples: list[Sample]) -> None:
    assert pool.is_simulated
    for sample in samples:
        sample.pool = pool
    Sample.objects.bulk_create(samples)


def silence_invent(*, pool: Pool, name: str, since: datetime) -> None:
    """Make it so that the machine last reported then."""
    assert pool.is_simulated
    pool.machines.filter(name=name).update(reported_at=since)


def presence_invent(*, pool: Pool, but: str, unheard_since: datetime) -> None:
    """Make it so that the machines which have not reported since then just did."""
    assert pool.is_simulated
    with pool_locked(pool.pk):
        overdue = pool.machines.exclude(name=but).filter(reported_at__lt=unheard_since)
        overdue.update(reported_at=timezone.now())


def past_forget(*, pool: Pool, users: Iterable[User], before: datetime) -> None:
    """Delete those of the users' submissions whose jobs had all ended by then."""
    assert pool.is_simulated
    jobs = Job.objects.filter(pool=pool)
    wanted = jobs.queued() | jobs.filter(status_since__gte=before)
    with pool_locked(pool.pk):
        old = pool.submissions.filter(user__in=users).exclude(pk__in=wanted.values("submission"))
        runs_expire(Run.objects.filter(job__submission__in=old))
        old.delete()
        AuditRecord.objects.filter(pool=pool, actor__in=users, at__lt=before).delete()
