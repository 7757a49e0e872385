"""Sockets and cores. A machine's cores are numbered from 0, socket after socket."""

from collections.abc import Collection, Iterable
from itertools import chain

from matchmaking.engine.settings.values import number
from matchmaking.formats.macros import Macros
from matchmaking.formats.protocol import Hardware


def socket_size(macros: Macros, hardware: Hardware, cpus: int) -> int:
    """Where the cores on offer are not the ones that the agent found, they count as one socket."""
    sizes = {len(socket) for socket in hardware.sockets}
    found = min(sizes) if len(sizes) == 1 and len(_system_numbers(hardware)) == cpus else cpus
    return min(cpus, int(number(macros, "CORES_PER_SOCKET", found)))


def by_socket(cores: Iterable[int], size: int) -> list[list[int]]:
    sockets: dict[int, list[int]] = {}
    for core in sorted(cores):
        sockets.setdefault(core // size, []).append(core)
    return list(sockets.values())


def whole_sockets(cores: Collection[int], size: int) -> list[list[int]]:
    if len(cores) < size:
        return []
    return [socket for socket in by_socket(cores, size) if len(socket) == size]


def choose_cores(
    free: Collection[int], size: int, count: int, sockets: int, spared: Collection[int]
) -> list[int] | None:
    """`count` cores, with `sockets` whole ones among them. `spared` ones are taken last.

    Loose cores go first, so that sockets stay whole for as long as they can.
    """
    whole = sorted(whole_sockets(free, size), key=lambda socket: socket[0] in spared)[:sockets]
    chosen = list(chain(*whole))
    rest = by_socket(set(free).difference(chosen), size)
    rest.sort(key=lambda socket: (socket[0] in spared, len(socket)))
    cores = [*chosen, *chain(*rest)][:count]
    return sorted(cores) if len(whole) == sockets and len(cores) == count else None


def pinned_to(cores: Iterable[int], hardware: Hardware, cpus: int) -> list[int]:
    """The system's numbers of these cores; none if the machine offers other cores than it has."""
    numbers = _system_numbers(hardware)
    if not hardware.can_pin or hardware.slots or len(numbers) != cpus:
        return []
    return [numbers[core] for core in cores if core < cpus]


def _system_numbers(hardware: Hardware) -> list[int]:
    return list(chain(*hardware.sockets))
