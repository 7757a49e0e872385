"""The slots of a replay, as jobs come and go."""

import re
from collections import Counter
from collections.abc import Iterator

from matchmaking.classad import ClassAd
from matchmaking.engine.machines.slot_ads import without_child_number
from matchmaking.engine.negotiation.slots import divisible
from matchmaking.engine.previews.tenants import machine_of
from matchmaking.engine.simulation.ads import amount, is_claimed, whole
from matchmaking.engine.simulation.reads import Reads
from matchmaking.engine.simulation.setup import Setup
from matchmaking.engine.simulation.slots import Slot, entering

_OF_A_CLAIM = re.compile(
    r"remote.*|preempt(ing|ed).*|accountinggroup|concurrencylimits|job(id|start|universe|retiresat)"
    r"|niceuser|totaljobruntime|retirementtimeremaining|reservedfor|unreservedrequirements"
)


class Site:
    """Starts empty. `claimed` says by name where each job that was running had its place."""

    def __init__(self, setup: Setup, reads: Reads, now: int) -> None:
        self.slots: list[Slot] = []
        self.claimed: dict[str, tuple[Slot, ClassAd]] = {}
        self._outgoing: Counter[str] = Counter()
        closed, outgoing, parents = set(setup.closed), set(setup.outgoing), {}
        for at, ad in enumerate(setup.slots):
            if ad.evaluate("PartitionableSlot") is True:
                parents[ad.text("Name")] = self._slot(ad, reads, at in closed, now)
        for at, ad in enumerate(setup.slots):
            name = ad.text("Name")
            parent = None if at in outgoing else parents.get(without_child_number(name))
            slot = parent or self._slot(ad, reads, at in closed, now)
            if parent is None or ad.evaluate("PartitionableSlot") is True:
                slot.place = at, 0
                self.slots.append(slot)
            else:
                for key, left in parent.left(now).items():
                    parent.ad.own[key] = whole(left + amount(ad, key, now))
            slot.is_outgoing = at in outgoing
            if is_claimed(ad):
                self.claimed[name] = slot, ad
        for slot in parents.values():
            slot.measure(now)
            slot.core_numbers = list(range(min(int(slot.cores), 2**16)))
            slot.count_sockets(now)
        self.cores = sum(slot.cores for slot in self.slots if not slot.is_outgoing)

    def __iter__(self) -> Iterator[Slot]:
        for slot in self.slots:
            yield slot
            if slot.children:
                yield from slot.children.values()

    def begin(self, occupied: set[Slot]) -> None:
        """Once the running jobs have their places."""
        self.slots = [slot for slot in self.slots if not slot.is_outgoing or slot in occupied]
        self._outgoing.update(slot.machine for slot in self.slots if slot.is_outgoing)

    def takes_jobs(self, slot: Slot) -> bool:
        return not slot.is_closed and slot.machine not in self._outgoing

    def release(self, slot: Slot, now: float) -> None:
        if slot.parent:
            slot.parent.take_back(slot, now)
        elif slot.is_outgoing:
            self.slots.remove(slot)
            self._outgoing -= Counter([slot.machine])
        else:
            slot.ad = ClassAd(slot.vacant | entering("Unclaimed", "Idle", now))
            slot.terms = None

    @staticmethod
    def _slot(ad: ClassAd, reads: Reads, is_closed: bool, now: int) -> Slot:
        vacant = {k: it for k, it in reads.narrowed(ad).items() if not _OF_A_CLAIM.fullmatch(k)}
        vacant["currentrank"] = 0.0
        if "unreservedrequirements" in ad:
            vacant["requirements"] = ad["UnreservedRequirements"]
        if is_claimed(ad):
            vacant |= entering("Unclaimed", "Idle", now)
        if jobs_load := amount(ad, "CondorLoadAvg", now):
            owners_load = max(0.0, amount(ad, "LoadAvg", now) - jobs_load)
            vacant |= {"loadavg": owners_load, "condorloadavg": 0.0}
        slot = Slot.of(vacant, machine_of(ad), now)
        slot.is_closed = is_closed
        if ad.evaluate("PartitionableSlot") is True:
            slot.resources = tuple(map(str.lower, divisible(ad.text("MachineResources"))))
        return slot
