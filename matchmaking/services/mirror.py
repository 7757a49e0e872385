"""Bringing a mirror, or a part of it, up to date now. Call these outside any transaction."""

from collections.abc import Iterable

from django.utils import timezone

from matchmaking.models import Connection, Daemon, Job, Pool
from matchmaking.services.htcondor import htcondor_call
from matchmaking.services.imports_reasons import reasons_reckon
from matchmaking.services.mirror_jobs import jobs_store
from matchmaking.services.mirror_priorities import priorities_store
from matchmaking.services.mirror_readers import Reader
from matchmaking.services.mirror_slots import slots_store

__all__ = [
    "jobs_refresh",
    "jobs_store",
    "machines_refresh",
    "mirror_refresh",
    "priorities_refresh",
    "refresh_request",
    "slots_store",
]


def refresh_request(pool: Pool) -> None:
    """The mirror's process reads every daemon within a moment."""
    Connection.objects.filter(pool=pool).update(refresh_wanted_at=timezone.now())


def mirror_refresh(pool: Pool) -> None:
    """What that process does, but one daemon after another. Failures go on the daemons' rows."""
    Reader(pool.daemons.get(kind=Daemon.Kind.COLLECTOR)).read(pool)
    for daemon in pool.daemons.exclude(kind=Daemon.Kind.COLLECTOR):
        Reader(daemon).read(pool)
    pool.refresh_from_db(fields=["domain"])
    reasons_reckon(pool)


def jobs_refresh(pool: Pool, schedd: str, cluster_ids: Iterable[int]) -> None:
    wanted: dict[int, list[int]] = {number: [] for number in cluster_ids}
    jobs = Job.objects.filter(pool=pool, submission__schedd=schedd).queued().order_by()
    for number, proc_id in jobs.values_list("submission__cluster_id", "proc_id"):
        if number in wanted:
            wanted[number].append(proc_id)
    if wanted:
        ads = htcondor_call(pool, "reading.jobs_of", {"schedd": schedd, "jobs": wanted})
        jobs_store(pool, schedd, ads)


def machines_refresh(pool: Pool, names: Iterable[str]) -> None:
    slots_store(pool, htcondor_call(pool, "reading.slots_of", {"machines": list(names)}))


def priorities_refresh(pool: Pool) -> None:
    began = timezone.now()
    priorities_store(pool, htcondor_call(pool, "reading.priorities"), began)
