"""A submit file as the few values of the simple form, and those values as edits to the file."""

import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from matchmaking.classad import ClassAdSyntaxError, as_stored, parse, unparse
from matchmaking.formats.submit import quoting
from matchmaking.formats.submit.commands import COMMANDS
from matchmaking.formats.submit.outline import QUEUE, Outline
from matchmaking.formats.submit.quoting import literal, quote_arguments

SCRIPT_NAME = "script"
PROCESS = "$(Process)"
STARTER = f"executable = {SCRIPT_NAME}\nqueue 1\n"
MEMORY = r"(?i)\A[0-9]{1,9}(\.[0-9]{1,9})? ?([MGT]B?)?\Z"

_MACRO = re.compile(r"\$\w*+\(")
_ESCAPE = re.compile(r"\$\((DOLLAR)?\)", re.I)
_SWITCHES = {"": False, "false": False, "no": False, "true": True, "yes": True}


class _BeyondError(Exception):
    """Why a field cannot stand for what the file says."""


@dataclass(frozen=True)
class Reading:
    # By field. "executable" is `script:`, `program:NAME` or `path:PATH`.
    values: dict[str, str]
    # The other fields, each with the reason.
    locked: dict[str, str]
    # The statements that no field shows, by line.
    others: dict[int, str]
    field_of_line: dict[int, str]


def _plain(value: str) -> str:
    if _MACRO.search(_ESCAPE.sub("", value)):
        raise _BeyondError("it uses a macro")
    return _ESCAPE.sub(lambda found: "$" if found[1] else "", value)


def _like(pattern: str, what: str, default: str, value: str) -> str:
    if value and not re.fullmatch(pattern, _plain(value)):
        raise _BeyondError(f"it is not {what}")
    return value or default


def _choice(default: str, others: str, value: str) -> str:
    chosen = _like(f"(?i){default}|{others}", "one of the choices", default, value).lower()
    return "" if chosen == default else chosen


def _switch(value: str) -> str:
    if value.lower() not in _SWITCHES:
        raise _BeyondError("it is not plainly true or false")
    return "true" * _SWITCHES[value.lower()]


def _unquoted(value: str) -> str:
    text = _plain(value)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def _platform(value: str) -> str:
    with suppress(ClassAdSyntaxError):
        if isinstance(text := as_stored(parse(_plain(value) or '""', old_syntax=True)), str):
            return text
    raise _BeyondError("it is not plain text in quotes")


def _platform_written(typed: str) -> str:
    return literal(unparse(typed, old_syntax=True))


def _executable(value: str, transfer: str) -> str:
    name = _plain(value)
    if name.startswith("/") or (transfer and not _switch(transfer)):
        return f"path:{name}"
    return "script:" if name == SCRIPT_NAME else f"program:{name}"


def _arguments(value: str) -> str:
    marked = _plain(re.sub(r"(?i)\$\(Proc(ess|Id)\)", "\0", value))
    if PROCESS in marked:
        raise _BeyondError(f"it passes {PROCESS} on as text")
    try:
        if marked.startswith('"'):
            words = quoting.split_new(quoting.unwrap(marked))
        else:
            words = quoting.split_old(quoting.unescape_old(marked))
    except ValueError:
        raise _BeyondError("its quotes do not pair up") from None
    quoted = (w if re.fullmatch(r"[\w\0@%+=:,./-]+", w) else shlex.quote(w) for w in words)
    return " ".join(quoted).replace("\0", PROCESS)


def _arguments_written(typed: str) -> str:
    return quote_arguments(shlex.split(typed)).replace(literal(PROCESS), PROCESS)


def _name_written(typed: str) -> str:
    return literal(f'"{typed}"' if typed[0] == typed[-1] == '"' else typed)


@dataclass(frozen=True)
class _Field:
    commands: tuple[str, ...]
    read: Callable[..., str]  # from the commands' values
    write: Callable[[str], str] = literal


_whole = partial(_like, r"-?[0-9]{1,10}", "a plain number")
# Cores come before the scope, which takes their line out.
FIELDS = {
    "executable": _Field(("executable", "transfer_executable"), _executable),
    "arguments": _Field(("arguments",), _arguments, _arguments_written),
    "cores": _Field(("request_cpus",), partial(_whole, "1")),
    "scope": _Field(("request_scope",), partial(_choice, "cores", "socket|machine")),
    "memory": _Field(("request_memory",), partial(_like, MEMORY, "a plain amount", "")),
    "priority": _Field(("priority",), partial(_whole, "0")),
    "batch_name": _Field(("batch_name",), _unquoted, _name_written),
    "platform": _Field(("+JobPlatform",), _platform, _platform_written),
    "requirements": _Field(("requirements",), _plain),
    "notification": _Field(("notification",), partial(_choice, "never", "always|complete|error")),
    "hold": _Field(("hold",), _switch),
    "count": _Field((QUEUE,), partial(_whole, "1")),
}


def read_simple(text: str) -> Reading:
    outline = Outline(text)
    values, locked = {}, {}
    field_of_line: dict[int, str] = {}
    for name, field in FIELDS.items():
        try:
            values[name] = _value(outline, field)
        except _BeyondError as error:
            locked[name] = str(error)
        else:
            shown = (each for command in field.commands for each in outline.of(command))
            field_of_line |= {each.lines[0] + 1: name for each in shown}
    firsts = (each.lines[0] + 1 for each in outline.statements)
    others = {n: outline.lines[n - 1].strip() for n in firsts if n not in field_of_line}
    return Reading(values, locked, others, field_of_line)


def _value(outline: Outline, field: _Field) -> str:
    for command in field.commands:
        if obstacle := outline.obstacle(command):
            raise _BeyondError(obstacle)
        if command in COMMANDS and outline.of(forced := f"+{COMMANDS[command].attribute}"):
            raise _BeyondError(f"{forced} overrides it")
    return field.read(*map(outline.value, field.commands))


def write_simple(text: str, changes: Mapping[str, str]) -> str:
    """Changes only those fields' lines, and leaves alone what the form cannot show."""
    outline, shown = Outline(text), read_simple(text).values
    for name, field in FIELDS.items():
        if name not in changes or name not in shown:
            continue
        value = changes[name]
        if name == "executable":
            outline = _with_executable(outline, value)
            continue
        written = field.write(value) if value else "1" * (name == "count")
        outline = outline.with_value(field.commands[0], written)
        if name == "scope" and value and "cores" in shown:
            outline = outline.with_value("request_cpus", "")
    return outline.text


def _with_executable(outline: Outline, value: str) -> Outline:
    kind, _, name = value.partition(":")
    outline = outline.with_value("executable", SCRIPT_NAME if kind == "script" else literal(name))
    return outline.with_value("transfer_executable", "false" if kind == "path" else "")


def as_shown(name: str, typed: str) -> str:
    """What the form would show of a value, once it had been through the file."""
    return read_simple(write_simple("", {name: typed})).values.get(name, typed)
