"""The rules for what a job requests, and for the clauses that this adds to Requirements."""

import re
from functools import lru_cache

from matchmaking.classad import (
    UNDEFINED,
    Attribute,
    Binary,
    Expr,
    Literal,
    Scope,
    as_expr,
    parse,
    references,
    unparse,
    walk,
)
from matchmaking.classad.ad import Stored
from matchmaking.formats.errors import FormatError
from matchmaking.formats.macros import constant
from matchmaking.formats.submit.commands import COMMAND_NAMES, COMMANDS, likely_command
from matchmaking.formats.submit.description import Description
from matchmaking.formats.submit.limits import MAX_REQUESTS
from matchmaking.formats.submit.rules import Attributes, combined, custom_attributes
from matchmaking.formats.submit.setting import Setting

# The machine shares the job's files, and can run it under its user's own account.
IN_PLACE_CLAUSES = (
    "TARGET.FileSystemDomain == MY.FileSystemDomain",
    "TARGET.HasAccountSwitching || TARGET.AgentAccount =?= MY.OsUser",
)
_DISK_USAGE = parse("DiskUsage")
# For each bound on a GPU: how it is read, the GPU's property, and the comparison.
_GPU_BOUNDS = {
    "gpus_minimum_capability": (Setting.expression, "Capability", ">="),
    "gpus_maximum_capability": (Setting.expression, "Capability", "<="),
    "gpus_minimum_memory": (Setting.mebibytes, "GlobalMemoryMb", ">="),
    "gpus_minimum_runtime": (Setting.cuda_version, "MaxSupportedVersion", ">="),
}
_RESOURCE_REQUEST = re.compile(r"Request(?!edChroot$)[A-Za-z]\w*")
# HTCondor takes these for slips, not for resources.
_SLIPS = ("request_cpu", "request_gpu")


class Resources:
    def __init__(self, default_memory_mb: Stored) -> None:
        self._default_memory_mb = default_memory_mb
        # Used as an ordered set.
        self.added_clauses: dict[str, None] = {}

    def rule(self, description: Description) -> Attributes:
        attributes = self._requests(description) | _gpus(description) | _others(description)
        forced = custom_attributes(description, lambda key: key.startswith(("request", "requir")))
        if len(attributes | forced) > MAX_REQUESTS:
            _, place = description.origins[(description.request_keys + description.custom_keys)[-1]]
            raise FormatError(place, f"a job may make {MAX_REQUESTS} requests")
        if not description.get("request_memory") and "requestmemory" not in map(str.lower, forced):
            attributes["MemoryRequestIsDefault"] = True
        if any(name.lower() == "requirements" for name in forced):
            return attributes
        own = description.get("requirements")
        mentioned = _machine_attributes(own.expression()) if own else frozenset()
        clauses = _clauses(attributes, forced, mentioned) + _storage_clauses(description)
        self.added_clauses |= dict.fromkeys(clauses)
        added = " && ".join(f"({clause})" for clause in clauses)
        if own is None:
            return attributes | {"Requirements": _parsed(added)}
        _check_quoted_names(own, description)
        return attributes | {"Requirements": _joined(own, added)}

    def _requests(self, description: Description) -> Attributes:
        cpus, memory = description.get("request_cpus"), description.get("request_memory")
        disk = description.get("request_disk")
        if disk and disk.text.isdecimal():
            message = (
                f"{disk.name} = {disk.text} means {disk.text} KiB; add a unit, such as MB or GB"
            )
            description.report.warnings.add(disk.place, message, "bare size")
        requests: Attributes = {
            "RequestCpus": cpus.expression() if cpus else 1,
            "RequestMemory": memory.mebibytes() if memory else self._default_memory_mb,
            "RequestDisk": disk.kibibytes() if disk else _DISK_USAGE,
        }
        for setting, amount in zip((cpus, memory, disk), requests.values(), strict=True):
            _check_amount(setting, amount, description)
        return requests | _scope(description)


def _scope(description: Description) -> Attributes:
    """A socket or a machine is as big as the machine that the job goes to makes it."""
    setting = description.get("request_scope")
    scope = setting.choice("cores", "socket", "machine").lower() if setting else "cores"
    if scope == "cores":
        return {}
    if cpus := description.get("request_cpus"):
        raise cpus.error(f"a job that takes a whole {scope} gets all its cores; leave this out")
    if scope == "socket":
        return {"RequestCpus": parse("TARGET.CoresPerSocket"), "RequestSockets": 1}
    memory = (
        {} if description.get("request_memory") else {"RequestMemory": parse("TARGET.TotalMemory")}
    )
    return {"RequestCpus": parse("TARGET.TotalCpus"), **memory}


def _check_amount(setting: Setting | None, amount: Stored, description: Description) -> None:
    if setting is None or amount is UNDEFINED or (type(amount) is int and amount >= 0):
        return
    value = constant(setting.text)
    if isinstance(value, str | list) or (isinstance(value, int | float) and value < 0):
        message = f"{setting.name} must be a number that is not negative, without quotes"
        description.report.refusals.add(setting.place, message)
    elif setting.text.isidentifier() and f"my.{setting.text.lower()}" not in description.origins:
        message = (
            f"{setting.name} refers to an attribute {setting.text}; a macro is $({setting.text})"
        )
        description.report.warnings.add(setting.place, message, "unquoted")


def _gpus(description: Description) -> Attributes:
    count = description.get("request_gpus")
    if count is None:
        return {}
    attributes: Attributes = {"RequestGPUs": count.expression()}
    _check_amount(count, attributes["RequestGPUs"], description)
    own = description.get("require_gpus")
    mentioned = _machine_attributes(own.expression()) if own else frozenset()
    bounds = []
    for name, (read, trait, comparison) in _GPU_BOUNDS.items():
        if setting := description.get(name):
            attributes[COMMANDS[name].attribute] = read(setting)
            if own and trait.lower() in mentioned:
                message = f"{setting.name} has no effect, since {own.name} tests {trait} itself"
                description.report.warnings.add(setting.place, message)
            else:
                bounds.append(f"{trait} {comparison} {COMMANDS[name].attribute}")
    if bounds:
        added = " && ".join(bounds)
        attributes["RequireGPUs"] = _joined(own, added) if own else _parsed(added)
    elif own:
        attributes["RequireGPUs"] = own.expression()
    return attributes


def _others(description: Description) -> Attributes:
    """`request_NAME` asks for a resource that machines define themselves."""
    attributes: Attributes = {}
    for key in description.request_keys:
        if key in COMMAND_NAMES or key in _SLIPS or not (setting := description.get(key)):
            continue
        resource = setting.name[len("request_") :]
        hint = f"; did you mean {meant}?" if (meant := _meant(key)) else ""
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", resource):
            raise setting.error("a resource's name has only letters, digits and _")
        attributes[f"Request{resource}"] = setting.expression(f"this is not an amount{hint}")
        if hint:
            message = f"{setting.name} asks for a custom resource named {resource}{hint}"
            description.report.warnings.add(setting.place, message)
    return attributes


@lru_cache(maxsize=256)
def _meant(key: str) -> str | None:
    return likely_command(key, cutoff=0.86)


def _clauses(requests: Attributes, forced: Attributes, mentioned: frozenset[str]) -> list[str]:
    """As in HTCondor, a job's own test of a resource replaces ours, except for disk and memory."""
    amounts = {name.lower(): amount for name, amount in (requests | forced).items()}
    others = [name for name in requests | forced if name.lower() not in COMMAND_NAMES]
    names = ["RequestDisk", "RequestMemory", "RequestCpus", "RequestGPUs", *others]
    clauses = []
    for name in filter(_RESOURCE_REQUEST.fullmatch, names):
        resource, amount = name.removeprefix("Request"), amounts.get(name.lower(), 0)
        if amount in (0, UNDEFINED) or (resource, amount) == ("Cpus", 1):
            continue
        if resource.lower() in mentioned and resource not in ("Disk", "Memory"):
            continue
        offer = unparse(Attribute(resource, "TARGET"))
        if resource == "GPUs" and "requiregpus" in amounts:
            clauses.append("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs")
        elif isinstance(amount, str) and name.lower() not in COMMAND_NAMES:
            clauses.append(f"regexp({name}, {offer})")
        else:
            clauses.append(f"{offer} >= {name}")
    return clauses


def _storage_clauses(description: Description) -> list[str]:
    setting = description.get("should_transfer_files")
    stays = setting and setting.transfer_mode() == "NO"
    return list(IN_PLACE_CLAUSES) if stays else ["TARGET.HasFileTransfer"]


def _machine_attributes(expression: Stored) -> frozenset[str]:
    mentions = references(as_expr(expression)).attributes
    return frozenset(mention.key for mention in mentions if mention.scope is not Scope.MY)


def _check_quoted_names(setting: Setting, description: Description) -> None:
    """Finds `"OpSys" == "LINUX"`, which compares two texts, and a whole expression in quotes."""
    expression = setting.expression()
    if isinstance(expression, str):
        message = f"{setting.name} is one quoted text, which no machine satisfies; drop the quotes"
        description.report.warnings.add(setting.place, message)
    for node in walk(as_expr(expression)):
        if isinstance(node, Binary) and isinstance(node.left, Literal):
            text = node.left.value
            if isinstance(text, str) and isinstance(node.right, Literal):
                message = f'"{text}" in quotes is text, not an attribute; drop the quotes'
                description.report.warnings.add(setting.place, message, "quoted name")


@lru_cache(maxsize=256)
def _joined(own: Setting, added: str) -> Expr:
    return combined(f"({unparse(own.expression())}) && {added}", own)


@lru_cache(maxsize=256)
def _parsed(text: str) -> Expr:
    return parse(text)
