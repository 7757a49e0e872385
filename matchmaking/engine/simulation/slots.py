"""One slot of a replay, and the parts that jobs take of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count

from matchmaking.classad import ClassAd
from matchmaking.classad.ad import Stored
from matchmaking.engine.machines.topology import choose_cores, whole_sockets
from matchmaking.engine.simulation.ads import amount, whole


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

    def socket_size(self, now: float) -> int:
        """In cores, or 0 where sockets are not known."""
        return int(amount(self.ad, "CoresPerSocket", now))

    def count_sockets(self, now: float) -> None:
        if size := self.socket_size(now):
            self.ad.own["sockets"] = len(whole_sockets(self.core_numbers, size))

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
        if size := self.socket_size(now):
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
        self.count_sockets(now)
        self.measure(now)


def entering(state: str, activity: str, now: float) -> dict[str, Stored]:
    since = dict.fromkeys(("enteredcurrentstate", "enteredcurrentactivity"), int(now))
    return {"state": state, "activity": activity, **since}
