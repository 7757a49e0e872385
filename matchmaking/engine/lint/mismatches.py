"""Operands of the wrong type."""

import re
from collections.abc import Iterator

from matchmaking.classad import Binary, Expr, Literal, Unary, without_parens
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.reading import (
    ARITHMETIC,
    EQUALITIES,
    IDENTITIES,
    LOGIC,
    ORDERINGS,
    Problem,
    Reading,
    both_ways,
    branches,
    outcome,
)
from matchmaking.engine.lint.standard import UNITS
from matchmaking.engine.lint.syntax import SIZE, size_in

NOUNS = {"text": "text", "number": "a number", "boolean": "true or false"}
PLAIN_VALUE = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?|true|false", re.I)
NUMBERED = {
    "jobstatus": {"idle": 1, "running": 2, "removed": 3, "completed": 4, "held": 5},
    "jobuniverse": {"vanilla": 5, "scheduler": 7, "grid": 9, "java": 10, "parallel": 11},
}


def mixed_comparisons(reading: Reading) -> Iterator[Problem]:
    for node in reading.comparisons:
        left, right = reading.type_of(node.left), reading.type_of(node.right)
        if left == right or not {left, right} <= NOUNS.keys():
            continue
        if "text" not in (left, right) and node.op not in IDENTITIES:
            continue
        effects = {"=?=": "They are never identical", "=!=": "They always differ"}
        effect = effects.get(node.op, f"That is an error, so {outcome(reading.role)}")
        message = (
            f"{reading.shown(node.left)} is {NOUNS[left]}, and {reading.shown(node.right)} is "
            f"{NOUNS[right]}. {effect}."
        )
        for subject, _, other in both_ways(node):
            if isinstance(other, Literal) and (value := _retyped(reading, subject, other)):
                yield Problem("type-mismatch", other.span, message, Fix(f"Write {value}", value))
                break
        else:
            yield Problem("type-mismatch", node.span, message, Fix("Compare values of one type"))


def _retyped(reading: Reading, subject: Expr, literal: Literal) -> str | None:
    wanted, meaning = reading.type_of(subject), reading.meaning(subject)
    if isinstance(literal.value, str):
        if PLAIN_VALUE.fullmatch(literal.value):
            return literal.value
        key = meaning.key if meaning else ""
        if key in UNITS and (size := SIZE.fullmatch(literal.value)):
            return size_in(size, UNITS[key])
        code = NUMBERED.get(key, {}).get(literal.value.lower())
        return str(code) if code else None
    if wanted == "text":
        return None if isinstance(subject, Literal) else f'"{reading.text(literal)}"'
    if literal.value in (0, 1):
        return (
            str(bool(literal.value)).lower()
            if wanted == "boolean"
            else str(int(bool(literal.value)))
        )
    return None


def misused_text(reading: Reading) -> Iterator[Problem]:
    """Text where a truth or a number is needed."""
    whole = without_parens(reading.expr)
    if reading.role.purpose != "value" and reading.type_of(whole) == "text":
        message = f"{reading.role.name} is text, so {outcome(reading.role)}."
        if isinstance(whole, Literal):
            yield Problem(
                "quoted-name", whole.span, message, Fix("Drop the quotes", str(whole.value))
            )
        else:
            yield Problem("type-mismatch", whole.span, message, Fix("Compare it with something"))
    for node in reading.nodes:
        choice = branches(node)
        is_operator = isinstance(node, Unary | Binary) and node.op in (*LOGIC, *ARITHMETIC, "!")
        for operand in node.children if is_operator else choice[:1] if choice else ():
            if reading.type_of(operand) == "text":
                message = f"{reading.shown(operand)} is text, so using it here is an error."
                yield Problem(
                    "type-mismatch", operand.span, message, _for_text(reading, node, operand)
                )


def _for_text(reading: Reading, node: Expr, operand: Expr) -> Fix:
    if isinstance(node, Binary) and node.op in LOGIC and operand is node.right:
        return repeating(reading, node) or Fix("Compare it with something")
    return Fix("Join texts with strcat(), or compare them with ==")


def repeating(reading: Reading, node: Binary) -> Fix | None:
    """For `x == 1 || 2`: the comparison, written out again for the last operand."""
    before = without_parens(node.left)
    while isinstance(before, Binary) and before.op in LOGIC:
        before = without_parens(before.left)
    if not isinstance(before, Binary) or before.op not in (*EQUALITIES, *IDENTITIES):
        return None
    subject = before.right if isinstance(before.left, Literal) else before.left
    test = f"{reading.text(subject)} {before.op} {reading.text(node.right)}"
    return Fix(f"Write {test[:80]}", test)


def misused_operators(reading: Reading) -> Iterator[Problem]:
    for node in reading.nodes:
        if not isinstance(node, Binary):
            continue
        first = node.left
        if node.op in ORDERINGS and isinstance(first, Binary) and first.op in ORDERINGS:
            parts = reading.text(first), reading.text(first.right), reading.text(node.right)
            both = f"{parts[0]} && {parts[1]} {node.op} {parts[2]}"
            message = (
                f"This compares the truth of {reading.shown(first)}, as 0 or 1, with "
                f"{reading.shown(node.right)}. It tests no range."
            )
            yield Problem(
                "chained-comparison", node.span, message, Fix("Join two tests with &&", both)
            )
        elif node.op in ("&", "|") and "boolean" in map(reading.type_of, node.children):
            message = f"A single {node.op} works on the bits of integers, so this is an error."
            fix = Fix(f"Write {node.op * 2}", node.op * 2)
            yield Problem("bitwise", reading.operator(node), message, fix)
