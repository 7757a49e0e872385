"""Ranks that cannot choose, that choose backwards, or that users can bid up."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from matchmaking.classad import (
    Attribute,
    Binary,
    Call,
    Expr,
    ListExpr,
    Unary,
    references,
    without_parens,
)
from matchmaking.engine.jobs.admission import KEPT_BY_SERVER
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.reading import (
    ORDERINGS,
    Problem,
    Reading,
    both_ways,
    branches,
    operands,
)
from matchmaking.engine.lint.standard import RANGES
from matchmaking.engine.recipes.fill_order import FillOrder
from matchmaking.engine.recipes.priority import Priority

IDENTITY = {"owner", "user", "acctgroup", "accountinggroup", "acctgroupuser", "submittergroup"}
# Of the standard numbers, users are free to choose these. A slot's size caps a request.
USERS_CHOICE = {"jobprio", "expectedruntime"}
KEEPS_ORDER = ("int", "real", "floor", "ceiling", "round", "quantize", "pow", "debug")
Bounds = tuple[float, float]
ANYTHING: Bounds = (-math.inf, math.inf)


class Lever(NamedTuple):
    """An attribute that moves a value: which way (1, -1, or 0 if unknown), and how far."""

    attribute: Attribute
    sign: int = 1
    up: bool = True  # it can raise the value without limit
    down: bool = True

    def times(self, sign: int) -> "Lever":
        if sign < 0:
            return Lever(self.attribute, -self.sign, self.down, self.up)
        return self._replace(sign=self.sign * sign)


def blind_ranks(reading: Reading) -> Iterator[Problem]:
    role, whole = reading.role, without_parens(reading.expr)
    constant = reading.number(whole)
    if role.purpose == "job order" and not reading.may_read("job", whole):
        if (constant is None or constant > 0) and not references(whole).reads_random:
            message = (
                "A machine's RANK chooses among jobs, but this reads nothing of the job, so all "
                "jobs rank alike."
            )
            label = "To choose which slots fill first, use the fill-order recipe"
            yield Problem("rank-ignores-job", whole.span, message, Fix(label, None, FillOrder.name))
    elif role.purpose == "slot order" and not reading.may_read("slot", whole):
        read = references(whole)
        if read.attributes and not read.reads_random:
            message = f"{role.name} chooses among slots, but reads nothing of them, so all tie."
            fix = Fix("Rank by an attribute of the machine, such as Memory or KFlops")
            yield Problem("rank-ignores-slot", whole.span, message, fix)


def job_ranks(reading: Reading) -> Iterator[Problem]:
    role, whole = reading.role, without_parens(reading.expr)
    if role.purpose not in ("job order", "level"):
        return
    levers = [
        it for it in _levers(reading, whole) if not reading.source.meets_recipe(it.attribute.span)
    ]
    priorities = [each for each in levers if each.attribute.key == "jobprio"]
    is_backwards = bool(priorities) and all(each.sign < 0 for each in priorities)
    if is_backwards:
        node = priorities[0].attribute
        message = "A higher JobPrio is more urgent, so this prefers the least urgent jobs."
        fix = Fix("Turn the sign round, or use the priority recipe", recipe=Priority.name)
        yield Problem("rank-backwards", _term_with(whole, node).span, message, fix)
    if role.purpose == "level":
        return
    is_negated = is_backwards and _is_negated(reading, whole)
    if negative := whole if is_negated else _negative_part(reading, whole):
        message = (
            "A negative RANK refuses nothing: a free slot still takes the job, and any job that "
            "ranks higher may evict it."
        )
        yield Problem("rank-negative", negative.span, message, Fix("To refuse jobs, use START"))
    free = {it.attribute.key: it for it in levers if it.up and _is_users(reading, it.attribute)}
    for lever in free.values() if reading.preempts else ():
        name = lever.attribute.name
        message = (
            f"Users set {name} themselves, and nothing caps it here. A job that ranks higher "
            "evicts a running one, so anyone can evict anyone."
        )
        bound = "max({%s, 0})" if lever.sign < 0 else "min({%s, 10})"
        capped = bound % reading.text(lever.attribute)
        fix = Fix(f"Cap it, as in {capped}, or with the priority recipe", capped, Priority.name)
        yield Problem("rank-uncapped", lever.attribute.span, message, fix)


def _term_with(whole: Expr, node: Expr) -> Expr:
    terms = operands(whole, "+")
    return next(it for it in terms if it.span.start <= node.span.start < it.span.end)


def _is_users(reading: Reading, attribute: Attribute) -> bool:
    meaning = reading.meaning(attribute)
    if meaning is None or meaning.side != "job":
        # A name that nothing defines yet is the job's to define.
        return (
            meaning is None and "job" in reading.sides(attribute) and reading.is_guarded(attribute)
        )
    if meaning.term.is_standard:
        return meaning.key in USERS_CHOICE
    is_capped = meaning.key in KEPT_BY_SERVER or meaning.key.startswith("request")
    return not is_capped and meaning.term.type in ("number", "any")


def _levers(reading: Reading, node: Expr) -> list[Lever]:
    node = without_parens(node)
    if choice := branches(node):
        return _chosen(reading, *choice)
    match node:
        case Attribute():
            return _behind(reading, node)
        case Unary():
            return [it.times(1 if node.op == "+" else -1) for it in _levers(reading, node.operand)]
        case Binary():
            return _combined(reading, node)
        case Call(args=(base, power)) if node.key == "pow" and (number := reading.number(base)):
            levers = _levers(reading, power)
            return levers if number > 1 else [it.times(-1) for it in levers]
        case Call() if node.key in KEEPS_ORDER and node.args:
            return _levers(reading, node.args[0])
        case Call(args=(ListExpr(items=items),)) if node.key in ("min", "max", "sum", "avg"):
            each = [_levers(reading, item) for item in items]
            levers = [lever for found in each for lever in found]
            if all(any(_is_users(reading, it.attribute) for it in found) for found in each):
                return levers
            up, down = node.key != "min", node.key != "max"
            return [it._replace(up=it.up and up, down=it.down and down) for it in levers]
    return []


def _behind(reading: Reading, node: Attribute) -> list[Lever]:
    """What a slot's own attribute does with the job's is laid at that attribute's door."""
    meaning = reading.meaning(node)
    inner = meaning.term.expr if meaning and meaning.side == "slot" else None
    further = map(reading.meaning, references(inner).attributes if inner else ())
    if inner is None or any(each and each.term.formula for each in further):
        return [Lever(node)]
    return [
        it._replace(attribute=Attribute(it.attribute.name, it.attribute.prefix, span=node.span))
        for it in _levers(reading, inner)
    ]


def _combined(reading: Reading, node: Binary) -> list[Lever]:
    if node.op not in ("+", "-", "*", "/", "?:", *ORDERINGS):
        return []
    left, right = _levers(reading, node.left), _levers(reading, node.right)
    if node.op in ORDERINGS:
        sign = 1 if ">" in node.op else -1
        return _bounded([it.times(sign) for it in left] + [it.times(-sign) for it in right])
    if node.op in ("+", "-", "?:"):
        return left + [it.times(-1 if node.op == "-" else 1) for it in right]
    left = [it.times(_sign(reading, node.right)) for it in left]
    right = [it.times(_sign(reading, node.left)) for it in right]
    if node.op == "/":
        return left + _bounded([it.times(-1) for it in right])
    is_gated = any(_names_users(each) for each in node.children)
    return _bounded(left + right) if is_gated else left + right


def _chosen(reading: Reading, condition: Expr, if_true: Expr, if_false: Expr) -> list[Lever]:
    first, second = reading.number(if_true), reading.number(if_false)
    if first is not None and second is not None:
        return [it.times(1 if first > second else -1) for it in _levers(reading, condition)]
    taken, otherwise = _levers(reading, if_true), _levers(reading, if_false)
    tests = dict.fromkeys([*operands(condition, "&&"), *operands(condition, "||")])
    for test in (it for it in tests if isinstance(it, Binary) and it.op in ORDERINGS):
        for subject, op, _ in both_ways(test):
            for moved in _levers(reading, subject):
                is_ceiling = ("<" in op) == (moved.sign >= 0)
                taken = _clamped(taken, moved.attribute.key, is_ceiling)
                otherwise = _clamped(otherwise, moved.attribute.key, not is_ceiling)
    return (_bounded(taken) if _names_users(condition) else taken) + otherwise


def _clamped(levers: list[Lever], key: str, is_ceiling: bool) -> list[Lever]:
    def clamp(lever: Lever) -> Lever:
        is_top = is_ceiling == (lever.sign >= 0)
        return lever._replace(up=False) if is_top else lever._replace(down=False)

    return [clamp(it) if it.attribute.key == key else it for it in levers]


def _bounded(levers: list[Lever]) -> list[Lever]:
    return [it._replace(up=False, down=False) for it in levers]


def _names_users(condition: Expr) -> bool:
    """Whether it holds only for certain users, whom the admin then trusts."""
    node = without_parens(condition)
    is_exclusion = isinstance(node, Unary | Binary) and node.op in ("!", "!=", "=!=", "+", "-")
    return not is_exclusion and any(it.key in IDENTITY for it in references(node).attributes)


def _sign(reading: Reading, node: Expr) -> int:
    low, high = _bounds(reading, node)
    return 1 if low >= 0 else -1 if high <= 0 else 0


def _is_negated(reading: Reading, node: Expr) -> bool:
    """Whether it is below zero for an ordinary, positive priority."""
    return _bounds(reading, node, {"jobprio": (0, math.inf)})[1] <= 0


def _negative_part(reading: Reading, node: Expr) -> Expr | None:
    """The rank, or a branch of it, if that is never above zero and may be below."""
    node = without_parens(node)
    if choice := branches(node):
        return _negative_part(reading, choice[1]) or _negative_part(reading, choice[2])
    low, high = _bounds(reading, node)
    return node if low < 0 and high <= 0 else None


def _bounds(reading: Reading, node: Expr, ranges: dict[str, Bounds] = RANGES) -> Bounds:
    node = without_parens(node)
    if (number := reading.number(node)) is not None:
        return number, number
    if reading.type_of(node) == "boolean":
        return 0, 1
    if choice := branches(node):
        first, second = (_bounds(reading, each, ranges) for each in choice[1:])
        return min(first[0], second[0]), max(first[1], second[1])
    match node:
        case Attribute():
            return ranges.get(node.key, ANYTHING)
        case Unary(op="-"):
            low, high = _bounds(reading, node.operand, ranges)
            return -high, -low
        case Binary(op="+" | "-" | "*"):
            (a, b), (c, d) = (_bounds(reading, each, ranges) for each in node.children)
            if node.op != "*":
                return (a + c, b + d) if node.op == "+" else (a - d, b - c)
            products = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
            return min(products), max(products)
    return ANYTHING
