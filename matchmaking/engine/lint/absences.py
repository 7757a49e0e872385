"""Tests that come out undefined."""

from collections.abc import Iterator

from matchmaking.classad import UNDEFINED, Attribute, Binary, Expr, Literal, Unary
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.names import NOUNS
from matchmaking.engine.lint.reading import (
    ARITHMETIC,
    EQUALITIES,
    IDENTITIES,
    LOGIC,
    Problem,
    Reading,
    both_ways,
    branches,
    outcome,
)

STRICT = {"==": "=?=", "!=": "=!="}
NOTHING = Literal(UNDEFINED)


def undefined_comparisons(reading: Reading) -> Iterator[Problem]:
    for node in reading.comparisons:
        if node.op in IDENTITIES:
            continue
        for subject, _, other in both_ways(node):
            if node.op in EQUALITIES and other == NOTHING:
                message = f"{node.op} with undefined gives undefined, never true or false."
                fix = Fix(f"Write {STRICT[node.op]}", STRICT[node.op])
                yield Problem("compares-undefined", reading.operator(node), message, fix)
                break
            if NOTHING not in (subject, other) and (
                problem := _lacked(reading, node, subject, other)
            ):
                yield problem
                break


def undefined_operands(reading: Reading) -> Iterator[Problem]:
    """`!TARGET.IsLong`, and a sum of which one term may be missing."""
    for node in reading.attributes:
        parent = reading.parent(node)
        is_negated = isinstance(parent, Unary) and parent.op == "!"
        is_term = isinstance(parent, Binary) and parent.op in ("+", "-")
        if (is_negated or is_term) and (fact := _lack(reading, node)):
            safe = f"({reading.text(node)} ?: {'false' if is_negated else 0})"
            message = f"{fact}. For them this is undefined, and {outcome(reading.role)}."
            yield Problem("may-be-undefined", node.span, message, Fix(f"Write {safe}", safe))


def _lack(reading: Reading, node: Expr) -> str | None:
    meaning, role = reading.meaning(node), reading.role
    if not isinstance(node, Attribute) or meaning is None or reading.is_guarded(node):
        return None
    is_others = meaning.side == role.target or (role.target is None and role.name.isupper())
    if not (meaning.term.is_optional and is_others):
        return None
    return f"Some {NOUNS[meaning.side]}s have no {meaning.term.name}"


def _lacked(reading: Reading, node: Binary, subject: Expr, other: Expr) -> Problem | None:
    fact = _lack(reading, subject)
    # A job that asks for `HasMatlab == true` means to pass over the machines that do not say.
    is_about_jobs = node.op == "==" and reading.role.my == "slot"
    if not fact or not (is_about_jobs or node.op == "!=" or _differs_from_false(reading, node)):
        return None
    answer = "true" if node.op == "!=" else "false"
    message = (
        f"{fact}. For them {node.op} gives undefined, not {answer}. "
        f"Where the result rests on it, {outcome(reading.role)}."
    )
    if node.op not in EQUALITIES:
        safe = f"(({reading.text(node)}) =?= true)"
        return Problem("may-be-undefined", node.span, message, Fix(f"Write {safe[:80]}", safe))
    strict = STRICT[node.op]
    case = ", which also minds case" * (reading.type_of(other) == "text")
    gap = reading.operator(node)
    text = reading.source.text
    safe = text[node.span.start : gap.start] + strict + text[gap.end : node.span.end]
    is_plain = reading.source.is_spelt_out(node.span)
    span, replacement = (node.span, safe) if is_plain else (gap, strict)
    return Problem("may-be-undefined", span, message, Fix(f"Write {strict}{case}", replacement))


def _differs_from_false(reading: Reading, node: Expr) -> bool:
    """Whether undefined here spoils a result that false would leave sound."""
    parent = reading.parent(node)
    while isinstance(parent, Binary) and parent.op in LOGIC:
        node, parent = parent, reading.parent(parent)
    if parent and (choice := branches(parent)):
        return node.span.end <= choice[0].span.end
    if isinstance(parent, Binary) and parent.op == "*":
        return _differs_from_false(reading, parent)
    return isinstance(parent, Unary | Binary) and parent.op in ("!", *ARITHMETIC)
