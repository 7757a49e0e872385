"""A pool as a folder of ads and a config file."""

import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from matchmaking.classad import ClassAd, as_number
from matchmaking.engine.fair_share.usage import BEST_REAL_PRIORITY
from matchmaking.engine.machines.slot_ads import detected_macros
from matchmaking.engine.negotiation.snapshot import Snapshot, Standing
from matchmaking.engine.settings.config_import import OUR_SUBSYSTEMS
from matchmaking.engine.settings.negotiator import Policy, SettingError, false_limits
from matchmaking.engine.settings.values import text_of
from matchmaking.formats.ads.long import read_long
from matchmaking.formats.config.defaults import DEFAULTS
from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.formats.macros import Macros
from matchmaking.formats.text import decode
from poolweb.agent.machine import measure_hardware
from poolweb.cli.config_files import ConfigFiles

DEFAULT_DOMAIN = "example.org"
OWN_PREFIX = "negotiator."  # NEGOTIATOR.NAME wins over NAME


@dataclass(frozen=True)
class FolderConfig:
    path: Path
    macros: Macros
    places: Mapping[str, Place] = field(default_factory=dict)  # by lower-case name
    notices: list[Notice] = field(default_factory=list)

    def typed(self) -> dict[str, str]:
        """Unexpanded, and without the daemons' prefixes."""
        names = sorted(self.macros.names(), key=lambda name: "." in name)
        return {_plain(name).upper(): self.macros.raw(name) or "" for name in names}

    def edited(self, changes: Mapping[str, str]) -> "FolderConfig":
        """As if the changes were its last lines, for every daemon."""
        macros = self.macros.copy()
        for name, text in changes.items():
            prefixed = [it for it in macros.names() if _plain(it).lower() == name.lower()]
            for each in {name.lower(), *map(str.lower, prefixed)}:
                macros.define(each, text)
        return replace(self, macros=macros)

    @property
    def warnings(self) -> list[Notice]:
        return self.notices + [
            Notice(self.place_of(name), f"{name.upper()} is no concurrency limit.")
            for name in sorted(false_limits(self._expanded))
        ]

    def policy(self) -> Policy:
        """Raises SettingError."""
        unread = false_limits(self._expanded)
        return Policy.from_settings({k: it for k, it in self._expanded.items() if k not in unread})

    def place_of(self, name: str) -> Place:
        plain = self.places.get(name.lower(), Place(str(self.path)))
        return self.places.get(OWN_PREFIX + name.lower(), plain)

    def refusal(self, error: SettingError) -> FormatError:
        return FormatError(self.place_of(error.name), str(error))

    @cached_property
    def _expanded(self) -> dict[str, str]:
        names = sorted(map(str.lower, self.macros.names()), key=lambda name: "." in name)
        return {name.removeprefix(OWN_PREFIX): text_of(self.macros, name) for name in names}


def read_config(folder: Path) -> FolderConfig:
    path = folder / "condor_config"
    if not path.exists():
        return FolderConfig(path, Macros(DEFAULTS))
    built_in = detected_macros(socket.gethostname(), measure_hardware(folder, None))
    config = ConfigFiles(str(path)).read(Macros(DEFAULTS | built_in, environ=os.environ))
    config.knobs()  # Refuses, at its line, a macro that cannot be expanded.
    return FolderConfig(path, config.macros, config.places, config.warnings)


def read_snapshot(folder: Path, policy: Policy) -> Snapshot:
    slots, jobs = (_ads(folder / name) for name in ("slots.ads", "jobs.ads"))
    priorities = folder / "userprio.ads"
    users = _ads(priorities) if priorities.exists() else []
    standings = {
        name: _standing(ad, policy)
        for ad in users
        if isinstance(name := ad.evaluate("Name"), str) and "@" in name
    }
    names = (name for job in jobs if isinstance(name := job.evaluate("User"), str) and "@" in name)
    known = next(names, None) or next(iter(standings), DEFAULT_DOMAIN)
    return Snapshot(slots, jobs, standings, domain=known.rpartition("@")[2])


def _plain(name: str) -> str:
    prefixed = OUR_SUBSYSTEMS.fullmatch(name)
    return prefixed[1] if prefixed else name


def _standing(ad: ClassAd, policy: Policy) -> Standing:
    priority, factor, floor, ceiling = (
        as_number(ad.evaluate(name)) for name in ("Priority", "PriorityFactor", "Floor", "Ceiling")
    )
    factor = factor or policy.default_factor
    return Standing(
        priority=priority or BEST_REAL_PRIORITY * factor,
        factor=factor,
        floor=floor or 0,
        ceiling=None if ceiling is None or ceiling < 0 else ceiling,
    )


def _ads(path: Path) -> list[ClassAd]:
    try:
        text = decode(path.read_bytes(), str(path))
    except FileNotFoundError:
        raise FormatError(Place(str(path)), "there is no such file") from None
    except OSError as error:
        raise FormatError(Place(str(path)), f"it cannot be read: {error.strerror}") from None
    return list(read_long(text, str(path)))
