"""Rules turn commands into job attributes.

A rule reads only through its description. That is how the builder knows which rules give the
same for every job.
"""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import TypeAlias

from matchmaking.classad import UNDEFINED, Attribute, ClassAdSyntaxError, Expr, parse, unparse
from matchmaking.classad.ad import Stored
from matchmaking.formats.errors import FormatError
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.macros import constant
from matchmaking.formats.submit import quoting
from matchmaking.formats.submit.commands import AS_IT_IS, CANNOT_RUN, COMMANDS, NO_EFFECT
from matchmaking.formats.submit.description import CUSTOM_PREFIX, Description
from matchmaking.formats.submit.limits import CHARACTERS_PER_UNIT
from matchmaking.formats.submit.setting import Setting

Attributes: TypeAlias = dict[str, Stored]
Rule: TypeAlias = Callable[[Description], Attributes]

IDLE, HELD = 1, 5
DEFAULT_RETRIES = 2
_UNIVERSES = {
    "vanilla": 5,
    "docker": 5,
    "container": 5,
    "scheduler": 7,
    "grid": 9,
    "java": 10,
    "parallel": 11,
    "local": 12,
    "vm": 13,
}
_NEEDS = {
    "docker": ("docker_image", "container_image"),
    "container": ("container_image", "docker_image"),
    "grid": ("grid_resource",),
    "parallel": ("machine_count",),
}
_ATTRIBUTE_NAME = re.compile(r"[A-Za-z_]\w{0,199}", re.A)


def plain(name: str, description: Description) -> Attributes:
    """Does what the tables say of a command."""
    setting = description.get(name)
    if setting is None:
        return {}
    if name in NO_EFFECT and setting.text.lower() != AS_IT_IS.get(name):
        message = f"{setting.name} has no effect here: {NO_EFFECT[name]}"
        description.report.warnings.add(setting.place, message)
    if name in CANNOT_RUN and setting.text.lower() != "false":
        message = f"a job with {setting.name} cannot run here: {CANNOT_RUN[name]}"
        description.report.refusals.add(setting.place, message)
    command = COMMANDS.get(name)
    return {command.attribute: command.read(setting)} if command and command.read else {}


def custom(key: str, description: Description) -> Attributes:
    """`+Name = value`, or `MY.Name = value`."""
    spelling, place = description.origins[key]
    name = spelling[-len(key.removeprefix(CUSTOM_PREFIX)) :]
    if not _ATTRIBUTE_NAME.fullmatch(name):
        raise FormatError(
            place, f"{spelling} does not name an attribute; use letters, digits and _"
        )
    setting = description.get(key)
    if setting is None:
        return {name: UNDEFINED}
    value = setting.expression("this is not a valid expression, and text needs double quotes")
    if isinstance(value, Attribute) and "." not in setting.text:
        message = f'{spelling} refers to the attribute {value.name}; for text write "{value.name}"'
        description.report.warnings.add(place, message, "unquoted")
    return {name: value}


def custom_attributes(description: Description, wanted: Callable[[str], bool]) -> Attributes:
    """Those whose lower-case name is wanted."""
    attributes: Attributes = {}
    for key in description.custom_keys:
        if wanted(key.removeprefix(CUSTOM_PREFIX)):
            attributes |= custom(key, description)
    return attributes


def universe(description: Description) -> Attributes:
    setting = description.get("universe")
    name = "vanilla"
    if setting:
        numbered = (name for name, number in _UNIVERSES.items() if str(number) == setting.text)
        name = next(numbered, None) or setting.choice(*_UNIVERSES)
        if name in _NEEDS and not any(map(description.get, _NEEDS[name])):
            raise setting.error(f"this universe needs {_NEEDS[name][0]}")
    attributes: Attributes = {"JobUniverse": _UNIVERSES[name]}
    if description.get("container_image") or description.get("docker_image"):
        attributes["WantDocker" if name == "docker" else "WantContainer"] = True
    elif setting and name != "vanilla":
        message = f"a job of the {name} universe cannot run here: only vanilla jobs do"
        description.report.refusals.add(setting.place, message)
    return attributes


def status(description: Description) -> Attributes:
    setting = description.get("hold")
    if setting and setting.boolean():
        return {
            "JobStatus": HELD,
            "HoldReason": "Submitted on hold",
            "HoldReasonCode": HoldCode.SUBMITTED_ON_HOLD.value,
        }
    return {"JobStatus": IDLE}


def arguments(description: Description) -> Attributes:
    setting = description.get("arguments")
    if setting is None:
        return {"Arguments": ""}
    try:
        if setting.text.startswith('"'):
            text = quoting.unwrap(setting.text)
            quoting.split_new(text)
            return {"Arguments": text}
        if "'" in setting.text:
            message = "single quotes group words only if the whole value is in double quotes"
            description.report.warnings.add(setting.place, message)
        return {"Args": " ".join(quoting.split_old(quoting.unescape_old(setting.text)))}
    except ValueError as error:
        raise setting.error(str(error)) from None


def environment(description: Description) -> Attributes:
    variables = _inherited(description)
    if setting := description.get("environment"):
        try:
            variables |= quoting.variables(
                quoting.split_new(quoting.unwrap(setting.text))
                if setting.text.startswith('"')
                else quoting.split_old_environment(setting.text)
            )
        except ValueError as error:
            raise setting.error(str(error)) from None
    entries = (f"{name}={value}" for name, value in sorted(variables.items()))
    return {"Environment": quoting.join_new(entries)}


def _inherited(description: Description) -> dict[str, str]:
    """What `getenv` takes: all, none, or the names that match its patterns but no `!pattern`."""
    setting = description.get("getenv")
    if setting is None or (switch := constant(setting.text)) in (False, 0):
        return {}
    patterns = ["*"] if switch in (True, 1) else re.findall(r"[^\s,;]+", setting.text.lower())
    barred = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    environ = description.workspace.environ
    description.report.spend(len(patterns) * len(environ), setting.place)
    variables = {
        name: environ[name]
        for name in environ
        if any(fnmatchcase(name.lower(), pattern) for pattern in wanted)
        and not any(fnmatchcase(name.lower(), pattern) for pattern in barred)
    }
    if not variables:
        description.report.warnings.add(setting.place, f"{setting.name} finds no variables to copy")
    size = sum(map(len, variables.values()))
    description.report.spend(size // CHARACTERS_PER_UNIT, setting.place)
    return variables


def accounting(owner: str, description: Description) -> Attributes:
    group, user = description.get("accounting_group"), description.get("accounting_group_user")
    group_name = group and group.account()
    attributes: Attributes = {}
    if (nice := description.get("nice_user")) and nice.boolean():
        if group:
            description.report.warnings.add(
                nice.place, f"{group.name} takes the place of nice_user"
            )
        group_name = group_name or "nice-user"
        attributes["MaxJobRetirementTime"] = 0
    if group_name or user:
        user_name = user.account() if user else owner
        attributes |= {"AcctGroupUser": user_name, "AccountingGroup": user_name}
        if group_name:
            attributes |= {"AcctGroup": group_name, "AccountingGroup": f"{group_name}.{user_name}"}
    return attributes


def concurrency(description: Description) -> Attributes:
    listed = description.get("concurrency_limits")
    computed = description.get("concurrency_limits_expr")
    if listed and computed:
        raise computed.error(f"this cannot be used together with {listed.name}")
    if computed:
        return {"ConcurrencyLimits": computed.expression()}
    return {"ConcurrencyLimits": listed.limit_list()} if listed else {}


def retries(description: Description) -> Attributes:
    limit, until = description.get("max_retries"), description.get("retry_until")
    success, remove = description.get("success_exit_code"), description.get("on_exit_remove")
    cause = limit or until or success
    if cause is None:
        return {"OnExitRemove": remove.expression()} if remove else {}
    attributes: Attributes = {"JobMaxRetries": limit.integer() if limit else DEFAULT_RETRIES}
    endings = ["NumJobCompletions > JobMaxRetries"]
    endings.append("ExitCode =?= JobSuccessExitCode" if success else "ExitCode =?= 0")
    if success:
        attributes["JobSuccessExitCode"] = success.integer()
    if until:
        code = until.expression()
        endings.append(f"ExitCode =?= {code}" if type(code) is int else f"({unparse(code)})")
    if remove:
        endings.append(f"({unparse(remove.expression())})")
    return attributes | {"OnExitRemove": combined(" || ".join(endings), cause)}


def combined(text: str, cause: Setting) -> Expr:
    """Parses expressions that we joined. Each was valid, but the whole may pass a limit."""
    try:
        return parse(text)
    except ClassAdSyntaxError as error:
        raise cause.error(error.message) from None
