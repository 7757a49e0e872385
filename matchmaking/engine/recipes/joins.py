"""A setting as the admin's own text, wrapped in one term for each recipe that adds to it."""

import re
from dataclasses import dataclass
from enum import Enum
from typing import Self

STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
# What these mean when nothing sets them. A term cannot be joined to empty text.
UNSET = {"WANT_HOLD": "false", "WANT_HOLD_REASON": "undefined"}


class Join(Enum):
    AND = "(OWN) && TERM"
    OR = "(OWN) || TERM"
    PLUS = "(OWN) + TERM"
    TIMES = "(OWN) * TERM"
    IF_DEFINED = "TERM ?: (OWN)"
    LIST = "OWN, TERM"

    def wrap(self, own: str, macro: str) -> str:
        before, after = (it.replace("TERM", f"$({macro})") for it in self.value.split("OWN"))
        return before + own + after

    def unwrap(self, text: str) -> tuple[str, str] | None:
        pattern = re.escape(self.value).replace("OWN", "(?P<own>.*)")
        found = re.fullmatch(pattern.replace("TERM", r"\$\((?P<macro>RECIPE_\w+)\)"), text, re.S)
        return (found["own"], found["macro"]) if found and _is_balanced(found["own"]) else None


@dataclass
class Joined:
    name: str
    own: str | None  # None inherits from the wider scope
    terms: dict[str, Join]  # by macro, innermost first

    @classmethod
    def read(cls, name: str, text: str | None) -> Self:
        terms: dict[str, Join] = {}
        while text and (layer := _outermost(text)):
            join, text, macro = layer
            terms = {macro: join} | terms
        return cls(name, None if terms and text == _inherited(name) else text, terms)

    def text(self) -> str | None:
        if not self.terms:
            return self.own
        text = self.own or _inherited(self.name)
        for macro, join in self.terms.items():
            text = join.wrap(text, macro)
        return text


def _outermost(text: str) -> tuple[Join, str, str] | None:
    return next(((join, *found) for join in Join if (found := join.unwrap(text))), None)


def _inherited(name: str) -> str:
    unset = UNSET.get(name.upper())
    return f"$({name.upper()}:{unset})" if unset else f"$({name.upper()})"


def _is_balanced(text: str) -> bool:
    """False for the middle of `(a) || (b)`, whose outer brackets are no pair."""
    depth = 0
    for character in STRING.sub("", text):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            return False
    return depth == 0
