"""What may follow `if` and `elif`."""

import operator
import re

from matchmaking.formats.macros.table import Macros
from matchmaking.formats.macros.template import NAME, MacroError

# The HTCondor release whose files we read, for `if version >= 9.0`.
VERSION = (23, 9, 6)

_WORDS = {"true": True, "yes": True, "t": True, "false": False, "no": False, "f": False}
_COMPARISONS = {
    "==": operator.eq,
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]*)?")
_VERSION_TEST = re.compile(r"version\s*([=!<>]=|[=<>])\s*(\d{1,9}(?:\.\d{1,9}){0,2})", re.I)


def holds(condition: str, macros: Macros) -> bool:
    if not condition:
        raise MacroError("a condition is missing")
    text = macros.expand(condition).strip()
    answer = _test(text.removeprefix("!").strip(), macros)
    if answer is None:
        raise MacroError(
            f"the condition {text[:80]!r} is not `defined NAME`, a version test, a boolean "
            "or a number; put an expression in a macro and test $INT(NAME)"
        )
    return answer != text.startswith("!")


def _test(text: str, macros: Macros) -> bool | None:
    if not text:
        return False
    word, *rest = text.split(maxsplit=1)
    if word.lower() == "defined":
        # What is left of `defined $(X)` need not be a name: then any text counts.
        return bool(rest and (macros.raw(rest[0]) if _is_name(rest[0]) else rest[0]))
    if match := _VERSION_TEST.fullmatch(text):
        wanted = tuple(int(part) for part in match[2].split("."))
        return bool(_COMPARISONS[match[1]](VERSION[: len(wanted)], wanted))
    return bool(float(text)) if _NUMBER.fullmatch(text) else _WORDS.get(text.lower())


def _is_name(text: str) -> bool:
    return bool(NAME.fullmatch(text)) and not text[0].isdigit() and text.lower() not in _WORDS
