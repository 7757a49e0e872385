"""One slot's settings. HTCondor ignores SLOT2_START, so they become tests of SlotID."""

import re
from collections.abc import Mapping

from matchmaking.classad import Binary, Conditional, Expr, Literal, parse, without_parens
from matchmaking.formats.macros import Macros
from matchmaking.formats.macros.table import MAX_LENGTH
from matchmaking.formats.macros.template import replace_name


def slot_tests(wider: Macros, slots: Mapping[int, Mapping[str, str]]) -> dict[str, str]:
    """The settings that give a machine with `wider` these slots, here and in HTCondor."""
    texts: dict[str, dict[int, str]] = {}
    for number, settings in sorted(slots.items()):
        for name, text in settings.items():
            texts.setdefault(name.upper(), {})[number] = text
    tests = {}
    for name, by_slot in texts.items():
        tests[name] = _choice(name, by_slot)
        # A slot type's setting hides the machine's, so it needs the same tests.
        for typed in wider.names():
            if re.fullmatch(rf"SLOT_TYPE_\d+_{name}", typed, re.I) and wider.raw(typed):
                inherited = _pasted(wider.raw(typed) or "", name, wider.raw(name))
                own = {number: _pasted(text, name, inherited) for number, text in by_slot.items()}
                tests[typed] = _choice(typed, own)
    return tests


def branch_for(expr: Expr, number: int) -> Expr:
    """Less the leading tests of SlotID, so that a slot shows and explains only its own clauses."""
    while isinstance(expr, Conditional) and (tested := _slot_tested(expr.condition)) is not None:
        expr = without_parens(expr.if_true if tested == number else expr.if_false)
    return expr


def _slot_tested(test: Expr) -> int | None:
    if isinstance(test, Binary) and isinstance(test.right, Literal):
        number = test.right.value
        if type(number) is int and test == parse(_test(number)):
            return number
    return None


def _test(number: int) -> str:
    return f"MY.SlotID == {number}"


def _choice(name: str, by_slot: Mapping[int, str]) -> str:
    branches = (f"{_test(number)} ? ({text}) : " for number, text in by_slot.items())
    return f"{''.join(branches)}($({name}:undefined))"


def _pasted(text: str, name: str, value: str | None) -> str:
    return replace_name(text, name.lower(), value, MAX_LENGTH)
