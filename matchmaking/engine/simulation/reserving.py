"""Cores that are kept for big jobs during a replay."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from matchmaking.classad import ClassAd, Expr
from matchmaking.engine.machines.topology import whole_sockets
from matchmaking.engine.negotiation.plan import BLOCKED, Plan
from matchmaking.engine.negotiation.reservation_guards import guard_slot, leaving, would_agree
from matchmaking.engine.negotiation.reservations import reservations_due
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.simulation.ads import amount
from matchmaking.engine.simulation.backlog import Job
from matchmaking.engine.simulation.setup import Setup
from matchmaking.engine.simulation.slots import Slot
from matchmaking.engine.simulation.tenants import Tenant


@dataclass(frozen=True)
class Reservation:
    job: Job
    amounts: Mapping[str, int]

    def guarded(
        self, slot: Slot, tenants: Sequence[Tenant], level: Expr | None, now: int
    ) -> ClassAd | None:
        """The slot's ad with the clause that a live pool adds. None if its job could not use it."""
        job = self.job.ad
        job.own.pop("reservedslot", None)
        if not self._takes_its_job(slot, tenants, now):
            return None
        backfill = (
            each
            for each in tenants
            if slot.ad.evaluate("ReservationBackfill", each.job.ad, now=now) is True
        )
        ad = ClassAd(slot.ad.own)
        guard_slot(
            ad,
            job,
            "another",
            is_ready=self._takes_its_job(slot, [], now),
            leaves_enough=lambda: self._leaves_enough(slot, now),
            waits_only_for_backfill=lambda: self._takes_its_job(slot, backfill, now),
            level=level,
            now=now,
        )
        return ad

    def _takes_its_job(self, slot: Slot, gone: Iterable[Tenant], now: int) -> bool:
        parts = [slot, *(each.slot for each in gone)]
        free = {name: int(sum(amount(it.ad, name, now) for it in parts)) for name in slot.resources}
        if size := slot.socket_size(now):
            free["sockets"] = len(whole_sockets([n for it in parts for n in it.core_numbers], size))
        return would_agree(slot.ad, free, self.job.ad, now)

    def _leaves_enough(self, slot: Slot, now: int) -> str:
        """For a job that wants whole sockets, every free core is kept."""
        kept = {k: int(min(amount(slot.ad, k, now), n)) for k, n in self.amounts.items()}
        if kept == self.amounts or "sockets" in map(str.lower, kept):
            return "false"
        return leaving(kept)


class Reservations(dict[Slot, Reservation]):
    def __init__(self, setup: Setup) -> None:
        self._level, self._delay = setup.policy.strict_priority, setup.settings.reservation_seconds

    def guards(self, tenants: Mapping[Slot, Tenant], now: int) -> dict[Slot, ClassAd]:
        ads = {}
        for slot, reservation in list(self.items()):
            staying = [tenants[child] for child in slot.children.values()]
            if (ad := reservation.guarded(slot, staying, self._level, now)) is not None:
                ads[slot] = ad
            else:
                del self[slot]
        return ads

    def review(
        self, snapshot: Snapshot, plan: Plan, slots: Sequence[Slot], jobs: Sequence[Job], now: int
    ) -> None:
        """After a cycle: end those that are done, and make those that are due."""
        wishes = reservations_due(
            snapshot,
            plan,
            level=self._level,
            served={each.job.submitter for each in self.values()},
            reserved_slots=[at for at, slot in enumerate(slots) if slot in self],
            blocked_since=now - self._delay,
            now=now,
        )
        blocked = {jobs[at] for each in plan.waiting if each.cause in BLOCKED for at in each.jobs}
        for slot in [slot for slot, each in self.items() if each.job not in blocked]:
            self.pop(slot).job.ad.own.pop("reservedslot", None)
        for wish in wishes:
            self[slots[wish.slot]] = Reservation(jobs[wish.job], wish.amounts)
