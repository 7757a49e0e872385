"""Conditions that are always true, or never."""

import math
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import NamedTuple

from matchmaking.classad import (
    UNDEFINED,
    Attribute,
    Binary,
    Call,
    Expr,
    Literal,
    Unary,
    evaluate,
    references,
    unparse,
    without_parens,
)
from matchmaking.classad.values import Scalar
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.mismatches import repeating
from matchmaking.engine.lint.reading import (
    COMPARISONS,
    IDENTITIES,
    LOGIC,
    Problem,
    Reading,
    both_ways,
    operands,
)
from matchmaking.engine.lint.standard import RANGES

MOST_TESTS = 24  # of one subject; a long list of names is no contradiction
EFFECTS = {
    ("slot", True): "Every job is let in.",
    ("slot", False): "No job will start.",
    ("job", True): "It rules out no machine.",
    ("job", False): "The job will never start.",
}


class Test(NamedTuple):
    """`subject op value`, where the value is a constant."""

    subject: Hashable
    node: Expr  # the subject as written
    op: str
    value: Scalar


class Logic(NamedTuple):
    op: str  # &&, || or !
    parts: "list[Logic | Test | None]"  # None may be anything


def foregone_conclusions(reading: Reading) -> Iterator[Problem]:
    """Only the innermost is reported, since those around it follow from it."""
    reported: list[Expr] = []
    for node in reversed(reading.nodes):
        if not isinstance(node, Binary) or any(_holds(node, each) for each in reported):
            continue
        parent = reading.parent(node)
        problem = None
        if node.op in COMPARISONS:
            problem = _comparison(reading, node)
        elif node.op in LOGIC and not (isinstance(parent, Binary) and parent.op == node.op):
            problem = _swamped(reading, node) or _contradiction(reading, node)
        if problem:
            reported.append(node)
            yield problem


def _holds(outer: Expr, inner: Expr) -> bool:
    return outer.span.start <= inner.span.start and inner.span.end <= outer.span.end


def _problem(reading: Reading, node: Expr, truth: bool, why: str, fix: Fix) -> Problem:
    message = f"This is {'always' if truth else 'never'} true: {why}."
    if _is_whole(reading, node) and reading.role.purpose == "admission":
        message += f" {EFFECTS[reading.role.my, truth]}"
    return Problem("always-true" if truth else "never-true", node.span, message, fix)


def _is_whole(reading: Reading, node: Expr) -> bool:
    return reading.parent(node) is None


def _comparison(reading: Reading, node: Binary) -> Problem | None:
    value = reading.constant(node)
    if isinstance(value, bool):
        if not (reading.source.is_spelt_out(node.span) or _is_whole(reading, node)):
            return None  # A macro compared with a constant is a switch.
        if not isinstance(node.left, Literal) or not isinstance(node.left.value, str):
            fix = Fix("Compare an attribute")
            return _problem(reading, node, value, "both sides are constants", fix)
        fix = Fix("Drop the quotes round the attribute's name")
        problem = _problem(reading, node, value, "it compares two texts, and no attribute", fix)
        return problem._replace(code="quoted-name")
    if _subject(reading, node.left) == _subject(reading, node.right) is not None:
        fix = Fix("Write MY. before one and TARGET. before the other, or correct a name")
        truth = node.op in ("==", "=?=", "<=", ">=")
        return _problem(reading, node, truth, "both sides are the same thing", fix)
    test = _test(reading, node)
    bounds = _range(reading, test) if test else None
    if test is None or bounds is None or (verdict := _verdict(reading, test, [test])) is None:
        return None
    if verdict and not _is_whole(reading, node):
        return None  # `ClockMin >= 0` only spells a range out.
    extent = f"at least {bounds[0]}" if math.isinf(bounds[1]) else "from {} to {}".format(*bounds)
    why = f"{reading.shown(test.node)} is {extent}"
    return _problem(reading, node, verdict, why, Fix("Correct the number or the comparison"))


def _swamped(reading: Reading, node: Binary) -> Problem | None:
    """`x || true` and `x && false`."""
    truth, terms, source = node.op == "||", operands(node, node.op), reading.source
    if source.meets_recipe(node.span) or reading.constant(node) is not None:
        return None
    for term in terms:
        value = reading.number(term)
        if value is None or bool(value) != truth:
            continue
        parent = reading.parent(term)
        fix = repeating(reading, parent) if isinstance(parent, Binary) else None
        is_bare_number = isinstance(term, Literal) and not isinstance(term.value, bool)
        why = f"{reading.shown(term)} settles it, whatever the rest says"
        if fix and is_bare_number and isinstance(parent, Binary) and parent.right is term:
            return _problem(reading, node, truth, why, fix)._replace(span=term.span)
        # A macro may be a switch, and HTCondor's templates join terms to a WANT_SUSPEND of false.
        is_typed = source.path(term.span)[-1] is source.path(node.span)[-1]
        decides_all = reading.role.purpose == "admission" and _is_whole(reading, node)
        if decides_all or (is_typed and reading.role.name.upper() != "WANT_SUSPEND"):
            fix = Fix(f"Take that term out, or write {'&&' if truth else '||'}")
            return _problem(reading, node, truth, why, fix)
    return None


def _contradiction(reading: Reading, node: Binary) -> Problem | None:
    """Tries each subject at every value that could make a difference, with the rest left open."""
    logic = _logic(reading, node)
    by_subject: dict[Hashable, list[Test]] = {}
    for test in _tests_in(logic):
        by_subject.setdefault(test.subject, []).append(test)
    for tests in by_subject.values():
        if 1 < len(tests) <= MOST_TESTS and (truth := _verdict(reading, logic, tests)) is not None:
            subject = reading.shown(tests[0].node)
            why = f"{'every' if truth else 'no'} value of {subject} passes"
            other = "||" if node.op == "&&" else "&&"
            swapped = None
            if len(operands(node, node.op)) == len(tests) == 2:
                swapped = f"({reading.text(node.left)} {other} {reading.text(node.right)})"
            fix = Fix(f"Check the tests of {subject}: {other} may be meant", swapped)
            return _problem(reading, node, truth, why, fix)
    return None


def _logic(reading: Reading, node: Expr) -> Logic | Test | None:
    node = without_parens(node)
    if isinstance(node, Binary) and node.op in LOGIC:
        return Logic(node.op, [_logic(reading, each) for each in operands(node, node.op)])
    if isinstance(node, Unary) and node.op == "!":
        return Logic("!", [_logic(reading, node.operand)])
    return _test(reading, node)


def _test(reading: Reading, node: Expr) -> Test | None:
    if isinstance(node, Binary) and node.op in COMPARISONS:
        for subject, op, other in both_ways(node):
            value = reading.constant(other)
            is_plain = isinstance(value, int | float | str) or value is UNDEFINED
            if is_plain and (key := _subject(reading, subject)):
                return Test(key, subject, op, value)  # type: ignore[arg-type]
    if isinstance(node, Call) and node.key == "isundefined" and len(node.args) == 1:
        key = _subject(reading, node.args[0])
        return Test(key, node.args[0], "=?=", UNDEFINED) if key else None
    key = _subject(reading, node)
    return Test(key, node, "!=", False) if key else None


def _subject(reading: Reading, node: Expr) -> Hashable:
    """The same for two spellings of one thing. None for a constant, or what is never the same."""
    node = without_parens(node)
    if isinstance(node, Attribute):
        meaning = reading.meaning(node)
        # Unscoped, a name that both ads may have can be either's.
        sides = tuple(it for it in reading.sides(node) if reading.term(it, node.name))
        return (sides, meaning.key) if meaning else (node.scope, node.key)
    if node.size > MOST_TESTS or reading.source.varies(node.span):
        return None
    read = references(node)
    return (
        unparse(node) if (read.attributes or read.reads_clock) and not read.reads_random else None
    )


def _tests_in(logic: Logic | Test | None) -> Iterator[Test]:
    if isinstance(logic, Logic):
        for part in logic.parts:
            yield from _tests_in(part)
    elif logic:
        yield logic


def _range(reading: Reading, test: Test) -> tuple[float, float] | None:
    meaning = reading.meaning(test.node)
    return RANGES.get(meaning.key) if meaning and isinstance(test.value, int | float) else None


def _verdict(reading: Reading, logic: Logic | Test | None, tests: list[Test]) -> bool | None:
    truths = {_truth(logic, tests[0].subject, value) for value in _trials(reading, tests)}
    return truths.pop() if len(truths) == 1 else None


def _trials(reading: Reading, tests: list[Test]) -> list[Scalar]:
    texts = [test.value for test in tests if isinstance(test.value, str)]
    numbers = [test.value for test in tests if isinstance(test.value, int | float)]
    trials: list[Scalar] = [*texts, *(it.swapcase() for it in texts), *(it + "\1" for it in texts)]
    if texts:
        trials.append("")
    else:
        low, high = _range(reading, tests[0]) or (-math.inf, math.inf)
        edges = sorted({*numbers, *(it for it in (low, high) if math.isfinite(it))} or {0})
        between = [(a + b) / 2 for a, b in pairwise(edges)]
        if reading.type_of(tests[0].node) == "boolean":
            trials += [True, False]
        else:
            around = [*numbers, *edges, *between, edges[0] - 1, edges[-1] + 1]
            trials += [it for it in around if low <= it <= high]
    may_lack = len(tests) > 1 and any(test.op in IDENTITIES for test in tests)
    return [*trials, UNDEFINED] if may_lack else trials


def _truth(logic: Logic | Test | None, subject: Hashable, value: Scalar) -> bool | None:
    if isinstance(logic, Logic):
        truths = [_truth(part, subject, value) for part in logic.parts]
        if logic.op == "!":
            return None if truths[0] is None else not truths[0]
        settles = logic.op == "||"
        return settles if settles in truths else None if None in truths else not settles
    if logic is None or logic.subject != subject:
        return None
    result = evaluate(Binary(logic.op, Literal(value), Literal(logic.value)))
    return result if isinstance(result, bool) else None
