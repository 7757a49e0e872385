"""One expression as the rules see it: whose attribute each name is, and what type each part."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal as OneOf
from typing import NamedTuple

from matchmaking.classad import (
    Attribute,
    Binary,
    Call,
    Conditional,
    Expr,
    Literal,
    Parens,
    Record,
    Scope,
    Span,
    Unary,
    Value,
    evaluate,
    references,
    walk,
    without_parens,
)
from matchmaking.classad.nodes import AD_NAMES
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.source import Source
from matchmaking.engine.lint.standard import FAMILIES
from matchmaking.engine.lint.vocabulary import TYPES, Side, Term, Vocabulary
from matchmaking.formats.old_spellings import modern_expression

EQUALITIES, IDENTITIES, ORDERINGS = ("==", "!="), ("=?=", "=!="), ("<", "<=", ">", ">=")
COMPARISONS = (*EQUALITIES, *IDENTITIES, *ORDERINGS)
LOGIC, ARITHMETIC = ("&&", "||"), ("+", "-", "*", "/", "%")
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
TYPE_TESTS = ("isundefined", "iserror", "isboolean", "isinteger", "isreal", "isstring", "islist")
RESULT_TYPES = {
    **dict.fromkeys(("time", "int", "real", "floor", "ceiling", "round", "size"), "number"),
    **dict.fromkeys(("strcmp", "stricmp", "versioncmp", "random", "pow"), "number"),
    **dict.fromkeys(("string", "strcat", "substr", "tolower", "toupper", "join"), "text"),
    **dict.fromkeys((*TYPE_TESTS, "regexp", "member", "bool"), "boolean"),
    **dict.fromkeys(("stringlistmember", "stringlistimember"), "boolean"),
}
# The most that is folded into a constant; more is not worth the time.
LARGEST_CONSTANT = 50

Purpose = OneOf[
    "admission",  # START or Requirements
    "condition",
    "job order",  # a machine's RANK
    "level",  # NEGOTIATOR_STRICT_PRIORITY
    "slot order",
    "memory",
    "value",
]


@dataclass(frozen=True)
class Role:
    """What an expression is for, and which ads it can read."""

    name: str
    purpose: Purpose
    my: Side
    target: Side | None


class Problem(NamedTuple):
    """A finding, still placed in the expanded text."""

    code: str
    span: Span
    message: str
    fix: Fix | None = None


class Meaning(NamedTuple):
    side: Side
    term: Term

    @property
    def key(self) -> str:
        return self.term.name.lower()


@dataclass
class Reading:
    expr: Expr
    source: Source
    role: Role
    vocabulary: Vocabulary
    settings: frozenset[str] = frozenset()  # the lower-case names of the macros in force
    preempts: bool = True
    _meanings: dict[Attribute, Meaning | None] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> list[Expr]:
        """All but those within a `[...]`, where names mean something else."""
        records = [node for node in walk(self.expr) if isinstance(node, Record)]
        hidden = {id(node) for record in records for node in walk(record)}
        return [node for node in walk(self.expr) if id(node) not in hidden]

    @cached_property
    def attributes(self) -> list[Attribute]:
        found = (node for node in self.nodes if isinstance(node, Attribute))
        return [node for node in found if node.scope or node.key not in AD_NAMES]

    @cached_property
    def comparisons(self) -> list[Binary]:
        return [it for it in self.nodes if isinstance(it, Binary) and it.op in COMPARISONS]

    def parent(self, node: Expr) -> Expr | None:
        """Brackets aside."""
        parent = self._parents.get(id(node))
        return self.parent(parent) if isinstance(parent, Parens) else parent

    def text(self, node: Expr) -> str:
        return self.source.text[node.span.start : node.span.end]

    def shown(self, node: Expr) -> str:
        text = " ".join(self.text(node).split())
        return text if len(text) <= 60 else f"{text[:57]}..."

    def operator(self, node: Binary) -> Span:
        gap = self.source.text[node.left.span.end : node.right.span.start]
        start = node.left.span.end + len(gap) - len(gap.lstrip())
        return Span(start, start + len(gap.strip()))

    def sides(self, attribute: Attribute) -> list[Side]:
        """Where the name is looked for, in order."""
        own = [] if attribute.scope is Scope.TARGET else [self.role.my]
        other = self.role.target if attribute.scope is not Scope.MY else None
        return [*own, other] if other else own

    def term(self, side: Side, name: str) -> Term | None:
        key = modern_expression(name).lower()
        if term := self.vocabulary.of(side).get(key):
            return term
        is_request = side == "job" and key.startswith("request")
        if is_request and key.removeprefix("request") in self.vocabulary.slot:
            return Term(name, is_optional=True)
        return Term(name, is_standard=True) if FAMILIES[side].fullmatch(key) else None

    def meaning(self, node: Expr) -> Meaning | None:
        """None for anything but an attribute that is known."""
        node = without_parens(node)
        if not isinstance(node, Attribute):
            return None
        if node not in self._meanings:
            terms = ((side, self.term(side, node.name)) for side in self.sides(node))
            self._meanings[node] = next((Meaning(side, it) for side, it in terms if it), None)
        return self._meanings[node]

    def is_guarded(self, attribute: Attribute) -> bool:
        """Whether the expression allows, anywhere, for its being undefined."""
        return attribute.key in self._guarded

    def constant(self, node: Expr) -> Value | None:
        if node.size > LARGEST_CONSTANT or self.source.varies(node.span):
            return None
        if isinstance(node, Literal):
            return node.value
        read = references(node)
        is_fixed = not (read.attributes or read.reads_clock or read.reads_random)
        return evaluate(node, now=0) if is_fixed and not read.reads_unknown else None

    def number(self, node: Expr) -> float | None:
        value = self.constant(node)
        return value if isinstance(value, int | float) else None

    def type_of(self, node: Expr) -> str:
        node = without_parens(node)
        if choice := branches(node):
            first, second = map(self.type_of, choice[1:])
            return first if first == second else "any"
        match node:
            case Literal():
                return TYPES.get(type(node.value), "any")
            case Attribute() if meaning := self.meaning(node):
                return meaning.term.type
            case Unary():
                return "boolean" if node.op == "!" else "number"
            case Binary(op="?:"):
                return (
                    kind if (kind := self.type_of(node.left)) == self.type_of(node.right) else "any"
                )
            case Binary() if node.op in (*COMPARISONS, *LOGIC, *ARITHMETIC):
                return "number" if node.op in ARITHMETIC else "boolean"
            case Call():
                return RESULT_TYPES.get(node.key, "any")
        return "any"

    def may_read(self, side: Side, expr: Expr, within: frozenset[str] = frozenset()) -> bool:
        """Whether it reads that ad, also through the attributes that it names."""
        read = references(expr)
        return read.reads_unknown or any(
            self._may_be_of(side, each, within) for each in read.attributes
        )

    def _may_be_of(self, side: Side, attribute: Attribute, within: frozenset[str]) -> bool:
        meaning = self.meaning(attribute)
        if attribute.key == "currenttime" or attribute.key in within:
            return False
        if meaning is None:
            return side in self.sides(attribute)
        # A free slot lacks what a claimed one copies from its job, such as ImageSize.
        if side in self.sides(attribute) and self.term(side, attribute.name):
            return True
        if meaning.term.expr is None or meaning.side != self.role.my:
            return meaning.term.type == "any" and not meaning.term.values
        return len(within) > 3 or self.may_read(side, meaning.term.expr, within | {attribute.key})

    @cached_property
    def _parents(self) -> dict[int, Expr]:
        return {id(child): node for node in self.nodes for child in node.children}

    @cached_property
    def _guarded(self) -> set[str]:
        tested: list[Expr] = []
        for node in self.nodes:
            if isinstance(node, Binary) and node.op in (*IDENTITIES, "?:"):
                tested += [node.left] if node.op == "?:" else node.children
            elif isinstance(node, Call) and node.key in TYPE_TESTS:
                tested += node.args
        return {it.key for each in tested for it in walk(each) if isinstance(it, Attribute)}


Rule = Callable[[Reading], Iterator[Problem]]


def branches(node: Expr) -> tuple[Expr, Expr, Expr] | None:
    """The condition and the two results of `a ? b : c` or `ifThenElse(a, b, c)`."""
    is_call = isinstance(node, Call) and node.key == "ifthenelse" and len(node.args) == 3
    if is_call or isinstance(node, Conditional):
        condition, if_true, if_false = node.children
        return condition, if_true, if_false
    return None


def both_ways(node: Binary) -> list[tuple[Expr, str, Expr]]:
    """A comparison as it stands, and turned round."""
    left, right = without_parens(node.left), without_parens(node.right)
    return [(left, node.op, right), (right, MIRRORED.get(node.op, node.op), left)]


def operands(node: Expr, op: str) -> list[Expr]:
    """The terms of a chain such as `a && (b && c)`, without their brackets."""
    found, waiting = [], [node]
    while waiting:
        each = without_parens(waiting.pop())
        if isinstance(each, Binary) and each.op == op:
            waiting += [each.right, each.left]
        else:
            found.append(each)
    return found


def outcome(role: Role) -> str:
    """What follows where the whole expression has no value."""
    if role.purpose == "admission":
        return "the job is refused" if role.my == "slot" else "the machine does not match"
    if role.purpose == "condition":
        return f"{role.name} does not hold"
    return "it counts as 0" if role.purpose == "job order" else f"{role.name} has no value"
