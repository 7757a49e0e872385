"""A pool's settings by scope. A machine's win over the pool's, and extend them with $(NAME)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from matchmaking.classad import Conditional, Literal, parse
from matchmaking.engine.machine_policy import MachinePolicy
from matchmaking.engine.policy import Policy
from matchmaking.engine.pool_settings import PoolSettings
from matchmaking.engine.setting_values import text_of
from matchmaking.engine.slot_ads import detected_macros
from matchmaking.formats.config.defaults import DEFAULTS, IMPLIED
from matchmaking.formats.macros import Macros
from matchmaking.formats.old_spellings import modern_expression, modern_name
from matchmaking.formats.protocol import Hardware

Settings = Mapping[str, str]

# Stands in where settings are read with no machine at hand. Any sane layout fits it.
ANY_MACHINE = Hardware(
    cpus=256,
    memory_mb=2**24,
    disk_kb=2**40,
    gpu_ids=[f"GPU{number}" for number in range(64)],
    arch="X86_64",
    opsys="LINUX",
    opsys_name="Linux",
    opsys_major_version=0,
)
JUST_PREEMPTED = parse("MY.PreemptedOwner =?= TARGET.Owner")
BASE = DEFAULTS | IMPLIED | detected_macros("any", ANY_MACHINE)


def merged(settings: Settings, changes: Mapping[str, str | None]) -> dict[str, str]:
    """Names ignore case, and a change to None takes the setting away."""
    changed = {modern_name(name).lower(): (name, text) for name, text in changes.items()}
    kept = {k: text for k, text in settings.items() if modern_name(k).lower() not in changed}
    return kept | {name: text for name, text in changed.values() if text is not None}


@dataclass(frozen=True)
class Scopes:
    """Where a method takes a machine's name, None stands for the whole pool.

    It caches as it is read, so threads do not share one.
    """

    pool: Settings = field(default_factory=dict)
    machines: Mapping[str, Settings] = field(default_factory=dict)
    _policies: dict[object, MachinePolicy] = field(default_factory=dict, init=False, compare=False)

    def own(self, machine: str | None) -> Settings:
        return self.pool if machine is None else self.machines.get(machine, {})

    def replacing(self, machine: str | None, settings: Settings) -> "Scopes":
        if machine is None:
            return Scopes(settings, self.machines)
        return Scopes(self.pool, {**self.machines, machine: settings})

    def layers(self, machine: str) -> Sequence[Settings]:
        """The typed settings that bear on a machine, widest first."""
        return [self.pool, self.own(machine)]

    def macros(self, machine: str | None = None) -> Macros:
        """The settings in force, with a stand-in for the machine's hardware."""
        own = self.machines.get(machine) if machine else None
        return _layered(self._pool_macros, own) if own else self._pool_macros

    def for_machine(self, name: str, hardware: Hardware) -> MachinePolicy:
        own, detected = self.machines.get(name, {}), detected_macros(name, hardware)
        if not own and not self._reads_host_name:
            del detected["HOSTNAME"], detected["FULL_HOSTNAME"]
        key = tuple(detected.values())
        if key not in self._policies:
            macros = _layered(_layered(Macros(BASE | detected), self.pool), own)
            self._policies[key] = MachinePolicy(macros)
        return self._policies[key]

    @cached_property
    def negotiator(self) -> Policy:
        macros = self._pool_macros
        texts = {name.upper(): text_of(macros, name) for name in macros.names()}
        policy = Policy.from_settings(texts)
        # Cycles are prompt, so two users who may preempt each other would do it without end.
        guarded = Conditional(JUST_PREEMPTED, Literal(False), policy.preemption_requirements)
        return replace(policy, preemption_requirements=guarded)

    @cached_property
    def settings(self) -> PoolSettings:
        return PoolSettings.read(self._pool_macros)

    @cached_property
    def _pool_macros(self) -> Macros:
        return _layered(Macros(BASE), self.pool)

    @cached_property
    def _reads_host_name(self) -> bool:
        return any("hostname" in text.lower() for text in self.pool.values())


def _layered(wider: Macros, settings: Settings) -> Macros:
    macros = wider.copy()
    for name, text in settings.items():
        macros.define(modern_name(name), modern_expression(text))
    return macros
