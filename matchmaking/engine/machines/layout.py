"""How settings divide a machine into slots, as a startd would."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from fractions import Fraction
from itertools import accumulate

from matchmaking.engine.machines.topology import socket_size
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.values import flag, number, text_of, words
from matchmaking.formats.macros import Macros
from matchmaking.formats.protocol import Hardware

MAX_SLOTS = 4096
MAX_CORES = 65536
BASIC = ("Cpus", "Memory", "Disk")
# HTCondor goes by the first letter of these names. Swap is not handed out here.
BY_INITIAL = {"c": "Cpus", "m": "Memory", "r": "Memory", "d": "Disk", "s": None, "v": None}
SHARE = re.compile(r"(\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})(%|/[1-9]\d{0,11})?")
CUSTOM_RESOURCE = re.compile(r"MACHINE_RESOURCE_(?!INVENTORY_|NAMES\Z)([A-Za-z]\w*)", re.I)
SLOT_COUNT = re.compile(r"NUM_SLOTS_TYPE_([1-9]\d{0,3})", re.I)

# The amounts that a slot type asks for. A resource that it leaves out is shared automatically.
Wishes = dict[str, Fraction]


class LayoutError(SettingError):
    """The slots ask for more than the machine has."""


@dataclass(frozen=True, slots=True)
class SlotSpec:
    number: int
    type_number: int
    partitionable: bool
    resources: Mapping[str, int]
    prefix: str
    first_core: int
    socket_size: int

    @property
    def kind(self) -> str:
        return "Partitionable" if self.partitionable else "Static"

    def name_on(self, machine: str) -> str:
        return f"{self.prefix}{self.number}@{machine}"

    def describe(self) -> dict[str, object]:
        """What makes it this slot; not free disk, which differs at each start of an agent."""
        amounts = {name: amount for name, amount in self.resources.items() if name != "Disk"}
        return asdict(self) | {"resources": amounts}


@dataclass(frozen=True, slots=True)
class SlotType:
    number: int
    count: int
    partitionable: bool
    wishes: Wishes
    setting: str  # to blame if it does not fit


def resource_names(macros: Macros) -> list[str]:
    custom = (CUSTOM_RESOURCE.fullmatch(name) for name in macros.names())
    names = {name.lower(): name for name in (*BASIC, "GPUs")}
    for found in filter(None, custom):
        names.setdefault(found[1].lower(), found[1])
    return list(names.values())


def machine_totals(macros: Macros, hardware: Hardware) -> dict[str, int]:
    """What the machine offers in all."""
    memory = number(macros, "MEMORY", number(macros, "DETECTED_MEMORY", 1, least=0))
    disk = hardware.disk_kb - 1024 * number(macros, "RESERVED_DISK", 0, least=0)
    totals = {
        "Cpus": min(int(number(macros, "NUM_CPUS", 0, least=0)) or hardware.cpus, MAX_CORES),
        "Memory": max(0, int(memory - number(macros, "RESERVED_MEMORY", 0, least=0))),
        "Disk": max(0, int(disk)),
    }
    for name in resource_names(macros)[len(BASIC) :]:
        detected = len(hardware.gpu_ids) if name == "GPUs" else 0
        totals[name] = _custom_total(macros, f"MACHINE_RESOURCE_{name}", detected)
    return totals


def device_names(macros: Macros, setting: str) -> list[str]:
    """Empty where the setting is a number of devices, not a list of them."""
    is_list = re.fullmatch(r"[A-Za-z][\w\s,-]*", text_of(macros, setting))
    return words(macros, setting) if is_list else []


def _custom_total(macros: Macros, setting: str, detected: int) -> int:
    return len(device_names(macros, setting)) or int(number(macros, setting, detected, least=0))


def lay_out(macros: Macros, hardware: Hardware) -> list[SlotSpec]:
    totals = machine_totals(macros, hardware)
    types = _slot_types(macros, hardware, totals)
    if sum(each.count for each in types) > MAX_SLOTS:
        raise LayoutError(types[-1].setting, f"a machine has at most {MAX_SLOTS:,} slots")
    slots = [each for each in types for _ in range(each.count)]
    amounts = {name: _divide(name, total, slots) for name, total in totals.items()}
    prefixes = {each.number: _name_prefix(macros, each.number) for each in types}
    first_cores = [0, *accumulate(amounts["Cpus"])]
    size = socket_size(macros, hardware, totals["Cpus"])
    return [
        SlotSpec(
            number=at + 1,
            type_number=slot.number,
            partitionable=slot.partitionable,
            resources={name: shares[at] for name, shares in amounts.items()},
            prefix=prefixes[slot.number],
            first_core=first_cores[at],
            socket_size=size,
        )
        for at, slot in enumerate(slots)
    ]


def type_numbers(macros: Macros) -> list[int]:
    return sorted(int(found[1]) for name in macros.names() if (found := SLOT_COUNT.fullmatch(name)))


def _slot_types(macros: Macros, hardware: Hardware, totals: Mapping[str, int]) -> list[SlotType]:
    types = [
        SlotType(
            n,
            count,
            flag(macros, f"SLOT_TYPE_{n}_PARTITIONABLE"),
            _wishes(macros, f"SLOT_TYPE_{n}", totals),
            f"NUM_SLOTS_TYPE_{n}",
        )
        for n in type_numbers(macros)
        if (count := int(number(macros, f"NUM_SLOTS_TYPE_{n}", 0, least=0)))
    ]
    if types:
        return types
    count = int(number(macros, "NUM_SLOTS", 0, least=0))
    if hardware.slots and not count:
        return [SlotType(0, totals["Cpus"], False, {}, "NUM_CPUS")]
    return [SlotType(0, count or 1, True, {}, "NUM_SLOTS")]


def _wishes(macros: Macros, setting: str, totals: Mapping[str, int]) -> Wishes:
    """Reads `cpus=2, ram=25%, 1/4`: a share with no name is for all that are not named."""
    named: dict[str, str] = {}
    rest = "auto"
    for part in re.findall(
        r"[^\s,]+", "=".join(map(str.strip, text_of(macros, setting).split("=")))
    ):
        word, equals, share = part.partition("=")
        if not equals:
            rest = part
        elif resource := _resource_called(word, setting, totals):
            named[resource] = share
    if (found := SHARE.fullmatch(rest)) and not found[2]:
        raise SettingError(setting, f"{rest} of what? Write cpus={rest}, or a share such as 1/4")
    if (found := SHARE.fullmatch(named.get("Disk", ""))) and not found[2]:
        raise SettingError(setting, "give disk as a share, such as disk=25%")
    shares = {name: named.get(name, rest) for name in totals}
    return {
        name: _amount(share, totals[name], setting)
        for name, share in shares.items()
        if share.lower() != "auto"
    }


def _resource_called(word: str, setting: str, totals: Mapping[str, int]) -> str | None:
    by_name = {name.lower(): name for name in totals}
    if word.lower() in by_name:
        return by_name[word.lower()]
    if re.fullmatch(r"c|cpu|cores?|m|mem|r|ram|d|s|swap|v|virt\w*", word, re.I):
        return BY_INITIAL[word[0].lower()]
    raise SettingError(setting, f"{word!r} is not one of the resources: {', '.join(totals)}")


def _amount(share: str, total: int, setting: str) -> Fraction:
    found = SHARE.fullmatch(share)
    if not found:
        forms = "a number (memory is in MB, with no unit), a share such as 25% or 1/4, or auto"
        raise SettingError(setting, f"{share[:40]!r} must be {forms}")
    if not found[2]:
        return Fraction(found[1])
    return Fraction(found[1]) * total / (100 if found[2] == "%" else int(found[2][1:]))


def _divide(name: str, total: int, slots: list[SlotType]) -> list[int]:
    """Each slot's amount of one resource. Those that named none share what the others leave."""
    least = 1 if name in ("Cpus", "Memory") else 0
    fixed = {at: max(least, int(s.wishes[name])) for at, s in enumerate(slots) if name in s.wishes}
    automatic = [at for at in range(len(slots)) if at not in fixed]
    left = total - sum(fixed.values())
    if left < least * len(automatic):
        needed = total - left + least * len(automatic)
        raise LayoutError(slots[-1].setting, f"the slots need {needed:,} {name} of {total:,}")
    each, spare = divmod(left, len(automatic) or 1)
    # The first slots get the odd devices; an odd core or megabyte stays unused.
    shared = {at: each + (name not in BASIC and rank < spare) for rank, at in enumerate(automatic)}
    return [amount for _, amount in sorted((fixed | shared).items())]


def _name_prefix(macros: Macros, type_number: int) -> str:
    setting = f"SLOT_TYPE_{type_number}_NAME_PREFIX"
    prefix = text_of(macros, setting) or "slot"
    if not re.fullmatch(r"[A-Za-z][A-Za-z_-]{0,29}", prefix):
        raise SettingError(setting, "must be a short word with no digits")
    return prefix
