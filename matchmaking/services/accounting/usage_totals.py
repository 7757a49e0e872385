"""Adding ended runs to the totals that the usage report reads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from django.db.models import (
    Case,
    Count,
    Exists,
    F,
    FloatField,
    OuterRef,
    Q,
    QuerySet,
    Sum,
    Value,
    When,
)
from django.db.models.functions import Greatest, Least

from matchmaking.classad import ClassAd
from matchmaking.classad.columns import Floats
from matchmaking.engine.fair_share.stints import MEASURES, Stint, amount, no_usage
from matchmaking.models import JobEvent, Pool, Run
from matchmaking.models.usage import DAY, QUARTER, UsageTotal
from matchmaking.services.bulk import BATCH, PlainRow
from matchmaking.services.epoch import Epoch
from matchmaking.services.pools import pool_locked

# The pool stays locked while so many are added.
RUNS_AT_A_TIME = 500
# All that `charge_for` asks of a job.
READ_FOR_A_CHARGE = (
    *("requestcpus", "requestmemory", "requestgpus"),
    *("enteredcurrentstatus", "lastremotehost"),
)

Charged = tuple[str, str, Stint]  # the user, the group, and what they are charged for


def charge_for(submitter: str, user: str, job: ClassAd, slot: ClassAd, now: datetime) -> PlainRow:
    """The columns of a new run that the totals are made from."""
    return {
        "user": user,
        "group": submitter.rpartition("@")[0].removesuffix(user).rpartition(".")[0],
        "requested_cores": amount(job, "RequestCpus", slot) or 1,
        "requested_memory_mb": amount(job, "RequestMemory", slot),
        "requested_gpus": amount(job, "RequestGPUs", slot),
        "waited_seconds": max(0, int(now.timestamp()) - amount(job, "EnteredCurrentStatus")),
        "is_first": "LastRemoteHost" not in job,
    }


def charges_close(*, pool: Pool) -> None:
    ended = pool.runs.filter(is_uncharged=True).exclude(ended_at=None).order_by()
    while ended.exists():
        with pool_locked(pool.pk):
            keys = list(ended.values_list("pk", flat=True)[:RUNS_AT_A_TIME])
            batch = Run.objects.filter(pk__in=keys)
            totals_add(pool, stints_of(batch, pool.now))
            batch.update(is_uncharged=False)


def stints_of(runs: QuerySet[Run], now: datetime) -> Iterator[Charged]:
    """A run that was stopped for a hold or a removal was not evicted."""
    withdrawals = JobEvent.objects.filter(
        job=OuterRef("job"),
        kind__in=(JobEvent.Kind.HELD, JobEvent.Kind.REMOVED),
        at__range=(OuterRef("matched_at"), OuterRef("ended_at")),
    )
    rows = runs.annotate(withdrawn=Exists(withdrawals)).values_list(
        *("user", "group", "matched_at", "ended_at", "outcome", "withdrawn"),
        *("requested_cores", "requested_memory_mb", "requested_gpus"),
        *("cpu_seconds", "memory_mb", "waited_seconds", "is_first"),
    )
    for user, group, start, end, outcome, withdrawn, *amounts in rows:
        cores, memory, gpus, cpu, peak, waited, is_first = amounts
        times = start.timestamp(), max(start, end or now).timestamp()
        finished = outcome == "exited" and not withdrawn
        evicted = outcome in ("stopped", "lost") and not withdrawn
        stint = Stint(*times, cores, memory, gpus, cpu, peak, waited, is_first, finished, evicted)
        yield user, group, stint


def ongoing_sums(runs: QuerySet[Run], by: str, since: int, until: int, now: datetime) -> list[Any]:
    """For each user or group, its name and the sum of `Stint.within` over runs that last until now.

    A full pool has too many of those to fetch.
    """
    rows = runs.alias(start=Epoch("matched_at"))
    rows = rows.alias(end=Greatest("start", Value(now.timestamp())))
    overlap = Least("end", Value(float(until))) - Greatest("start", Value(float(since)))
    seconds, starts = Greatest(overlap, Value(0.0)), Q(start__gte=since, start__lt=until)
    part = Case(
        When(end__gt=F("start"), then=seconds / (F("end") - F("start"))),
        When(starts, then=1.0),
        default=0.0,
    )
    sums = {
        "jobs_started": Count("pk", filter=starts & Q(is_first=True)),
        "runs": Count("pk", filter=starts),
        "wait_seconds": Sum("waited_seconds", filter=starts, default=0.0),
        "run_seconds": Sum(seconds),
        "core_seconds": Sum(seconds * F("requested_cores")),
        "cpu_seconds": Sum(part * F("cpu_seconds")),
        "gpu_seconds": Sum(seconds * F("requested_gpus")),
        "memory_requested": Sum(seconds * F("requested_memory_mb")),
        "memory_peak": Sum(seconds * F("memory_mb"), output_field=FloatField()),
    }
    measures = {f"sum_{name}": sums.get(name, Value(0.0)) for name in MEASURES}
    return list(rows.order_by().values(by).annotate(**measures).values_list(by, *measures))


def totals_add(pool: Pool, charged: Iterable[Charged]) -> None:
    """The caller holds the pool's lock."""
    stints = list(charged)
    for length in (QUARTER, DAY):
        sums: defaultdict[tuple[int, str, str], Floats] = defaultdict(no_usage)
        for user, group, stint in stints:
            for since, part in stint.cut(length):
                sums[since, user, group] += part
        if sums:
            _store(pool, length, sums)


def _store(pool: Pool, length: int, sums: dict[tuple[int, str, str], Floats]) -> None:
    stored = UsageTotal.objects.filter(
        pool=pool,
        length=length,
        since__range=(min(sums)[0], max(sums)[0]),
        user__in={user for _, user, _ in sums},
    )
    for since, user, group, *measures in stored.values_list("since", "user", "group", *MEASURES):
        if (since, user, group) in sums:
            sums[since, user, group] += measures
    totals = (
        UsageTotal(
            pool=pool,
            length=length,
            since=since,
            user=user,
            group=group,
            **dict(zip(MEASURES, measures.tolist(), strict=True)),
        )
        for (since, user, group), measures in sums.items()
    )
    key = ["pool", "length", "since", "user", "group"]
    UsageTotal.objects.bulk_create(
        totals, BATCH, update_conflicts=True, unique_fields=key, update_fields=MEASURES
    )
