"""The parts of a condition that must all hold, and how to name one in a sentence."""

from functools import lru_cache

from matchmaking.classad import Binary, Expr, unparse, without_parens

LONGEST_TEXT = 300


@lru_cache(maxsize=1024)
def clauses_of(expr: Expr) -> tuple[Expr, ...]:
    found, waiting = [], [expr]
    while waiting:
        node = without_parens(waiting.pop())
        if isinstance(node, Binary) and node.op == "&&":
            waiting += [node.right, node.left]
        else:
            found.append(_shared(node))
    return tuple(found)


@lru_cache(maxsize=1024)
def _shared(clause: Expr) -> Expr:
    """One object for equal clauses, which a table then finds without comparing trees."""
    return clause


@lru_cache(maxsize=1024)
def brief(expr: Expr) -> str:
    text = unparse(expr)
    return text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…"
