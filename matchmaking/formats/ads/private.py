"""Secrets in ads. Whoever holds a claim id can run jobs on that slot."""

import re
from functools import lru_cache

from matchmaking.classad import ClassAd, Expr, ListExpr, Record, Value, as_expr, as_stored
from matchmaking.classad.nodes import Literal

# HTCondor's private attributes, and the other claim ids such as ChildClaimIds. The secret part
# of a PublicClaimId is already cut off.
_PRIVATE = re.compile(
    r"_condor_priv.*|(?:child)?(?:capability|transferkey)|(?!.*public).*claimid(?:s|list)?",
    re.DOTALL,
)
_NESTING = frozenset({list, ClassAd, ListExpr, Record})


def drop_private(ad: ClassAd) -> None:
    for key in _private_among(tuple(ad.own)):
        if not _is_gpu_capability(key, ad.own[key]):
            del ad.own[key]
    if not _NESTING.isdisjoint(map(type, ad.own.values())):
        for key, value in ad.own.items():
            if type(value) in _NESTING and value:
                ad.own[key] = as_stored(_public_part(as_expr(value)))


@lru_cache(maxsize=1024)
def _private_among(keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if _PRIVATE.fullmatch(key)]


def _public_part(expr: Expr) -> Expr:
    if isinstance(expr, ListExpr):
        return ListExpr(tuple(map(_public_part, expr.items)))
    if not isinstance(expr, Record):
        return expr
    return Record(
        tuple(
            (name, _public_part(value))
            for name, value in expr.attributes
            if not _PRIVATE.fullmatch(name.lower()) or _is_gpu_capability(name.lower(), value)
        )
    )


def _is_gpu_capability(key: str, value: Value | Expr) -> bool:
    """The old name for a claim id is also the name of a GPU's version number."""
    constant = value.value if isinstance(value, Literal) else value
    return key == "capability" and isinstance(constant, int | float)
