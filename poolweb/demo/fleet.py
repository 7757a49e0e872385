"""The demo's machines. The first word of a name says which situation it belongs to."""

from collections.abc import Iterator
from datetime import datetime
from zlib import crc32

from matchmaking.formats.protocol import Hardware, Readings

LINUX = Hardware(
    cpus=4,
    memory_mb=16384,
    disk_kb=500 * 2**20,
    arch="X86_64",
    opsys="LINUX",
    opsys_name="Debian",
    opsys_major_version=12,
    os_release="2.36",
    kflops=2_000_000,
    can_switch_accounts=True,
    can_pin=True,
)
DESKTOP = "desktop"
FAILING = "farm-159"
SILENT = "farm-160"
OWNERS_ROUND_SECONDS = 3600
OWNER_STAYS_SECONDS = 900


def _like(model: Hardware, **changes: object) -> Hardware:
    return model.model_copy(update=changes)


def _mac(arch: str, release: str, *emulates: str) -> Hardware:
    system = {"opsys": "OSX", "opsys_name": "macOS", "opsys_major_version": 10}
    return _like(LINUX, cpus=2, arch=arch, os_release=release, emulates=list(emulates), **system)


def _numbered(name: str, count: int, hardware: Hardware) -> Iterator[tuple[str, Hardware]]:
    return ((f"{name}-{n:0{len(str(count))}}", hardware) for n in range(1, count + 1))


FLEET = dict(
    [
        *_numbered("farm", 160, LINUX),
        *_numbered("mac-ppc-10.3", 3, _mac("PPC", "10.3")),
        *_numbered("mac-ppc-10.4", 3, _mac("PPC", "10.4")),
        *_numbered("mac-intel-10.4", 3, _mac("INTEL", "10.4")),
        *_numbered("mac-rosetta-10.4", 3, _mac("INTEL", "10.4", "PPC")),
        *_numbered("sockets", 3, _like(LINUX, sockets=[[0, 1], [2, 3]])),
        *_numbered("fill-fast", 4, _like(LINUX, kflops=4_000_000)),
        *_numbered("fill-medium", 4, _like(LINUX, kflops=3_000_000)),
        *_numbered("fill-slow", 4, _like(LINUX, kflops=1_000_000)),
        *_numbered("lane", 3, _like(LINUX, slots=4)),
        *_numbered("priority", 2, _like(LINUX, cpus=2, slots=2)),
        *_numbered(DESKTOP, 8, _like(LINUX, cpus=2, slots=1)),
    ]
)


def named(first_word: str) -> list[str]:
    return [name for name in FLEET if name.startswith(f"{first_word}-")]


def readings_of(name: str, jobs_load: float, now: datetime) -> Readings:
    """A desktop's owner comes by once an hour, each at a minute of their own."""
    if not name.startswith(DESKTOP):
        return Readings(load_avg=jobs_load, keyboard_idle=7 * 86400)
    since_arrival = (int(now.timestamp()) + crc32(name.encode())) % OWNERS_ROUND_SECONDS
    away = max(0, since_arrival - OWNER_STAYS_SECONDS)
    return Readings(load_avg=jobs_load + (0 if away else 0.8), keyboard_idle=away)
