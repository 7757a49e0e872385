"""What an expression reads, found without evaluating it."""

from collections.abc import Iterator
from dataclasses import dataclass

from matchmaking.classad.functions import FUNCTIONS
from matchmaking.classad.nodes import AD_NAMES, Attribute, Call, Expr, Record, Select, walk
from matchmaking.classad.values import fold


@dataclass(frozen=True, slots=True)
class References:
    """`attributes` has each mention in order, with its `name`, `key`, `scope` and `span`."""

    attributes: tuple[Attribute, ...]
    reads_unknown: bool  # any name at all may be read, as with eval() or TARGET[name]
    reads_clock: bool
    reads_random: bool


def references(expr: Expr) -> References:
    """Errs on the side of too much: `gpu.Memory` may read the `Memory` of the enclosing ad."""
    attributes = tuple(_attributes(expr))
    calls = [
        (FUNCTIONS[node.key], len(node.args))
        for node in walk(expr)
        if isinstance(node, Call) and node.key in FUNCTIONS
    ]
    keys = {attribute.key for attribute in attributes}
    return References(
        attributes,
        reads_unknown=bool(keys & AD_NAMES) or any(it.reads_unknown for it, _ in calls),
        reads_clock="currenttime" in keys or any(it.reads_clock(count) for it, count in calls),
        reads_random=any(it.reads_random for it, _ in calls),
    )


def _attributes(expr: Expr) -> Iterator[Attribute]:
    """Leaves out the bare names that the nearest enclosing `[...]` defines."""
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
