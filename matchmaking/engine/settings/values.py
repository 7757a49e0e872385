"""Reading one setting as an expression, a number, a flag or a list."""

import re
from functools import lru_cache

from matchmaking.classad import ClassAdSyntaxError, Expr, as_number, evaluate, parse
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.formats.macros import MacroError, Macros

LARGEST_NUMBER = 1e10
SWITCHES = {"yes": True, "t": True, "no": False, "f": False}


class SettingSyntaxError(SettingError):
    """`text` is the setting as typed, or expanded where it uses macros; `offset` points into it."""

    def __init__(self, name: str, text: str, cause: ClassAdSyntaxError) -> None:
        super().__init__(name, cause.message)
        self.text = text
        self.offset = cause.offset


def text_of(macros: Macros, name: str) -> str:
    try:
        return (macros.lookup(name) or "").strip()
    except MacroError as error:
        raise SettingError(name, str(error)) from None


def expression(macros: Macros, name: str) -> Expr | None:
    text = text_of(macros, name)
    try:
        return _parsed(text) if text else None
    except ClassAdSyntaxError as error:
        raise SettingSyntaxError(name, text, error) from None


@lru_cache(maxsize=4096)
def _parsed(text: str) -> Expr:
    return parse(text, old_syntax=True)


def number(macros: Macros, name: str, default: float, least: float = 1) -> float:
    expr = expression(macros, name)
    if expr is None:
        return default
    value = as_number(evaluate(expr))
    if value is None or not least <= value <= LARGEST_NUMBER:
        raise SettingError(name, f"must be a number from {least:g} to {LARGEST_NUMBER:,.0f}")
    return value


def flag(macros: Macros, name: str) -> bool:
    text = text_of(macros, name).lower()
    if text in SWITCHES:
        return SWITCHES[text]
    value = as_number(evaluate(expression(macros, name) or False))
    if value is None:
        raise SettingError(name, "must be true or false")
    return bool(value)


def words(macros: Macros, name: str) -> list[str]:
    return re.findall(r"[^\s,]+", text_of(macros, name))
