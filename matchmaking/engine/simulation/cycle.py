"""One negotiation of a replay, on only the slots and jobs that can matter to it.

A cycle is skipped when no waiting job suits a free slot and nobody can be preempted. Otherwise it
sees the slots on offer, a stand-in for each submitter's other slots, and as many jobs of a kind as
could start. A test holds these short cuts to the result of the plain way.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from matchmaking.classad import UNDEFINED, ClassAd
from matchmaking.engine.garbage import gc_paused
from matchmaking.engine.negotiation.market import Market
from matchmaking.engine.negotiation.negotiate import negotiate, serve_everyone
from matchmaking.engine.negotiation.plan import Match, Plan
from matchmaking.engine.negotiation.snapshot import Snapshot, Standing
from matchmaking.engine.simulation.backlog import Backlog, Job
from matchmaking.engine.simulation.reads import Reads
from matchmaking.engine.simulation.reserving import Reservations
from matchmaking.engine.simulation.setup import Setup
from matchmaking.engine.simulation.site import Site
from matchmaking.engine.simulation.slots import Slot
from matchmaking.engine.simulation.suiting import SiftedMarket, Suiting
from matchmaking.engine.simulation.tenants import Tenant

_WEIGHT = attrgetter("weight")


class Award(NamedTuple):
    job: Job
    slot: Slot
    match: Match


class Negotiator:
    def __init__(
        self, setup: Setup, reads: Reads, site: Site, tenants: Mapping[Slot, Tenant]
    ) -> None:
        self._setup, self._reads, self._site, self._tenants = setup, reads, site, tenants
        self._reservations, self._suiting = Reservations(setup), Suiting(reads)
        self._parts = [slot for slot in site.slots if slot.resources]
        self._reserves = bool(setup.settings.reservation_seconds and self._parts)
        self._is_lean = reads.is_complete and not reads.weights_move
        self.is_settled = False  # a cycle would match nothing, unless a job comes or goes

    def run(
        self, backlog: Backlog, standings: Callable[[], Mapping[str, Standing]], now: int
    ) -> list[Award]:
        slots, stand_ins, most = list(self._site), list[ClassAd](), None
        contested = self._contested(now)
        if self._is_lean:
            free = self._wanted(backlog, now)
            if not (contested or (free and not self.is_settled) or self._may_reserve()):
                return []
            slots, most = self._shown([*free, *contested]), self._most_matches([*free, *contested])
            stand_ins = self._stand_ins(slots)
        slots.sort(key=attrgetter("place"))
        for tenant in filter(None, map(self._tenants.get, slots)):
            tenant.show_timers(now)
        guards = self._reservations.guards(self._tenants, now)
        ads = [*(guards.get(slot, slot.ad) for slot in slots), *stand_ins]
        closed = [at for at, slot in enumerate(slots) if not self._site.takes_jobs(slot)]
        closed += range(len(slots), len(ads))
        jobs = backlog.foremost(most, [each.job for each in self._reservations.values()])
        snapshot = Snapshot(ads, [job.ad for job in jobs], standings(), self._setup.domain, closed)
        plan = self._plan(snapshot, slots, jobs, now, is_contested=bool(contested))
        if self._may_reserve():
            self._reservations.review(snapshot, plan, slots, jobs, now)
        self.is_settled = not (plan.matches or self._reads.matching_moves)
        return [Award(jobs[each.job], slots[each.slot], each) for each in plan.matches]

    @gc_paused()
    def _plan(
        self,
        snapshot: Snapshot,
        slots: Sequence[Slot],
        jobs: Sequence[Job],
        now: int,
        *,
        is_contested: bool,
    ) -> Plan:
        """Only reservations need the reasons for waiting, which take longer than the matches."""
        policy = self._setup.policy
        if self._may_reserve() or not self._is_lean:
            return negotiate(snapshot, policy, now)
        if is_contested or self._reads.requirements_move:
            return _matches_in(Market(snapshot, policy, now, frozenset()), now)
        free = {row: slot for row, slot in enumerate(slots) if slot not in self._tenants}
        return _matches_in(SiftedMarket(snapshot, policy, now, self._suiting, free, jobs), now)

    def _may_reserve(self) -> bool:
        return self._reserves and bool(self._reservations or any(it.cores for it in self._parts))

    def _wanted(self, backlog: Backlog, now: int) -> list[Slot]:
        """The free slots that some waiting job might take."""
        free = [slot for slot in self._site.slots if slot not in self._tenants]
        free = [slot for slot in free if slot.has_room and self._site.takes_jobs(slot)]
        wanted = self._suiting.wanted(free, backlog.one_of_each_need(), now)
        if self._may_reserve():  # What a reservation leaves, and whether it is due, is asked anew.
            return [slot for slot in free if slot.resources or slot in wanted]
        return list(wanted)

    def _contested(self, now: int) -> list[Slot]:
        """The claimed slots whose jobs might be preempted."""
        policy, by_priority = self._setup.policy, self._reads.preempts_by_priority
        return [
            slot
            for slot, tenant in (self._tenants.items() if policy.considers_preemption else ())
            if (by_priority or tenant.is_outrankable)
            and tenant.successor is None
            and (policy.preempts_early or tenant.retires_at <= now)
            and self._site.takes_jobs(slot)
        ]

    def _shown(self, offered: Sequence[Slot]) -> list[Slot]:
        """The lightest slot, or any that divides, says how small a share is worth a turn."""
        promised = (slot for slot, tenant in self._tenants.items() if tenant.successor)
        whole = [*self._tenants, *(slot for slot in self._site.slots if not slot.resources)]
        lightest = [min(whole, key=_WEIGHT)] if whole else []
        parts = (
            slot
            for at, slot in enumerate(self._parts)
            if self._reserves or not at or 0 < slot.weight < 1 or slot.has_policy
        )
        return list({*offered, *promised, *lightest, *parts})

    def _stand_ins(self, shown: Sequence[Slot]) -> list[ClassAd]:
        """For the other slots: one for all that each submitter holds, and one for the free."""
        weights: defaultdict[str, float] = defaultdict(float)
        limits: defaultdict[str, list[str]] = defaultdict(list)
        seen = set(shown)
        for slot, tenant in self._tenants.items():
            if slot not in seen:
                weights[tenant.job.submitter] += slot.weight
                if tenant.limits:
                    limits[tenant.job.submitter].append(tenant.limits)
        seen.update(self._tenants)
        if unheld := sum(slot.weight for slot in self._site.slots if slot not in seen):
            weights[""] = unheld
        # Slots with the same expressions are the quickest to judge together.
        like = dict(shown[0].vacant, partitionableslot=False, accountinggroup=UNDEFINED)
        ads = []
        for name, weight in weights.items():
            ads.append(ad := ClassAd())
            ad.own.update(like, remoteuser=name, slotweight=weight)
            ad.own["concurrencylimits"] = ",".join(limits[name])
        return ads

    def _most_matches(self, offered: Sequence[Slot]) -> int | None:
        """More jobs of one kind would change nothing. A group's demand may be the whole pool."""
        if any(slot.has_policy for slot in offered):
            return None
        most = sum(slot.cores if slot.resources else 1 for slot in offered)
        if self._setup.policy.groups:
            most += sum(map(_WEIGHT, self._site))
        return math.ceil(most) + 1


def _matches_in(market: Market, now: float) -> Plan:
    serve_everyone(market, now)
    return Plan(market.matches, [])
