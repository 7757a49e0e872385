"""An edit laid over dumped slots, which carry their own Start, Rank and so on."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce

from matchmaking.classad import (
    ERROR,
    UNDEFINED,
    Attribute,
    Binary,
    ClassAd,
    ClassAdSyntaxError,
    Expr,
    Literal,
    as_expr,
    as_number,
    parse,
    references,
    unparse,
)
from matchmaking.classad.ad import Stored
from matchmaking.classad.columns import fingerprint
from matchmaking.engine.clauses import clauses_of
from matchmaking.engine.machines.slot_states import retirement_left
from matchmaking.engine.previews.tenants import Tenant, machine_of
from matchmaking.engine.settings.checks import SLOT_PREFIX
from matchmaking.engine.settings.machine import SLOT_SETTINGS, MachinePolicy
from matchmaking.engine.settings.scopes import BASE, Scopes, Settings
from matchmaking.engine.settings.values import text_of
from matchmaking.formats.macros import Macros
from matchmaking.formats.old_spellings import modern_expression, modern_name

LAYOUT_SETTING = re.compile(
    r"NUM_CPUS|MEMORY|RESERVED_(MEMORY|DISK)|NUM_SLOTS(_TYPE_\d+)?|CORES_PER_SOCKET|DETECTED_\w+"
    r"|SLOT_TYPE_\d+(_PARTITIONABLE|_NAME_PREFIX)?|MACHINE_RESOURCE_\w+",
    re.I,
)
# The attributes that stand in for what a startd detects.
DETECTED = {
    **dict.fromkeys(("DETECTED_CPUS", "DETECTED_CORES", "DETECTED_PHYSICAL_CPUS"), "DetectedCpus"),
    "DETECTED_MEMORY": "DetectedMemory",
    "NUM_CPUS": "TotalCpus",
    "ARCH": "Arch",
    "OPSYS": "OpSys",
    "OPSYSANDVER": "OpSysAndVer",
    **dict.fromkeys(("HOSTNAME", "FULL_HOSTNAME"), "Machine"),
}
_OF_THE_LAYOUT = ("MachineResources", "WithinResourceLimits")
_ATTRIBUTES = {setting.lower(): attribute for setting, attribute in SLOT_SETTINGS.items()}
_MACRO_USE = re.compile(r"(?<!\$)\$\((\w+)(?::[^()]*)?\)")
# Holds the place of a slot's own value while the macros, which many slots share, are expanded.
_OWN = re.compile(r"\b__own_(\w+)")

Changes = Mapping[str, Stored]


@dataclass
class Overlay:
    """Call it on a dump's slots for those under the edit. `tenants_of` finds their running jobs."""

    before: Scopes
    after: Scopes
    now: float
    tenants_of: Callable[[Sequence[ClassAd]], Iterable[Tenant]]
    _edits: dict[Hashable, "_Edit"] = field(default_factory=dict, init=False)

    def __call__(self, slots: Sequence[ClassAd]) -> list[ClassAd]:
        edited = [
            ClassAd(changes, slot) if changes else slot
            for slot, changes in zip(slots, self.changes_of_each(slots), strict=True)
        ]
        for tenant in self.tenants_of(slots):
            if edited[tenant.slot] is not slots[tenant.slot]:
                self._review_claim(tenant, slots[tenant.slot], edited[tenant.slot])
        return edited

    def warnings(self, slots: Sequence[ClassAd]) -> list[str]:
        """What the dump cannot show of the edit."""
        sentences = self.layout_warnings(slots)
        known = {tenant.slot for tenant in self.tenants_of(slots)}
        unknown = sum(
            not {"Rank", "PREEMPT", "MaxJobRetirementTime"}.isdisjoint(changes)
            for at, (slot, changes) in enumerate(
                zip(slots, self.changes_of_each(slots), strict=True)
            )
            if at not in known and slot.lookup("remoteuser")
        )
        if unknown:
            sentences.append(
                f"The dump lacks the job on {unknown:,} claimed slot{'s' * (unknown > 1)}. "
                "Such a job keeps its rank and retirement time, and PREEMPT is not tried on it."
            )
        return sentences

    def changes_of_each(self, slots: Sequence[ClassAd]) -> list[Changes]:
        pairs = zip(slots, self._edit_of_each(slots), strict=True)
        return [edit.changes(slot) for slot, edit in pairs]

    def layout_warnings(self, slots: Sequence[ClassAd]) -> list[str]:
        names = {name for edit in set(self._edit_of_each(slots)) for name in edit.layout_changes}
        return [
            f"{name} cannot be previewed on a dump: its slots stay as they are."
            for name in sorted(names)
        ]

    def _review_claim(self, tenant: Tenant, old: ClassAd, new: ClassAd) -> None:
        """Left at its old rank, a job would be preempted by jobs just like it."""
        was, rank = (slot.evaluate("Rank", tenant.job, now=self.now) for slot in (old, new))
        if "rank" in new.own or rank != was:
            new["CurrentRank"] = float(as_number(rank) or 0)
        if "maxjobretirementtime" in new.own:
            left = retirement_left(new, tenant.job, tenant.tenancy.run_seconds, self.now)
            new["RetirementTimeRemaining"] = int(left)

    def _edit_of_each(self, slots: Sequence[ClassAd]) -> list["_Edit"]:
        by_machine: dict[str, _Edit] = {}
        names = list(map(machine_of, slots))
        for name, slot in zip(names, slots, strict=True):
            if name not in by_machine:
                by_machine[name] = self._edit_on(name, slot)
        return [by_machine[name] for name in names]

    def _edit_on(self, machine: str, slot: ClassAd) -> "_Edit":
        old, new = (_entries(scopes.layers(machine)) for scopes in (self.before, self.after))
        detected = {
            macro: str(value).partition(".")[0] if macro == "HOSTNAME" else str(value)
            for macro in _detected_in(old + new)
            if isinstance(value := slot.evaluate(DETECTED[macro]), str | int | float)
        }
        key = old, new, tuple(detected.items())
        if key not in self._edits:
            self._edits[key] = _Edit(old, new, BASE | detected)
        return self._edits[key]


def layout_settings(macros: Macros) -> dict[str, str]:
    """The settings that divide a machine into slots, expanded, by upper-case name."""
    names = filter(LAYOUT_SETTING.fullmatch, macros.names())
    return {name.upper(): text_of(macros, name) for name in names}


def is_advertised(name: str) -> bool:
    """Whether slots advertise it, so that $(NAME) in an edit stands for their own."""
    return _own(name) is not None


_Entries = tuple[tuple[str, str], ...]


class _Edit:
    """For the machines that have the same settings."""

    def __init__(self, old: _Entries, new: _Entries, base: Mapping[str, str]) -> None:
        def policy(entries: Iterable[tuple[str, str]]) -> MachinePolicy:
            macros = Macros(base)
            for name, text in entries:
                macros.define(modern_name(name), modern_expression(text))
            return MachinePolicy(macros)

        typed = set(new) - set(old)
        names = {modern_name(name).lower() for name, _ in typed}
        marked = [(k, _marked(k, text, names) if (k, text) in typed else text) for k, text in new]
        self._old, self._new = policy(old), policy(marked)
        # START = true changes no default, yet it replaces what the slot has.
        self._unedited = policy(
            (name, (entry in typed and _own(name)) or text)
            for entry, (name, text) in zip(new, marked, strict=True)
        )
        self._changed: dict[Hashable, tuple[dict[str, Expr], dict[str, Expr], list[str]]] = {}
        self._changes: dict[Hashable, Changes] = {}

    @cached_property
    def layout_changes(self) -> set[str]:
        old, new = (layout_settings(each.macros).items() for each in (self._old, self._new))
        return {name for name, _ in old ^ new}

    def changes(self, slot: ClassAd) -> Changes:
        place = _whole(slot, "slotid") or _whole(slot, "virtualmachineid") or 1
        numbers = place, abs(_whole(slot, "slottypeid"))
        if numbers not in self._changed:
            self._changed[numbers] = self._changed_on(*numbers)
        changed, configured, read = self._changed[numbers]
        if not changed:
            return changed
        key = numbers, *(fingerprint(slot.lookup(name)) for name in read)
        if key not in self._changes:
            own = ClassAd({**configured, **{k: slot[k] for k in read if k in slot}})
            changes = {name: _filled(expr, own) for name, expr in changed.items()}
            if "Start" in changes:
                changes["Requirements"] = following_start(own)
            self._changes[key] = dict(ClassAd(changes).own_items())
        return self._changes[key]

    def _changed_on(self, *numbers: int) -> tuple[dict[str, Expr], dict[str, Expr], list[str]]:
        """The new attributes, those of the old settings, and what is needed of the slot's own."""
        old, new, unedited = (
            each.common | each.for_slot(*numbers) for each in (self._old, self._new, self._unedited)
        )
        changed = {
            name: new.get(name, Literal(UNDEFINED))
            for name in old | new
            if name not in _OF_THE_LAYOUT
            and not old.get(name) == new.get(name) == unedited.get(name)
        }
        read = {name.lower() for expr in changed.values() for name in _OWN.findall(unparse(expr))}
        configured = {name: expr for name, expr in old.items() if name != "Requirements"}
        return changed, configured, sorted(read | {"start", "requirements"})


def _entries(layers: Sequence[Settings]) -> _Entries:
    return tuple(entry for layer in layers for entry in layer.items())


@lru_cache(maxsize=64)
def _detected_in(entries: _Entries) -> list[str]:
    typed = " ".join(text for _, text in entries).upper()
    return [macro for macro in DETECTED if macro in typed]


def _own(setting: str) -> str | None:
    attribute = _ATTRIBUTES.get(SLOT_PREFIX.sub("", modern_name(setting).lower()))
    return attribute and f"__own_{attribute}"


def _marked(setting: str, text: str, edited: set[str]) -> str:
    """$(START) is the slot's own, except where another setting of the edit means the new one."""

    def mark(use: re.Match[str]) -> str:
        name = use[1].lower()
        return ((name == setting.lower() or name not in edited) and _own(name)) or use[0]

    return _MACRO_USE.sub(mark, text)


def _filled(expr: Expr, own: ClassAd) -> Expr:
    """As text and with no brackets added, which is how HTCondor would expand it."""
    text = _OWN.sub(lambda mark: unparse(as_expr(own.get(mark[1], UNDEFINED))), unparse(expr))
    try:
        return parse(text)
    except ClassAdSyntaxError:  # Together they are nested too deeply.
        return Literal(ERROR)


def following_start(own: ClassAd) -> Expr:
    """The slot's Requirements, with the name Start where they had its clauses written out."""
    requirements = as_expr(own.get("Requirements", True))
    if any(each.key == "start" for each in references(requirements).attributes):
        return requirements
    inlined = clauses_of(as_expr(own["Start"]))
    rest = [clause for clause in clauses_of(requirements) if clause not in inlined]
    start: Expr = Attribute("Start")
    return reduce(lambda left, right: Binary("&&", left, right), rest, start)


def _whole(slot: ClassAd, key: str) -> int:
    value = slot.lookup(key)
    return value if isinstance(value, int) else 0
