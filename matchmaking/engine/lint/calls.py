"""Calls that fail, whatever the job and the slot."""

from collections.abc import Iterator

from matchmaking.classad import (
    ERROR,
    FUNCTIONS,
    Call,
    Expr,
    ListExpr,
    Literal,
    Span,
    evaluate,
    without_parens,
)
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.reading import Problem, Reading, outcome
from matchmaking.engine.lint.spelling import nearest

# The function that does the same for the other form of list.
FOR_TEXT = {"member": "stringListIMember", "identicalmember": "stringListMember"}
FOR_LIST = {"stringlistimember": "member", "stringlistmember": "identicalMember"}


def failing_calls(reading: Reading) -> Iterator[Problem]:
    for node in reading.nodes:
        if isinstance(node, Call) and (
            problem := _unknown(node)
            or _miscounted(node)
            or _wrong_list(reading, node)
            or _bad_pattern(reading, node)
        ):
            yield problem


def _name(call: Call) -> Span:
    return Span(call.span.start, call.span.start + len(call.name))


def _unknown(call: Call) -> Problem | None:
    if call.key in FUNCTIONS:
        return None
    near = "!" if call.key == "not" else nearest(call.name, (it.name for it in FUNCTIONS.values()))
    message = f"There is no function {call.name}, so this is an error."
    fix = Fix(f"Write {near}", near) if near else Fix("Use one of ClassAd's functions")
    return Problem("unknown-function", _name(call), message, fix)


def _miscounted(call: Call) -> Problem | None:
    function = FUNCTIONS[call.key]
    if function.accepts(len(call.args)):
        return None
    is_few = len(call.args) < function.fewest
    bound = f"at least {function.fewest}" if is_few else f"at most {function.most}"
    message = f"{call.name} has too {'few' if is_few else 'many'} arguments, so it fails."
    return Problem("arguments", call.span, message, Fix(f"Give it {bound}"))


def _wrong_list(reading: Reading, call: Call) -> Problem | None:
    if call.key in FOR_TEXT and reading.type_of(call.args[1]) == "text":
        wanted, right = 'a list such as {"a", "b"}', FOR_TEXT[call.key]
    elif call.key in FOR_LIST and isinstance(without_parens(call.args[1]), ListExpr):
        wanted, right = 'a text such as "a, b"', FOR_LIST[call.key]
    else:
        return None
    message = f"{call.name} looks in {wanted}. This is an error, so {outcome(reading.role)}."
    return Problem("arguments", _name(call), message, Fix(f"Write {right}", right))


def _bad_pattern(reading: Reading, call: Call) -> Problem | None:
    if call.key not in ("regexp", "regexpmember", "stringlist_regexpmember", "regexps"):
        return None
    pattern = without_parens(call.args[0])
    if not isinstance(pattern, Literal) or reading.source.varies(pattern.span):
        return None
    options: tuple[Expr, ...] = call.args[2:] if call.key == "regexp" else ()
    if evaluate(Call("regexp", (pattern, Literal(""), *options)), now=0) is not ERROR:
        return None
    message = f"This is no regular expression. That is an error, so {outcome(reading.role)}."
    fix = Fix("Close each bracket, and write .* for any text")
    return Problem("arguments", pattern.span, message, fix)
