"""The tree that the parser builds.

A chain such as `a || b || c` leans left and may be thousands of nodes tall, so go through it
with `Binary.chain` or `walk`. All other nesting is bounded, and safe to recurse on.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from matchmaking.classad.errors import CHARACTERS_PER_STEP
from matchmaking.classad.values import Scalar, Value, fold

if TYPE_CHECKING:
    from matchmaking.classad.context import Context

_set = object.__setattr__

# Higher binds tighter. `is` and `isnt` are read as =?= and =!=.
CONDITIONAL, UNARY, ELVIS, POSTFIX = 0, 11, 12, 13
PRECEDENCE = {
    "||": 1,
    "&&": 2,
    "|": 3,
    "^": 4,
    "&": 5,
    **dict.fromkeys(("==", "!=", "=?=", "=!="), 6),
    **dict.fromkeys(("<", "<=", ">", ">="), 7),
    **dict.fromkeys(("<<", ">>", ">>>"), 8),
    **dict.fromkeys(("+", "-"), 9),
    **dict.fromkeys(("*", "/", "%"), 10),
    "?:": ELVIS,
}


class Span(NamedTuple):
    """A node was read from `text[start:end]`."""

    start: int
    end: int


NO_SPAN = Span(0, 0)


class Scope(StrEnum):
    MY = "my"
    TARGET = "target"


SCOPES = {"my": Scope.MY, "self": Scope.MY, "target": Scope.TARGET, "other": Scope.TARGET}
# Names that stand for a whole ad, unless an attribute has taken them.
AD_NAMES = frozenset({*SCOPES, "parent", "root", "toplevel"})


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Expr:
    """Equal when the trees are, spelling included and spans aside."""

    span: Span = field(default=NO_SPAN, kw_only=True)
    size: int = field(init=False)  # steps to evaluate each node once
    depth: int = field(init=False)
    code: "Callable[[Context], Value] | None" = field(init=False)  # the compiler's cache
    _hash: int = field(init=False)

    def __post_init__(self) -> None:
        children = self.children
        label = self._label()
        size = 1 + (len(label) // CHARACTERS_PER_STEP if isinstance(label, str) else 0)
        depth = 0
        for child in children:
            size += child.size
            depth = max(depth, child.depth)
        if isinstance(self, Binary) and isinstance(self.left, Binary):
            depth = max(self.left.depth - 1, self.right.depth)
        _set(self, "size", size)
        _set(self, "depth", depth + 1)
        _set(self, "code", None)
        _set(self, "_hash", hash((type(self), label, children)))

    @property
    def children(self) -> tuple["Expr", ...]:
        return ()

    def _label(self) -> Hashable:
        """What tells this node from another of its class with the same children."""
        return None

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Expr):
            return NotImplemented
        ours, theirs = [self], [other]
        for a, b in zip(ours, theirs, strict=True):  # They grow in step.
            if a is b:
                continue
            if type(a) is not type(b) or a._hash != b._hash or a._label() != b._label():
                return False
            ours += a.children
            theirs += b.children
            if len(ours) != len(theirs):
                return False
        return True

    def __str__(self) -> str:
        from matchmaking.classad.printer import unparse

        return unparse(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self}>"

    def __reduce__(self) -> tuple[Callable[[str], "Expr"], tuple[str]]:
        """Pickled as text, since a long chain is too tall for pickle."""
        from matchmaking.classad.parser import parse

        return parse, (str(self),)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Literal(Expr):
    value: Scalar

    def _label(self) -> Hashable:
        # By its repr, 1 is neither 1.0 nor true, 0.0 is not -0.0, and nan equals itself.
        return self.value if isinstance(self.value, str) else (repr(self.value),)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Attribute(Expr):
    """`Memory` or `TARGET.Memory`. `prefix` is the scope as written, `key` the folded name."""

    name: str
    prefix: str | None = None
    key: str = field(init=False)
    scope: Scope | None = field(init=False)

    def __post_init__(self) -> None:
        _set(self, "key", fold(self.name))
        _set(self, "scope", SCOPES[self.prefix.lower()] if self.prefix else None)
        Expr.__post_init__(self)

    def _label(self) -> Hashable:
        return self.name, self.prefix


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Unary(Expr):
    op: str
    operand: Expr

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.operand,)

    def _label(self) -> Hashable:
        return self.op


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Binary(Expr):
    """`op` is a key of PRECEDENCE."""

    op: str
    left: Expr
    right: Expr

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.left, self.right

    def _label(self) -> Hashable:
        return self.op

    def chain(self) -> tuple[Expr, list["Binary"]]:
        """The leftmost operand, and the nodes above it in the order that they apply."""
        links = []
        node: Expr = self
        while isinstance(node, Binary):
            links.append(node)
            node = node.left
        return node, links[::-1]

    def series(self) -> list[Expr]:
        """The operands that this one operator joins: `a && b && c` has three, not two."""
        operands = []
        node: Expr = self
        while isinstance(node, Binary) and node.op == self.op:
            operands.append(node.right)
            node = node.left
        return [node, *reversed(operands)]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Conditional(Expr):
    condition: Expr
    if_true: Expr
    if_false: Expr

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.condition, self.if_true, self.if_false


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Call(Expr):
    name: str
    args: tuple[Expr, ...]

    @property
    def key(self) -> str:
        return fold(self.name)

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    def _label(self) -> Hashable:
        return self.name


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class ListExpr(Expr):
    items: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.items


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Record(Expr):
    """`[a = 1; b = a + 1]`."""

    attributes: tuple[tuple[str, Expr], ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return tuple(expr for _, expr in self.attributes)

    def _label(self) -> Hashable:
        return tuple(name for name, _ in self.attributes)


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Select(Expr):
    """`base.name`, where the base is more than a plain MY or TARGET."""

    base: Expr
    name: str

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.base,)

    def _label(self) -> Hashable:
        return self.name


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Subscript(Expr):
    base: Expr
    index: Expr

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.base, self.index


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Parens(Expr):
    inner: Expr

    @property
    def children(self) -> tuple[Expr, ...]:
        return (self.inner,)


def walk(expr: Expr) -> Iterator[Expr]:
    """Every node, parents first and from left to right."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        pending.extend(reversed(node.children))


def without_parens(expr: Expr) -> Expr:
    while isinstance(expr, Parens):
        expr = expr.inner
    return expr


def attributes_read(expr: Expr) -> Iterator[Attribute]:
    """Each name mentioned, but for the bare ones that the nearest enclosing `[...]` defines."""
    pending: list[tuple[Expr, frozenset[str]]] = [(expr, frozenset())]
    while pending:
        node, defined = pending.pop()
        if isinstance(node, Record):
            defined = frozenset(fold(name) for name, _ in node.attributes)
        elif isinstance(node, Select):
            yield Attribute(node.name, span=node.span)
        elif isinstance(node, Attribute) and (node.scope or node.key not in defined):
            yield node
        pending.extend((child, defined) for child in reversed(node.children))
