"""Cores that are kept for big jobs during a replay."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from matchmaking.classad import Binary, ClassAd, Expr, as_expr, evaluate, is_true, parse, unparse
from matchmaking.engine.levels import as_level
from matchmaking.engine.plan import BLOCKED, Plan
from matchmaking.engine.reservations import reservations_due
from matchmaking.engine.simulation.backlog import Job
from matchmaking.engine.simulation.setup import Setup, amount
from matchmaking.engine.simulation.site import Slot
from matchmaking.engine.simulation.tenants import Tenant
from matchmaking.engine.snapshot import Snapshot
from matchmaking.engine.topology import whole_sockets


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
        if self._takes_its_job(slot, [], now):
            job.own["reservedslot"] = slot.ad.text("Name")
            ways_in = ["TARGET.ReservedSlot =?= MY.Name"]
        else:
            ways_in = ["MY.Cpus == MY.TotalSlotCpus", self._leaves_enough(slot, now)]
            backfill = (
                each
                for each in tenants
                if slot.ad.evaluate("ReservationBackfill", each.job.ad, now=now) is True
            )
            if not self._takes_its_job(slot, backfill, now):
                ways_in.append("MY.ReservationBackfill =?= true")
        if level:
            own = max(as_level(evaluate(level, job, job, now=now)), -1e300)
            ways_in.append(f"(({unparse(level)}) > {unparse(own)}) =?= true")
        guard = parse(" || ".join(f"({way})" for way in ways_in))
        unreserved = as_expr(slot.ad["Requirements"])
        ad = ClassAd(slot.ad.own | {"requirements": Binary("&&", guard, unreserved)})
        # So that a job which is kept off counts as blocked, and not as refused.
        ad.update({"ReservedFor": "another", "UnreservedRequirements": unreserved})
        return ad

    def _takes_its_job(self, slot: Slot, gone: Iterable[Tenant], now: int) -> bool:
        parts = [slot, *(each.slot for each in gone)]
        free = {name: int(sum(amount(it.ad, name, now) for it in parts)) for name in slot.resources}
        if size := int(amount(slot.ad, "CoresPerSocket", now)):
            free["sockets"] = len(whole_sockets((n for it in parts for n in it.core_numbers), size))
        then, job = ClassAd(free, slot.ad), self.job.ad
        sides = ((then, job), (job, then))
        return all(is_true(my.evaluate("Requirements", it, now=now)) for my, it in sides)

    def _leaves_enough(self, slot: Slot, now: int) -> str:
        """For a job that wants whole sockets, every free core is kept."""
        kept = {k: int(min(amount(slot.ad, k, now), n)) for k, n in self.amounts.items()}
        if kept == self.amounts or "sockets" in map(str.lower, kept):
            return "false"
        clauses = (f"(TARGET.Request{k} ?: 0) <= MY.{k} - {n}" for k, n in kept.items() if n)
        return " && ".join([f"MY.Cpus > {kept['Cpus']}", *clauses])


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
