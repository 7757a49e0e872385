"""The slots of a replay, as jobs come and go."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count

from matchmaking.classad import ClassAd
from matchmaking.classad.ad import Stored
from matchmaking.engine.machines.slot_ads import without_child_number
from matchmaking.engine.machines.topology import choose_cores, whole_sockets
from matchmaking.engine.negotiation.slots import divisible
from matchmaking.engine.previews.tenants import machine_of
from matchmaking.engine.simulation.reads import Reads
from matchmaking.engine.simulation.setup import Setup, amount
from matchmaking.engine.simulation.workload import is_claimed

_OF_A_CLAIM = re.compile(
    r"remote.*|preempt(ing|ed).*|accountinggroup|concurrencylimits|job(id|start|universe|retiresat)"
    r"|niceuser|totaljobruntime|retirementtimeremaining|reservedfor|unreservedrequirements"
)


@dataclass(eq=False, slots=True)
class Slot:
    """A partitionable slot's ad holds what is left of it. Its dynamic slots are `children`."""

    vacant: dict[str, Stored]
    ad: ClassAd
    machine: str
    weight: float
    cores: float
    resources: tuple[str, ...] = ()  # in lower case; only a partitionable slot has any
    parent: "Slot | None" = None
    children: dict[int, "Slot"] = field(default_factory=dict)
    core_numbers: list[int] = field(default_factory=list)  # where sockets are known
    is_closed: bool = False
    is_outgoing: bool = False
    place: tuple[int, int] = (0, 0)  # in a snapshot, where the earlier of equal slots wins
    terms: int | None = None  # as `Reads.terms_of`, until the ad changes

    @property
    def has_policy(self) -> bool:
        return bool(self.resources) and "consumptioncpus" in self.vacant

    @property
    def has_room(self) -> bool:
        return self.cores >= 1 or not self.resources or self.has_policy

    @classmethod
    def of(cls, vacant: dict[str, Stored], machine: str, now: float) -> "Slot":
        slot = cls(vacant, ClassAd(vacant), machine, 0, 0)
        slot.measure(now)
        return slot

    def measure(self, now: float) -> None:
        self.terms = None
        self.cores = amount(self.ad, "Cpus", now, 1)
        self.weight = amount(self.ad, "SlotWeight", now, self.cores)

    def left(self, now: float) -> dict[str, float]:
        return {name: amount(self.ad, name, now) for name in self.resources}

    def carve(self, takes: Mapping[str, float], now: float) -> "Slot":
        asked = {name.lower(): size for name, size in takes.items()}
        taken = {name: whole(asked.get(name, 0)) for name in self.resources}
        number = next(number for number in count(1) if number not in self.children)
        prefix, at, host = self.ad.text("Name").partition("@")
        vacant = self.vacant | taken | {f"totalslot{name}": size for name, size in taken.items()}
        vacant |= {"name": f"{prefix}_{number}{at}{host}", "slottype": "Dynamic"}
        vacant["dynamicslot"] = vacant.pop("partitionableslot")
        child = self.children[number] = Slot.of(vacant, self.machine, now)
        child.parent, child.is_closed, child.place = self, self.is_closed, (self.place[0], number)
        if size := int(amount(self.ad, "CoresPerSocket", now)):
            wanted = int(child.cores), int(taken.get("sockets", 0))
            child.core_numbers = choose_cores(self.core_numbers, size, *wanted, ()) or []
            self.core_numbers = [it for it in self.core_numbers if it not in child.core_numbers]
        self._adjust(child, -1, now)
        return child

    def take_back(self, child: "Slot", now: float) -> None:
        self.children = {number: it for number, it in self.children.items() if it is not child}
        self.core_numbers += child.core_numbers
        self._adjust(child, 1, now)

    def _adjust(self, child: "Slot", sign: int, now: float) -> None:
        for name, left in self.left(now).items():
            self.ad.own[name] = whole(left + sign * amount(child.ad, name, now))
        if size := int(amount(self.ad, "CoresPerSocket", now)):
            self.ad.own["sockets"] = len(whole_sockets(self.core_numbers, size))
        self.measure(now)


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
            if size := int(amount(slot.ad, "CoresPerSocket", now)):
                slot.ad.own["sockets"] = len(whole_sockets(slot.core_numbers, size))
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


def entering(state: str, activity: str, now: float) -> dict[str, Stored]:
    since = dict.fromkeys(("enteredcurrentstate", "enteredcurrentactivity"), int(now))
    return {"state": state, "activity": activity, **since}


def whole(number: float) -> float:
    return int(number) if number == int(number) else number
