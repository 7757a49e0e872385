"""The `$NAME(...)` functions."""

import math
import posixpath
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from random import Random
from typing import NamedTuple, TypeAlias

from matchmaking.classad import (
    ClassAd,
    ClassAdSyntaxError,
    Value,
    evaluate,
    parse,
)
from matchmaking.classad.printer import unparse_as_htcondor
from matchmaking.formats.macros.template import NAME, MacroError

Lookup: TypeAlias = Callable[[str], str | None]

_FORMAT = re.compile(r"((?:[^%]|%%)*%[-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?)l{0,2}(\w)((?:[^%]|%%)*)")


class Surroundings(NamedTuple):
    environ: Mapping[str, str]
    random: Random
    folder: str


def call(function: str, body: str, lookup: Lookup, around: Surroundings) -> str | None:
    """The function's result, or None for an environment variable that is not set."""
    try:
        match function:
            case "ENV":
                name, colon, default = body.partition(":")
                return around.environ.get(name, default if colon else None)
            case "RANDOM_CHOICE":
                return around.random.choice(_choices(body, lookup))
            case "RANDOM_INTEGER":
                return _random_integer(body, lookup, around.random)
            case _ if function in _PLAIN_FUNCTIONS:
                return _PLAIN_FUNCTIONS[function](body, lookup)
        options = {"DIRNAME": "p", "BASENAME": "nx"}.get(function, function[1:].lower())
        return _path_parts(_resolve(body, lookup), options, around.folder)
    except _ArgumentError as error:
        raise MacroError(f"${function}({body[:80]}): {error}") from None


@lru_cache(maxsize=256)
def constant(text: str) -> Value | None:
    """The value of an expression that stands alone, or None if it is no expression."""
    try:
        return evaluate(parse(text, old_syntax=True), ClassAd())
    except ClassAdSyntaxError:
        return None


class _ArgumentError(Exception):
    pass


def _resolve(argument: str, lookup: Lookup) -> str:
    """An argument is a macro's name, or else stands for itself."""
    argument = argument.strip()
    value = lookup(argument) if NAME.fullmatch(argument) else None
    return argument if value is None else value


def _number(argument: str, lookup: Lookup) -> float:
    text = _resolve(argument, lookup)
    value = int(text) if text.isdecimal() and len(text) < 19 else constant(text)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise _ArgumentError(f"{text[:80]!r} is not a number")
    return value


def _formatted(value: float | str, pattern: str, conversions: str) -> str:
    match = _FORMAT.fullmatch(pattern)
    if not match or match[2] not in conversions:
        raise _ArgumentError(f"{pattern[:80]!r} is not a format such as %{conversions[0]}")
    return "".join(match.groups()) % value


def _int(body: str, lookup: Lookup) -> str:
    argument, _, pattern = body.partition(",")
    return _formatted(int(_number(argument, lookup)), pattern or "%d", "diuxXo")


def _real(body: str, lookup: Lookup) -> str:
    argument, _, pattern = body.partition(",")
    return _formatted(float(_number(argument, lookup)), pattern or "%.16G", "feEgG")


def _string(body: str, lookup: Lookup) -> str:
    argument, _, pattern = body.partition(",")
    text = _resolve(argument, lookup)
    value = constant(text)
    return _formatted(value if isinstance(value, str) else text, pattern or "%s", "s")


def _eval(body: str, lookup: Lookup) -> str:
    text = _resolve(body, lookup)
    value = constant(text)
    if value is None:
        raise _ArgumentError(f"{text[:80]!r} is not an expression")
    return value if isinstance(value, str) else unparse_as_htcondor(value)


def _choices(text: str, lookup: Lookup) -> list[str]:
    listed = text if "," in text else _resolve(text, lookup)
    return [choice.strip() for choice in listed.split(",")]


def _choice(body: str, lookup: Lookup) -> str:
    argument, _, rest = body.partition(",")
    index, choices = int(_number(argument, lookup)), _choices(rest, lookup)
    if not 0 <= index < len(choices):
        raise _ArgumentError(f"there is no choice {index}; they run from 0 to {len(choices) - 1}")
    return choices[index]


def _substr(body: str, lookup: Lookup) -> str:
    name, *bounds = body.split(",")
    if len(bounds) not in (1, 2):
        raise _ArgumentError("give a macro's name, a start and perhaps a length")
    start, *length = (int(_number(bound, lookup)) for bound in bounds)
    rest = (lookup(name.strip()) or "")[start:]
    return rest[: length[0]] if length else rest


def _random_integer(body: str, lookup: Lookup, random: Random) -> str:
    bounds = [int(_number(bound, lookup)) for bound in body.split(",")]
    step = bounds.pop() if len(bounds) == 3 else 1
    if len(bounds) != 2 or bounds[0] > bounds[1] or step < 1:
        raise _ArgumentError("give the least value, the greatest and perhaps a step above 0")
    return str(random.randrange(bounds[0], bounds[1] + 1, step))


def _path_parts(path: str, options: str, folder: str) -> str:
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in options:
        path = posixpath.join(folder, path)
    if "u" in options:
        path = path.replace("\\", "/")
    if set(options) & set("pdnx"):
        path = _chosen_parts(path, options)
    if "w" in options:
        path = path.replace("/", "\\")
    quote = "" if "q" not in options else "'" if "a" in options else '"'
    return f"{quote}{path}{quote}"


def _chosen_parts(path: str, options: str) -> str:
    cut = path.rfind("/") + 1
    folders, (stem, extension) = path[:cut], posixpath.splitext(path[cut:])
    if "d" in options:
        folders = "/".join(folders.split("/")[-1 - options.count("d") :])
    elif "p" not in options:
        folders = ""
    if "n" in options:
        return folders + stem + (extension if "x" in options else "")
    if "x" in options:
        return folders + stem + extension if folders else extension["b" in options :]
    return folders.removesuffix("/") if "b" in options else folders


_PLAIN_FUNCTIONS = {
    "INT": _int,
    "REAL": _real,
    "STRING": _string,
    "EVAL": _eval,
    "CHOICE": _choice,
    "SUBSTR": _substr,
}
