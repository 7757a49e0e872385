"""The attributes that an expression may read."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from matchmaking.classad import UNDEFINED, ClassAd, Expr, parse, unparse
from matchmaking.classad.ad import Stored

Side = Literal["slot", "job"]

MOST_VALUES = 12
LONGEST_VALUE = 80
LARGEST_FORMULA = 150
TYPES: dict[type, str] = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "text",
    list: "list",
}


@dataclass(frozen=True, slots=True)
class Term:
    """An attribute. `type` is "number", "text", "boolean", "list", or "any" if it is not known."""

    name: str
    type: str = "any"
    description: str = ""
    values: tuple[str, ...] = ()  # the commonest first, as ClassAd text: strings have their quotes
    is_optional: bool = False  # some ads have it and others do not, whatever their state
    is_standard: bool = False
    largest: float = 0  # of the numbers seen
    formula: str = ""  # what one that is not standard stands for, where that is no constant

    @property
    def expr(self) -> Expr | None:
        return _parsed(self.formula) if self.formula else None

    @property
    def texts(self) -> list[str]:
        return [value[1:-1] for value in self.values if value.startswith('"')]


Terms = Mapping[str, Term]


@dataclass(frozen=True)
class Vocabulary:
    """Each side's attributes, by lower-case name."""

    slot: Terms
    job: Terms
    seen: frozenset[Side] = frozenset()  # the sides whose real ads were read

    def of(self, side: Side) -> Terms:
        return self.slot if side == "slot" else self.job

    def having_seen(self, side: Side, ads: Sequence[ClassAd]) -> "Vocabulary":
        """With what the ads say of their attributes."""
        if not ads:
            return self
        terms = dict(self.of(side))
        for key, (name, held) in _columns(ads).items():
            terms[key] = _observed(terms.get(key) or Term(name), held, len(ads))
        return replace(self._with(side, terms), seen=self.seen | {side})

    def adding(self, side: Side, terms: Iterable[Term]) -> "Vocabulary":
        """With those of the terms that it lacks."""
        return self._with(side, {**{it.name.lower(): it for it in terms}, **self.of(side)})

    def declaring(self, side: Side, terms: Iterable[Term]) -> "Vocabulary":
        """With these terms, in place of any others of their names."""
        return self._with(side, {**self.of(side), **{it.name.lower(): it for it in terms}})

    def _with(self, side: Side, terms: Terms) -> "Vocabulary":
        return replace(self, slot=terms) if side == "slot" else replace(self, job=terms)


_parsed = lru_cache(maxsize=256)(parse)


def term_for(name: str, value: Stored) -> Term:
    return _observed(Term(name), [value], 1)


def _columns(ads: Sequence[ClassAd]) -> dict[str, tuple[str, list[Stored]]]:
    columns: dict[str, tuple[str, list[Stored]]] = {}
    for ad in ads:
        for name in ad:
            key = name.lower()
            if (value := ad.lookup(key)) is not None and value is not UNDEFINED:
                columns.setdefault(key, (name, []))[1].append(value)
    return columns


def _observed(term: Term, held: Sequence[Stored], ads: int) -> Term:
    types = {TYPES.get(kind, "any") for kind in set(map(type, held))}
    if term.is_standard:
        types = types - {"any"} | {term.type}
    counts = Counter(value for value in held if isinstance(value, int | float | str))
    values = [unparse(value) for value, _ in counts.most_common(MOST_VALUES)]
    short = [value for value in values if len(value) <= LONGEST_VALUE]
    finite = (it for it in counts if not isinstance(it, str) and abs(it) < math.inf)
    exprs = (value for value in held if isinstance(value, Expr) and not term.is_standard)
    return replace(
        term,
        type=types.pop() if len(types) == 1 else "any",
        values=tuple(dict.fromkeys([*short, *term.values])),
        is_optional=len(held) < ads and (term.is_optional or not term.is_standard),
        largest=max(finite, default=0),
        formula=next((str(it) for it in exprs if it.size <= LARGEST_FORMULA), ""),
    )
