"""The check that a revision must pass, and which settings have any effect here."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from matchmaking.engine.layout import lay_out
from matchmaking.engine.machine_policy import SLOT_SETTINGS, MachinePolicy
from matchmaking.engine.policy import SettingError
from matchmaking.engine.scopes import ANY_MACHINE, Scopes
from matchmaking.engine.setting_values import expression, text_of
from matchmaking.formats import old_spellings
from matchmaking.formats.config.defaults import DEFAULTS
from matchmaking.formats.macros import Macros
from matchmaking.formats.protocol import Hardware

NEGOTIATOR_EXPRESSIONS = (
    "NEGOTIATOR_PRE_JOB_RANK",
    "NEGOTIATOR_POST_JOB_RANK",
    "PREEMPTION_REQUIREMENTS",
    "PREEMPTION_RANK",
)
POOL_WIDE = (
    *NEGOTIATOR_EXPRESSIONS,
    *("NEGOTIATOR_CONSIDER_PREEMPTION", "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"),
    *("NEGOTIATOR_INTERVAL", "POLLING_INTERVAL", "PERIODIC_EXPR_INTERVAL"),
    *("PRIORITY_HALFLIFE", "DEFAULT_PRIO_FACTOR", "NICE_USER_PRIO_FACTOR"),
    *("GROUP_NAMES", "GROUP_ACCEPT_SURPLUS", "GROUP_AUTOREGROUP"),
    *("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION", "CONCURRENCY_LIMIT_DEFAULT"),
    "JOB_DEFAULT_LEASE_DURATION",
)
PER_MACHINE = (
    *SLOT_SETTINGS,
    *("NUM_CPUS", "MEMORY", "RESERVED_MEMORY", "RESERVED_DISK", "NUM_SLOTS"),
    *("STARTD_ATTRS", "STARTD_EXPRS", "STARTD_LATCH_EXPRS"),
)
POOL_WIDE_NAME = re.compile(
    "|".join(POOL_WIDE)
    + r"|GROUP_(QUOTA|ACCEPT_SURPLUS|AUTOREGROUP|PRIO_FACTOR|USERS)_.+"
    + r"|CONCURRENCY_LIMIT_DEFAULT_.+|SYSTEM_(PERIODIC|ON_EXIT)_(HOLD|RELEASE|REMOVE|VACATE).*"
    # Any other NAME_LIMIT is a concurrency limit, unless it is about HTCondor's own daemons.
    + r"|(?!(DETECTED|CGROUP|STARTER|SCHEDD|SHADOW|DAGMAN|MAX|DOCKER|SEC)_)[\w.]+_LIMIT",
    re.I,
)
PER_MACHINE_NAME = re.compile(
    "|".join(PER_MACHINE)
    + r"|NUM_SLOTS_TYPE_\d+|MACHINE_RESOURCE_(?!INVENTORY_|NAMES\Z)\w+|SLOT\d+_STARTD_(ATTRS|EXPRS)"
    + rf"|SLOT_TYPE_\d+(_(PARTITIONABLE|NAME_PREFIX|STARTD_ATTRS|{'|'.join(SLOT_SETTINGS)}))?",
    re.I,
)
SLOT_PREFIX = re.compile(r"^SLOT(\d+|_TYPE_\d+)_", re.I)
WORD = re.compile(r"[\w.]+")


def check_scopes(scopes: Scopes, machines: Mapping[str, Hardware]) -> None:
    """Raises SettingError for the first setting that would not work, on any of the machines."""
    macros = scopes.macros()
    for name in NEGOTIATOR_EXPRESSIONS:
        expression(macros, name)
    _ = scopes.negotiator, scopes.settings
    check_machine(MachinePolicy(macros), ANY_MACHINE)
    checked = set()
    for name, hardware in (dict.fromkeys(scopes.machines, ANY_MACHINE) | dict(machines)).items():
        policy = scopes.for_machine(name, hardware)
        if (key := (policy, len(hardware.gpu_ids), hardware.slots)) not in checked:
            checked.add(key)
            try:
                check_machine(policy, hardware)
            except SettingError as error:
                error.message += f" (on {name})"
                raise


def check_machine(policy: MachinePolicy, hardware: Hardware) -> None:
    for name in policy.macros.names():
        text_of(policy.macros, name)
    _ = policy.common
    for slot in lay_out(policy.macros, hardware):
        policy.for_slot(slot.number, slot.type_number)


def effective_names(macros: Macros, *, pool_wide: bool = True) -> set[str]:
    """In lower case: the settings that poolweb reads, and the macros that those use."""
    defined = {name.lower() for name in macros.names()}
    listed = {
        word.lower()
        for name in defined
        if re.fullmatch(r"(slot\w+_)?startd_(attrs|exprs|latch_exprs)", name)
        for word in WORD.findall(text_of(macros, name))
    }
    probe = macros.copy()
    for name in {*defined, *PER_MACHINE}:
        is_read = PER_MACHINE_NAME.fullmatch(name) or SLOT_PREFIX.sub("", name) in listed
        if is_read or (pool_wide and POOL_WIDE_NAME.fullmatch(name)):
            text_of(probe, name)
    return defined & probe.asked


def remarks(scopes: Scopes, machine: str | None, names: Iterable[str]) -> list[tuple[str, str]]:
    """Each of the scope's `names` that will not do quite what it says, and why."""
    narrower = scopes.machines if machine is None else [machine]
    effective = effective_names(scopes.macros(machine), pool_wide=machine is None)
    for each in narrower:
        effective |= effective_names(scopes.macros(each), pool_wide=False)
    found = []
    for name in names:
        modern, text = old_spellings.modern_name(name), scopes.own(machine)[name]
        sentences = old_spellings.hints(text)
        sentences += [old_spellings.hint(name, modern)] if modern != name else []
        sentences += [f"{name} {no_effect(modern)}"] if modern.lower() not in effective else []
        sentences += [f"{name} uses $ENV, which is empty in a pool."] if "$ENV(" in text else []
        found += [(name, sentence) for sentence in sentences]
    return found


def no_effect(name: str) -> str:
    """The end of a sentence about a setting that nothing reads."""
    if POOL_WIDE_NAME.fullmatch(name):
        return "is for the whole pool, and has no effect on one machine."
    if re.fullmatch(r"SLOT\d+_(START|RANK)", name, re.I):
        return "has no effect, as in HTCondor: test SlotID in START or RANK, or use a slot type."
    if name.upper() == "CLAIM_WORKLIFE":
        return "has no effect: no claim is reused here."
    if name.upper().startswith("MACHINE_RESOURCE_INVENTORY_"):
        return "is never run. Agents find GPUs; give other resources as MACHINE_RESOURCE_NAME."
    known = {each.upper(): each for each in (*POOL_WIDE, *PER_MACHINE)}
    near = get_close_matches(name.upper(), known, 1, 0.8) if name.upper() not in DEFAULTS else []
    return f"has no effect here. Did you mean {known[near[0]]}?" if near else "has no effect here."
