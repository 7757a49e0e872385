"""The attributes that a machine's settings give its slots."""

import re
from functools import cached_property, lru_cache

from matchmaking.classad import Conditional, Expr, Literal, parse
from matchmaking.engine.machines.layout import BASIC, resource_names, type_numbers
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.slot_scope import branch_for
from matchmaking.engine.settings.values import expression, text_of, words
from matchmaking.formats.macros import Macros

# The settings that become attributes of a slot. SLOT_TYPE_N_ in front sets one for that type.
SLOT_SETTINGS = {
    "START": "Start",
    "RANK": "Rank",
    "RESERVATION_BACKFILL": "ReservationBackfill",
    "SLOT_WEIGHT": "SlotWeight",
    "MAXJOBRETIREMENTTIME": "MaxJobRetirementTime",
    "MachineMaxVacateTime": "MachineMaxVacateTime",
} | {
    rule: rule
    for rule in (
        *("IS_OWNER", "WANT_SUSPEND", "SUSPEND", "CONTINUE", "PREEMPT", "WANT_VACATE", "KILL"),
        *("WANT_HOLD", "WANT_HOLD_REASON", "WANT_HOLD_SUBCODE"),
    )
}
REQUIRED = ("START", "SLOT_WEIGHT")
WATCHFUL = ("IS_OWNER", "SUSPEND", "PREEMPT")
ATTRIBUTE_LISTS = ("STARTD_ATTRS", "STARTD_EXPRS")
SIBLING = re.compile(r"(?<!\$\()\bslot(\d{1,4})_([a-z]\w*)", re.I)
FOR_SOME_SLOTS = re.compile(r"SLOT(\d|_TYPE_\d+_(?!PARTITIONABLE$))", re.I)
REQUIREMENTS = parse("START && WithinResourceLimits")


class MachinePolicy:
    """Machines with the same settings and size share one."""

    def __init__(self, macros: Macros) -> None:
        self.macros = macros
        self._for_slots: dict[tuple[int, int], dict[str, Expr]] = {}

    @cached_property
    def common(self) -> dict[str, Expr]:
        """For every slot of the machine."""
        for setting in REQUIRED:
            if not text_of(self.macros, setting):
                raise SettingError(setting, "cannot be empty")
        settings = {name: name for name in (*self._listed(""), *self.latched)}
        settings |= {attribute: setting for setting, attribute in SLOT_SETTINGS.items()}
        resources = list(dict.fromkeys([*resource_names(self.macros), "Sockets"]))
        domain = text_of(self.macros, "FILESYSTEM_DOMAIN")
        return self._parsed(settings) | {
            **({"FileSystemDomain": Literal(domain)} if domain else {}),
            "MachineResources": Literal(" ".join(resources)),
            "WithinResourceLimits": _within_limits(tuple(resources)),
            "Requirements": REQUIREMENTS,
        }

    def for_slot(self, number: int, type_number: int) -> dict[str, Expr]:
        """Where one slot differs from `common`."""
        if not self._has_prefixes and not self._choices:
            return {}
        if (number, type_number) not in self._for_slots:
            own, of_type = f"SLOT{number}_", f"SLOT_TYPE_{type_number}_"
            listed = [*(self._listed(of_type) or self._listed("")), *self._listed(own)]
            settings = {name: self._first_set(own + name, of_type + name, name) for name in listed}
            settings |= {attribute: of_type + name for name, attribute in SLOT_SETTINGS.items()}
            self._for_slots[number, type_number] = {
                attribute: branch_for(expr, number)
                for attribute, expr in (self._choices | self._parsed(settings)).items()
            }
        return self._for_slots[number, type_number]

    @cached_property
    def latched(self) -> list[str]:
        """Conditions whose last change a slot remembers, as NAMEValue and NAMETime."""
        return self._attribute_names("STARTD_LATCH_EXPRS")

    @cached_property
    def is_watchful(self) -> bool:
        """Whether what its agent measures can change a slot's state."""
        prefixes = ["", *(f"SLOT_TYPE_{number}_" for number in type_numbers(self.macros))]
        rules = (expression(self.macros, prefix + rule) for prefix in prefixes for rule in WATCHFUL)
        return any(rule not in (None, Literal(False)) for rule in rules)

    @cached_property
    def sibling_reads(self) -> set[tuple[int, str]]:
        """What the settings read of other slots: `slot2_State` is (2, "state")."""
        texts = (self.macros.raw(name) or "" for name in self.macros.names())
        found = (each for text in texts for each in SIBLING.finditer(text))
        return {(int(each[1]), each[2].lower()) for each in found}

    @cached_property
    def _choices(self) -> dict[str, Expr]:
        """What may begin with a test of SlotID."""
        return {name: it for name, it in self.common.items() if isinstance(it, Conditional)}

    @cached_property
    def _has_prefixes(self) -> bool:
        return any(map(FOR_SOME_SLOTS.match, self.macros.names()))

    def _listed(self, prefix: str) -> list[str]:
        return [name for each in ATTRIBUTE_LISTS for name in self._attribute_names(prefix + each)]

    def _attribute_names(self, setting: str) -> list[str]:
        names = words(self.macros, setting)
        for name in names:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise SettingError(setting, f"{name[:40]!r} is not the name of an attribute")
        return names

    def _first_set(self, *settings: str) -> str:
        return next((each for each in settings if text_of(self.macros, each)), settings[-1])

    def _parsed(self, settings: dict[str, str]) -> dict[str, Expr]:
        found = {attribute: expression(self.macros, name) for attribute, name in settings.items()}
        return {attribute: expr for attribute, expr in found.items() if expr is not None}


@lru_cache(maxsize=64)
def _within_limits(resources: tuple[str, ...]) -> Expr:
    clauses = [
        f"MY.{name} > 0 && TARGET.Request{name} <= MY.{name}"
        if name in BASIC
        else f"(TARGET.Request{name} =?= undefined || TARGET.Request{name} <= MY.{name})"
        for name in resources
    ]
    return parse(" && ".join(clauses))
