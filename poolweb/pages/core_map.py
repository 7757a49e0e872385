"""A machine's sockets and cores, with what each is doing."""

from dataclasses import dataclass

from matchmaking.engine.machines.topology import by_socket
from matchmaking.models import Machine, Reservation, Slot

# Beyond this a drawing tells nobody anything.
MAX_CORES = 1024


@dataclass
class Core:
    number: int
    job: str = ""
    is_reserved: bool = False


@dataclass(frozen=True)
class CoreMap:
    sockets: list[list[Core]]
    reservations: list[Reservation]


def core_map(machine: Machine) -> CoreMap:
    slots = list(machine.slots.select_related("reservation__job__submission"))
    cores = {n: Core(n, slot.claim.get("JobId", "")) for slot in slots for n in slot.cores}
    reserved = [slot for slot in slots if hasattr(slot, "reservation")]
    for slot in reserved:
        for number in _reserved_cores(slot):
            cores[number].is_reserved = True
    size = slots[0].ad["CoresPerSocket"] if 0 < len(cores) <= MAX_CORES else 0
    sockets = [[cores[n] for n in socket] for socket in by_socket(cores, size)] if size else []
    return CoreMap(sockets, [slot.reservation for slot in reserved])


def _reserved_cores(slot: Slot) -> list[int]:
    wanted = slot.reservation
    return list(wanted.cores or slot.cores[: wanted.amounts["Cpus"]])
