"""A pool's settings by scope. The narrower wins, and extends the wider with $(NAME)."""

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import takewhile
from typing import TypedDict

from matchmaking.classad import Conditional, Literal, parse
from matchmaking.engine.machines.slot_ads import detected_macros
from matchmaking.engine.settings.machine import MachinePolicy
from matchmaking.engine.settings.machine_groups import Group, groups_holding
from matchmaking.engine.settings.negotiator import Policy
from matchmaking.engine.settings.pool import PoolSettings
from matchmaking.engine.settings.slot_scope import slot_tests
from matchmaking.engine.settings.values import text_of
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
SCOPES_REMEMBERED = 3
JUST_PREEMPTED = parse("MY.PreemptedOwner =?= TARGET.Owner")
BASE = DEFAULTS | IMPLIED | detected_macros("any", ANY_MACHINE)


def merged(settings: Settings, changes: Mapping[str, str | None]) -> dict[str, str]:
    """Names ignore case, and a change to None takes the setting away."""
    changed = {modern_name(name).lower(): (name, text) for name, text in changes.items()}
    kept = {k: text for k, text in settings.items() if modern_name(k).lower() not in changed}
    return kept | {name: text for name, text in changed.values() if text is not None}


class ScopeKeywords(TypedDict):
    machine: str | None
    group: str | None
    slot: int | None


@dataclass(frozen=True, slots=True)
class PolicyScope:
    """The whole pool, a machine group, a machine, or one slot of a machine."""

    machine: str | None = None
    group: str | None = None
    slot: int | None = None

    def __str__(self) -> str:
        if self.slot:
            return f"slot {self.slot} of {self.machine}"
        return f"group {self.group}" if self.group else self.machine or "the whole pool"

    @property
    def is_pool(self) -> bool:
        return self == WHOLE_POOL

    @property
    def keywords(self) -> ScopeKeywords:
        """As services take it."""
        return {"machine": self.machine, "group": self.group, "slot": self.slot}


WHOLE_POOL = PolicyScope()
# A machine's name stands for its scope, and None for the whole pool.
AnyScope = PolicyScope | str | None


def as_scope(scope: AnyScope) -> PolicyScope:
    return scope if isinstance(scope, PolicyScope) else PolicyScope(machine=scope)


@dataclass(frozen=True)
class Scopes:
    """It caches as it is read, so threads do not share one."""

    pool: Settings = field(default_factory=dict)
    machines: Mapping[str, Settings] = field(default_factory=dict)
    groups: Mapping[str, Settings] = field(default_factory=dict)
    slots: Mapping[str, Mapping[int, Settings]] = field(default_factory=dict)  # by machine
    grouping: Sequence[Group] = ()  # a later group wins over an earlier one
    given: Settings = field(default_factory=dict)  # a real negotiator's own, under the pool's
    _policies: dict[object, MachinePolicy] = field(default_factory=dict, init=False, compare=False)

    def own(self, scope: AnyScope) -> Settings:
        at = as_scope(scope)
        if at.group:
            return self.groups.get(at.group, {})
        if at.machine and at.slot:
            return self.slots.get(at.machine, {}).get(at.slot, {})
        return self.machines.get(at.machine, {}) if at.machine else self.pool

    def replacing(self, scope: AnyScope, settings: Settings) -> "Scopes":
        at = as_scope(scope)
        if at.group:
            return replace(self, groups={**self.groups, at.group: settings})
        if at.machine and at.slot:
            slots = {**self.slots.get(at.machine, {}), at.slot: settings}
            return replace(self, slots={**self.slots, at.machine: slots})
        if at.machine:
            return replace(self, machines={**self.machines, at.machine: settings})
        return replace(self, pool=settings)

    def narrower(self) -> list[PolicyScope]:
        """The groups, machines and slots that have settings of their own."""
        found = [PolicyScope(group=group.name) for group in self.grouping]
        for name in sorted({*self.machines, *self.slots}):
            found += [PolicyScope(name, slot=n) for n in (None, *sorted(self.slots.get(name, {})))]
        return [scope for scope in found if self.own(scope)]

    def chain(self, scope: AnyScope) -> list[PolicyScope]:
        """The scopes that it inherits from, widest first, and then itself."""
        at = as_scope(scope)
        if at.group:
            return [WHOLE_POOL, *self._groups_around(at.group), at]
        if at.machine is None:
            return [WHOLE_POOL]
        groups = (PolicyScope(group=it.name) for it in self.grouping if at.machine in it.members)
        return [WHOLE_POOL, *groups, PolicyScope(at.machine), *([at] if at.slot else [])]

    def layers(self, machine: str) -> Sequence[Settings]:
        """The settings that bear on a machine, widest first. Its slots' come as tests of SlotID."""
        typed = [self.own(scope) for scope in self.chain(machine)]
        if machine not in self.slots:
            return typed
        return [*typed, slot_tests(self.macros(machine), self.slots[machine])]

    def macros(self, scope: AnyScope = None) -> Macros:
        """The settings in force, with a stand-in for hardware. A machine's lack its slots' own."""
        layers = filter(None, map(self.own, self.chain(scope)[1:]))
        return reduce(layered, layers, self._pool_macros)

    def for_machine(self, name: str, hardware: Hardware) -> MachinePolicy:
        own, slots = self.machines.get(name, {}), self.slots.get(name, {})
        groups = [it for it in groups_holding(self.grouping, name, hardware) if it in self.groups]
        detected = detected_macros(name, hardware)
        if not own and not slots and not self._reads_host_name:
            del detected["HOSTNAME"], detected["FULL_HOSTNAME"]
        key = tuple(detected.values()), tuple(groups)
        if key not in self._policies:
            layers = [self.pool, *(self.groups[group] for group in groups), own]
            macros = reduce(layered, layers, Macros(BASE | detected))
            self._policies[key] = MachinePolicy(layered(macros, slot_tests(macros, slots)))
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
        return reduce(layered, (self.given, self.pool), Macros(BASE))

    @cached_property
    def _reads_host_name(self) -> bool:
        shared = (self.pool, *self.groups.values())
        return any("hostname" in text.lower() for each in shared for text in each.values())

    def _groups_around(self, name: str) -> list[PolicyScope]:
        """The earlier groups that hold all of its machines."""
        members = next((group.members for group in self.grouping if group.name == name), None)
        earlier = takewhile(lambda group: group.name != name, self.grouping)
        return [PolicyScope(group=it.name) for it in earlier if members and members <= it.members]


class _Remembered(threading.local):
    def __init__(self) -> None:
        self.latest: deque[Scopes] = deque(maxlen=SCOPES_REMEMBERED)


_remembered = _Remembered()


def remembered(scopes: Scopes) -> Scopes:
    """An equal one that this thread has had before, whose settings need no parsing again."""
    for each in _remembered.latest:
        if each == scopes:
            return each
    # A second reading of these would draw other numbers.
    if "$random_" not in repr(scopes).lower():
        _remembered.latest.appendleft(scopes)
    return scopes


def layered(wider: Macros, settings: Settings) -> Macros:
    macros = wider.copy()
    for name, text in settings.items():
        macros.define(modern_name(name), modern_expression(text))
    return macros
