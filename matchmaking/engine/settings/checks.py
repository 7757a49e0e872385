"""Which settings each scope takes, and the check that a revision must pass."""

import re
from collections.abc import Iterable, Mapping

from matchmaking.engine.machines.layout import lay_out
from matchmaking.engine.settings.machine import SLOT_SETTINGS, MachinePolicy
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import ANY_MACHINE, PolicyScope, Scopes
from matchmaking.engine.settings.values import expression, text_of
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
ATTRIBUTE_LIST = re.compile(r"(slot\w+_)?startd_(attrs|exprs|latch_exprs)")  # in lower case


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
