"""The check that a revision must pass, and which settings have any effect here."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from matchmaking.engine.job_policy import POOL_SETTINGS
from matchmaking.engine.layout import lay_out
from matchmaking.engine.machine_policy import SLOT_SETTINGS, MachinePolicy
from matchmaking.engine.policy import SettingError
from matchmaking.engine.scopes import ANY_MACHINE, AnyScope, PolicyScope, Scopes, as_scope
from matchmaking.engine.setting_values import expression, text_of, words
from matchmaking.formats import old_spellings
from matchmaking.formats.config.defaults import DEFAULTS
from matchmaking.formats.macros import Macros
from matchmaking.formats.protocol import Hardware

NEGOTIATOR_EXPRESSIONS = (
    "NEGOTIATOR_PRE_JOB_RANK",
    "NEGOTIATOR_POST_JOB_RANK",
    "PREEMPTION_REQUIREMENTS",
    "PREEMPTION_RANK",
    "NEGOTIATOR_STRICT_PRIORITY",
)
POOL_WIDE = (
    *NEGOTIATOR_EXPRESSIONS,
    *("NEGOTIATOR_CONSIDER_PREEMPTION", "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"),
    *("NEGOTIATOR_INTERVAL", "POLLING_INTERVAL", "PERIODIC_EXPR_INTERVAL"),
    *("PRIORITY_HALFLIFE", "DEFAULT_PRIO_FACTOR", "NICE_USER_PRIO_FACTOR"),
    *("GROUP_NAMES", "GROUP_ACCEPT_SURPLUS", "GROUP_AUTOREGROUP"),
    *("NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION", "CONCURRENCY_LIMIT_DEFAULT"),
    *("JOB_DEFAULT_LEASE_DURATION", "JOB_DEFAULT_REQUESTMEMORY"),
    *("STORAGE_QUOTA_MB", "OUTPUT_RETENTION_DAYS", "HISTORY_RETENTION_DAYS", "ALERT_WAIT_HOURS"),
    *("PLATFORM_COMPATIBILITY", "DEFAULT_JOB_PLATFORM"),
    "RESERVATION_DELAY",
    "MAX_JOBS_PER_OWNER",
)
PER_MACHINE = (
    *SLOT_SETTINGS,
    *("NUM_CPUS", "MEMORY", "RESERVED_MEMORY", "RESERVED_DISK", "NUM_SLOTS"),
    *("STARTD_ATTRS", "STARTD_EXPRS", "STARTD_LATCH_EXPRS", "FILESYSTEM_DOMAIN"),
    "CORES_PER_SOCKET",
)
FOR_EACH_GROUP = ("QUOTA", "QUOTA_DYNAMIC", "ACCEPT_SURPLUS", "AUTOREGROUP", "PRIO_FACTOR", "USERS")
# Any NAME_LIMIT is a concurrency limit, unless it is about HTCondor's own daemons.
FREELY_NAMED = re.compile(
    r"CONCURRENCY_LIMIT_DEFAULT_.+|STORAGE_QUOTA_MB_.+"
    r"|(?!(DETECTED|CGROUP|STARTER|SCHEDD|SHADOW|DAGMAN|MAX|DOCKER|SEC|GRIDMANAGER|\w+_GAHP)_)"
    r"[\w.]+_LIMIT",
    re.I,
)
PER_MACHINE_NAME = re.compile(
    "|".join(PER_MACHINE)
    + r"|RECIPE_\w+"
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
    for scope in scopes.narrower():
        _check_alone(scopes, scope, machines)
    checked = set()
    for name, hardware in machines.items():
        policy = scopes.for_machine(name, hardware)
        if (key := (policy, len(hardware.gpu_ids), hardware.slots)) not in checked:
            checked.add(key)
            try:
                check_machine(policy, hardware)
            except SettingError as error:
                error.message += f" (on {name})"
                raise


def _check_alone(scopes: Scopes, scope: PolicyScope, machines: Mapping[str, Hardware]) -> None:
    """So that a scope is checked even before a machine of it has reported."""
    try:
        if scope.slot:
            _check_slot(scopes.own(scope), scopes.macros(scope))
        elif scope.machine not in machines:
            check_machine(MachinePolicy(scopes.macros(scope)), ANY_MACHINE)
    except SettingError as error:
        error.message += f" (on {scope})"
        raise


def _check_slot(names: Iterable[str], macros: Macros) -> None:
    for name in names:
        if not is_slot_setting(name):
            raise SettingError(name, "cannot be set for one slot; set it for the machine")
        if expression(macros, name) is None:
            raise SettingError(name, "cannot be empty")


def is_slot_setting(name: str) -> bool:
    return name.upper() in map(str.upper, SLOT_SETTINGS)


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
    probe, for_pool = macros.copy(), _pool_wide_names(macros)
    for name in {*defined, *PER_MACHINE}:
        is_read = PER_MACHINE_NAME.fullmatch(name) or SLOT_PREFIX.sub("", name) in listed
        if is_read or (pool_wide and (name in for_pool or FREELY_NAMED.fullmatch(name))):
            text_of(probe, name)
    return defined & probe.asked


def _pool_wide_names(macros: Macros) -> set[str]:
    names = [*POOL_WIDE]
    names += [f"GROUP_{each}_{g}" for g in words(macros, "GROUP_NAMES") for each in FOR_EACH_GROUP]
    for rule in POOL_SETTINGS.values():
        names.append(f"{rule}_NAMES")
        for tag in ("", *(f"_{tag}" for tag in words(macros, f"{rule}_NAMES"))):
            names.append(rule + tag)
            for part in ("_REASON", "_SUBCODE"):
                names += [rule + tag + part, rule + part + tag]
    return {name.lower() for name in names}


def remarks(scopes: Scopes, scope: AnyScope, names: Iterable[str]) -> list[tuple[str, str]]:
    """Each of the scope's `names` that will not do quite what it says, and why."""
    at = as_scope(scope)
    effective = effective_names(scopes.macros(at), pool_wide=at.is_pool)
    for each in scopes.narrower():
        if at in scopes.chain(each):
            effective |= effective_names(scopes.macros(each), pool_wide=False)
    found = []
    for name in names:
        modern, text = old_spellings.modern_name(name), scopes.own(at)[name]
        sentences = old_spellings.hints(text)
        sentences += [old_spellings.hint(name, modern)] if modern != name else []
        sentences += [f"{name} {no_effect(modern)}"] if modern.lower() not in effective else []
        sentences += [f"{name} uses $ENV, which is empty in a pool."] if "$ENV(" in text else []
        found += [(name, sentence) for sentence in sentences]
    return found


def no_effect(name: str) -> str:
    """The end of a sentence about a setting that nothing reads."""
    if name.upper() in (*POOL_WIDE, *POOL_SETTINGS.values()) or FREELY_NAMED.fullmatch(name):
        return "is for the whole pool, and has no effect on one machine or group."
    if re.match(rf"GROUP_({'|'.join(FOR_EACH_GROUP)})_", name, re.I):
        return "has no effect: it must end in a name from GROUP_NAMES, and be set for the pool."
    if re.match(rf"({'|'.join(POOL_SETTINGS.values())})_", name, re.I):
        return "has no effect: its rule's _NAMES must list it, and it must be set for the pool."
    if re.fullmatch(r"SLOT\d+_(START|RANK)", name, re.I):
        return "has no effect, as in HTCondor: test SlotID, use a slot type, or edit that slot."
    if name.upper() == "CLAIM_WORKLIFE":
        return "has no effect: no claim is reused here."
    if name.upper().startswith("MACHINE_RESOURCE_INVENTORY_"):
        return "is never run. Agents find GPUs; give other resources as MACHINE_RESOURCE_NAME."
    known = {each.upper(): each for each in (*POOL_WIDE, *PER_MACHINE, *POOL_SETTINGS.values())}
    near = get_close_matches(name.upper(), known, 1, 0.8) if name.upper() not in DEFAULTS else []
    return f"has no effect here. Did you mean {known[near[0]]}?" if near else "has no effect here."
