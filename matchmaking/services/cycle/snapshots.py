"""Reading a pool for the engine. No lock is held: the commit checks each match again."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache, partial
from itertools import groupby
from typing import Any

from django.db import connection
from django.db.models import Q, QuerySet

from matchmaking.classad import ClassAd
from matchmaking.engine.machines.maintenance import Window, guard
from matchmaking.engine.negotiation.absent_machines import with_absent_machines
from matchmaking.engine.negotiation.job_ads import JobAds
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.plan import Plan
from matchmaking.engine.negotiation.snapshot import Snapshot, Standing
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.models import Job, Machine, Pool, Reservation, Run, Slot, Submitter
from matchmaking.models.ads import Facts, slot_ads
from matchmaking.models.maintenance import MaintenanceWindow
from matchmaking.models.prepared import NOW, Given, Prepared
from matchmaking.models.submitters import standings_of
from matchmaking.services.cycle.queue import Queue
from matchmaking.services.cycle.queue_reading import QueueReader
from matchmaking.services.cycle.reserved_slots import ReservedSlot
from matchmaking.services.cycle.slot_reading import SlotReader

POOLS_KEPT = 3
PREEMPTING = Slot.State.PREEMPTING.value  # looked up once, not for each slot


@dataclass(frozen=True)
class PoolRecords:
    """The rows behind a snapshot, in its order. Later reads share them, so change only copies."""

    pool: Pool
    now: datetime
    slots: list[Slot]
    jobs: Queue
    standings: dict[str, Standing]
    closed_machines: set[int]  # absent, draining, in maintenance, resting or changing their slots
    reservations: list[Reservation]
    tenants: list[Run]  # on the reserved slots
    facts: Facts
    overlay: Callable[[Sequence[ClassAd]], Sequence[ClassAd]] | None = None  # edits the slots' ads
    windows: Sequence[Window] = ()  # of maintenance, by their start
    absent_machines: Collection[int] = ()
    absent_slots: Sequence[Slot] = ()  # their free slots, which no snapshot has

    @cached_property
    def reserving(self) -> dict[int, int]:
        """By key, the index of each waiting job that has a reservation."""
        return self.jobs.indexes([each.job_id for each in self.reservations])

    def plan(self, scopes: Scopes) -> tuple[Snapshot, Plan]:
        snapshot, policy, now = self.snapshot(scopes), scopes.negotiator, self.now.timestamp()
        plan = negotiate(snapshot, policy, now)
        return snapshot, with_absent_machines(
            plan, snapshot, partial(self._absent_ads, scopes), policy, now
        )

    def snapshot(self, scopes: Scopes) -> Snapshot:
        slots = list(slot_ads(self.pool, self.slots, scopes, self.now, self.facts))
        # A simulation reads the slots with no jobs, and keeps a clock of its own.
        if self.jobs:
            self._guard(self.slots, slots, self.windows)
        snapshot = Snapshot(
            slots=self.overlay(slots) if self.overlay else slots,
            jobs=self._job_ads(),
            standings=self.standings,
            domain=self.pool.domain,
            closed=[at for at, slot in enumerate(self.slots) if self._is_closed(slot)],
        )
        for reserved in self.reserved_slots(snapshot):
            reserved.guard(scopes.negotiator.strict_priority)
        return snapshot

    def reserved_slots(self, snapshot: Snapshot) -> list[ReservedSlot]:
        """Those that are open, and whose job still waits and could still use them."""
        if not self.reservations:
            return []
        jobs = {key: snapshot.jobs[at] for key, at in self.reserving.items()}
        by_slot = {each.slot_id: each for each in self.reservations if each.job_id in jobs}
        found = []
        for slot, ad in zip(self.slots, snapshot.slots, strict=True):
            if (each := by_slot.get(slot.pk)) and not self._is_closed(slot):
                tenants = [
                    run for run in self.tenants if run.slot and run.slot.parent_id == slot.pk
                ]
                found.append(
                    ReservedSlot(each, slot, ad, jobs[each.job_id], tenants, self.now.timestamp())
                )
        return [each for each in found if each.is_of_use()]

    def _absent_ads(self, scopes: Scopes) -> list[ClassAd]:
        """Only a window that is under way explains an absence."""
        ads = list(slot_ads(self.pool, self.absent_slots, scopes, self.now, self.facts))
        under_way = [each for each in self.windows if each.start <= self.now.timestamp()]
        self._guard(self.absent_slots, ads, under_way)
        return ads

    def _guard(self, slots: Sequence[Slot], ads: list[ClassAd], windows: Sequence[Window]) -> None:
        """A job that ends before a machine's first window overruns none."""
        marked = [(window, window.marks(self.now.timestamp())) for window in windows]
        start = 0
        # A machine's slots are neighbours, and their ads share its own as their parent.
        for _, alike in groupby(ads if marked else (), lambda ad: id(ad.parent)):
            own, name = list(alike), slots[start].machine.name
            start += len(own)
            if marks := next((it for each, it in marked if each.covers(name)), None):
                guard(own, marks)

    def _job_ads(self) -> JobAds:
        """A reservation's guard writes to its job's ad."""
        ads = JobAds(self.jobs.stretches)
        for at in self.reserving.values():
            ads.detach(at)
        return ads

    def _is_closed(self, slot: Slot) -> bool:
        return slot.machine_id in self.closed_machines or slot.state == PREEMPTING


def records_read(
    pool: Pool, now: datetime, jobs: Sequence[Job] | None = None, slots: list[Slot] | None = None
) -> PoolRecords:
    """With `jobs` or `slots`, those stand in for the pool's."""
    slot_reader, queue_reader = _readers(pool, pool.created_at)
    queue = _queue_later(queue_reader, pool) if jobs is None else partial(Queue([]).adding, jobs)
    closed, absent = _closed_machines(pool, now)
    rows = slot_reader.read() if slots is None else slots
    # An absent machine's jobs may still be running, so they count as usage.
    absent_slots = [it for it in rows if it.machine_id in absent and not it.claim] if absent else []
    if absent_slots:
        rows = [it for it in rows if it.machine_id not in absent or it.claim]
    reservations, tenants = _reservations(pool)
    return PoolRecords(
        pool=pool,
        now=now,
        slots=rows,
        jobs=queue(),
        standings=standings_of(_SUBMITTERS.records(pool=pool.pk), pool),
        closed_machines=closed,
        reservations=reservations,
        tenants=tenants,
        facts=slot_reader,
        windows=_windows(pool, now),
        absent_machines=absent,
        absent_slots=absent_slots,
    )


def _queue_later(reader: QueueReader, pool: Pool) -> Callable[[], Queue]:
    """A first read is long, so PostgreSQL works on it while this thread reads the slots."""
    if reader.has_read or connection.vendor != "postgresql" or connection.in_atomic_block:
        return partial(reader.read, pool)

    def read() -> Queue:
        with closing(connection):
            return reader.read(pool)

    thread = ThreadPoolExecutor(1, "queue")
    reading = thread.submit(read)
    thread.shutdown(wait=False)
    return reading.result


def _closed_query() -> QuerySet[Machine, Any]:
    machines = Machine.objects.filter(pool=Given("pool")).order_by()
    closed = machines.exclude(pk__in=machines.open_for_jobs(NOW))
    return closed.annotate(here=Q(pk__in=machines.present(NOW))).values_list("pk", "here")


_CLOSED = Prepared(_closed_query)
_RESERVED = Prepared(lambda: Reservation.objects.filter(slot__pool=Given("pool"))[:1])
_SUBMITTERS = Prepared(lambda: Submitter.objects.filter(pool=Given("pool")))


def _reservations(pool: Pool) -> tuple[list[Reservation], list[Run]]:
    """With the runs on the reserved slots."""
    if not _RESERVED.first(pool=pool.pk):
        return [], []
    found = Reservation.objects.filter(slot__pool=pool)
    reservations = list(found.select_related("slot", "submitter", "job__submission"))
    tenants = Run.objects.filter(slot__parent__in=[each.slot_id for each in reservations])
    return reservations, list(tenants.select_related("slot", "job__submission"))


def _closed_machines(pool: Pool, now: datetime) -> tuple[set[int], set[int]]:
    """Those that take no job, and those of them that are absent."""
    if not pool.runs_jobs:
        return set(), set()
    present = dict(_CLOSED.rows(pool=pool.pk, now=now))
    return set(present), {key for key, is_present in present.items() if not is_present}


def _windows(pool: Pool, now: datetime) -> list[Window]:
    return [
        Window(
            machines=frozenset(each.group.members) if each.group else None,
            start=each.starts_at.timestamp(),
            end=each.ends_at.timestamp(),
            reason=each.reason,
            assumed_seconds=each.assumed_seconds,
        )
        for each in MaintenanceWindow.objects.filter(pool=pool).ahead(now)
    ]


@lru_cache(maxsize=POOLS_KEPT)
def _readers(pool: Pool, created_at: datetime) -> tuple[SlotReader, QueueReader]:
    """The time tells a pool from an earlier one that had its key."""
    return SlotReader(pool), QueueReader()


def readers_forget() -> None:
    """The next read of each pool starts from nothing."""
    _readers.cache_clear()
