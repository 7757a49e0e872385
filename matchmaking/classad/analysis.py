"""What an expression reads, found without evaluating it."""

from dataclasses import dataclass

from matchmaking.classad.functions import FUNCTIONS
from matchmaking.classad.nodes import AD_NAMES, Attribute, Call, Expr, attributes_read, walk


@dataclass(frozen=True, slots=True)
class References:
    """`attributes` has each mention in order, with its `name`, `key`, `scope` and `span`."""

    attributes: tuple[Attribute, ...]
    reads_unknown: bool  # any name at all may be read, as with eval() or TARGET[name]
    reads_clock: bool
    reads_random: bool


def references(expr: Expr) -> References:
    """Errs on the side of too much: `gpu.Memory` may read the `Memory` of the enclosing ad."""
    attributes = tuple(attributes_read(expr))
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
