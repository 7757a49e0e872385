"""Which machines can run which programs.

A job names its platforms once. A slot says what it runs each time that it is read, from its
machine's present facts and the pool's table, so neither goes stale when the other changes.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.values import text_of
from matchmaking.formats.executables import Platform, Release
from matchmaking.formats.macros import Macros
from matchmaking.formats.protocol import Hardware

TABLE, USUAL = "PLATFORM_COMPATIBILITY", "DEFAULT_JOB_PLATFORM"
ANY = "ANY"
MAX_PLATFORMS = 32

_ALIASES = {
    **dict.fromkeys(("MACOS", "DARWIN"), "OSX"),
    **dict.fromkeys(("X86", "I386", "I686"), "INTEL"),
    **dict.fromkeys(("AMD64", "X64"), "X86_64"),
    **dict.fromkeys(("ARMV6L", "ARMV7L"), "ARM"),
    **dict.fromkeys(("POWERPC", "POWER_MACINTOSH"), "PPC"),
    "ARM64": "AARCH64",
}
_NAME, _RELEASE = r"([A-Za-z][\w-]{0,39})", r"(\d{1,3}(?:\.\d{1,3}){0,2})"
_PLATFORM = re.compile(rf"{_NAME} {_NAME}(?: {_RELEASE})?", re.A)
_ROW = re.compile(
    rf"{_NAME} {_NAME} runs {_NAME} (natively|emulated|if-detected)(?: until {_RELEASE})?",
    re.A | re.I,
)


def parse_platforms(text: str) -> tuple[Platform, ...]:
    """Empty for "any". Raises ValueError."""
    if text.strip().upper() == ANY:
        return ()
    found = [_PLATFORM.fullmatch(" ".join(part.split())) for part in text.split(",")]
    if not all(found) or len(found) > MAX_PLATFORMS:
        raise ValueError(
            f'must be "any", or up to {MAX_PLATFORMS} of OpSys, Arch and perhaps the oldest'
            ' release, as in "OSX PPC 10.3, LINUX X86_64"'
        )
    return tuple(Platform(_name(it[1]), _name(it[2]), _release(it[3])) for it in found if it)


def describe(platforms: tuple[Platform, ...]) -> str:
    return ", ".join(map(str, platforms)) or ANY.lower()


def platform_of(opsys: str, arch: str) -> Platform:
    return Platform(_name(opsys), _name(arch))


def release_number(release: Release) -> int:
    """10.4.11 is 10004011."""
    major, minor, patch = (*release, 0, 0, 0)[:3]
    return (major * 1000 + minor) * 1000 + patch


def _name(text: str) -> str:
    """One spelling for each system and CPU, fit to be part of an attribute's name."""
    name = re.sub(r"\W", "_", text[:40], flags=re.A).upper()
    return _ALIASES.get(name, name) if name[:1].isalpha() else f"X{name[:39]}"


def _release(text: str | None) -> Release:
    found = re.match(_RELEASE, text or "", re.A)
    return tuple(map(int, found[0].split("."))) if found else ()


class Row(NamedTuple):
    """Machines of one system and CPU run that system's programs for another CPU."""

    opsys: str
    arch: str
    guest: str
    how: str
    until: Release

    def guests(self, machine: Platform, detected: frozenset[str]) -> frozenset[str]:
        fits = self.opsys in (ANY, machine.opsys) and self.arch in (ANY, machine.arch)
        if not fits or machine.release[: len(self.until)] > self.until:
            return frozenset()
        if self.how == "if-detected":
            return detected if self.guest == ANY else detected & {self.guest}
        return frozenset({self.guest})


@dataclass(frozen=True, slots=True)
class PlatformRules:
    rows: tuple[Row, ...]
    usual: tuple[Platform, ...] | None  # None: that of most machines

    @classmethod
    def read(cls, macros: Macros) -> Self:
        lines = (line.partition("#")[0] for line in text_of(macros, TABLE).splitlines())
        rows = [" ".join(part.split()) for line in lines for part in line.split(";")]
        usual = text_of(macros, USUAL).strip('"')
        try:
            platforms = parse_platforms(usual) if usual else None
        except ValueError as error:
            raise SettingError(USUAL, str(error)) from None
        return cls(tuple(map(_row, filter(None, rows))), platforms)

    def slot_attributes(self, hardware: Hardware) -> Mapping[str, str | float]:
        facts = hardware.opsys, hardware.arch, hardware.os_release, tuple(hardware.emulates)
        return _slot_attributes(self.rows, *facts)


def _row(text: str) -> Row:
    found = _ROW.fullmatch(text)
    if not found:
        form = "OPSYS ARCH runs ARCH natively|emulated|if-detected [until RELEASE]"
        raise SettingError(TABLE, f"the row {text[:80]!r} does not have the form {form}")
    opsys, arch, guest = map(_name, found.groups()[:3])
    if guest == ANY and found[4].lower() != "if-detected":
        raise SettingError(TABLE, f"the row {text[:80]!r} must name a CPU, or say if-detected")
    return Row(opsys, arch, guest, found[4].lower(), _release(found[5]))


@lru_cache(maxsize=1024)
def _slot_attributes(
    rows: tuple[Row, ...], opsys: str, arch: str, release: str, emulates: tuple[str, ...]
) -> Mapping[str, str | float]:
    machine = Platform(_name(opsys), _name(arch), _release(release))
    detected = frozenset(map(_name, emulates))
    native, emulated = {machine.arch, ANY}, set[str]()
    for row in rows:
        (native if row.how == "natively" else emulated).update(row.guests(machine, detected))
    attributes: dict[str, str | float] = {
        f"Runs_{machine.opsys}_{each}": "natively" if each in native else "emulated"
        for each in sorted(native | emulated)
    }
    if machine.release:
        attributes |= {
            "OpSysRelease": release,
            "OpSysReleaseNumber": release_number(machine.release),
        }
    return attributes
