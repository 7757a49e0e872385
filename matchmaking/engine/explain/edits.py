"""Changes to the job's Requirements and attributes that might help. None is checked here."""

import difflib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from matchmaking.classad import (
    Attribute,
    Binary,
    Call,
    ClassAd,
    Expr,
    Literal,
    Scope,
    Unary,
    Value,
    as_expr,
    evaluate,
    parse,
    references,
    unparse,
    without_parens,
)
from matchmaking.classad.columns import Mask
from matchmaking.engine.clauses import brief
from matchmaking.engine.explain.case import Case

MOST_WISHES = 4
MOST_SPELLINGS = 2000
LIKENESS = 0.75
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "=?=": "=?="}
_STEPS = {"<": -1, ">": 1}


@dataclass(frozen=True)
class Edit:
    phrase: str  # follows "With"
    values: Mapping[str, Value] = field(default_factory=dict)
    # By a clause's place in the job's Requirements. None drops it.
    clauses: Mapping[int, Expr | None] = field(default_factory=dict)

    def joined(self, other: "Edit") -> "Edit":
        values, clauses = {**self.values, **other.values}, {**self.clauses, **other.clauses}
        return Edit(f"{self.phrase}, and {other.phrase}", values, clauses)

    def clashes_with(self, other: "Edit") -> bool:
        return bool(self.values.keys() & other.values or self.clauses.keys() & other.clauses)


def clause_edits(case: Case, place: int, clause: Expr, among: Mask) -> Iterator[Edit]:
    """Gentlest first. `among` are the slots that the clause should come to accept."""
    for respelt, wrong, right in _respelt(case, clause, among):
        yield Edit(f"{wrong} corrected to {right}", clauses={place: respelt})
    for loosened in _loosened(case, clause, among):
        yield Edit(f"{brief(loosened)} in place of {brief(clause)}", clauses={place: loosened})
    yield Edit(f"{brief(clause)} dropped", clauses={place: None})


def _respelt(case: Case, clause: Expr, among: Mask) -> Iterator[tuple[Expr, str, str]]:
    """Where neither the job nor any slot has a name that the clause reads."""
    for each in references(clause).attributes[:20]:
        if each.key in case.job or case.market.slots.table.has(each.name).any():
            continue
        rows = np.flatnonzero(among)
        ads = [case.snapshot.slots[row] for row in rows[:: len(rows) // 20 + 1].tolist()]
        ads = {Scope.TARGET: ads, Scope.MY: [case.job], None: [*ads, case.job]}[each.scope]
        if right := _nearest(each.name, {name for ad in ads for name in ad}):
            yield _renamed(clause, each.key, right), each.name, right


def _renamed(clause: Expr, key: str, name: str) -> Expr:
    text = unparse(clause)
    mentions = [it for it in references(parse(text)).attributes if it.key == key]
    for each in sorted(mentions, key=lambda it: it.span, reverse=True):
        text = text[: each.span.start] + str(Attribute(name, each.prefix)) + text[each.span.end :]
    return parse(text)


def _loosened(case: Case, clause: Expr, among: Mask) -> Iterator[Expr]:
    """A slot's attribute against a constant, with the nearest value that a slot has."""
    match _comparison(clause):
        case (Attribute() as name, op, Literal(value=wanted)) if _is_others(name, case.job):
            values, places = case.market.slots.table.attribute(name.name).distinct
            held = [values[at] for at in np.unique(np.broadcast_to(places, len(among))[among])]
        case _:
            return
    if isinstance(wanted, str):
        texts = {it for it in held[:MOST_SPELLINGS] if isinstance(it, str)}
        if op in ("==", "=?=") and (right := _nearest(wanted, texts)):
            yield Binary(op, name, Literal(right))
    elif _is_number(wanted):
        numbers = [it for it in held if isinstance(it, int | float) and _is_number(it)]
        assert isinstance(wanted, int | float)
        if numbers:
            nearest = min(numbers, key=lambda it: abs(it - wanted))
            yield Binary({"<": "<=", ">": ">="}.get(op, op), name, Literal(nearest))


def start_edits(clause: Expr, slot: ClassAd, job: ClassAd, now: float) -> Iterator[Edit]:
    """Values for the job's attributes that a clause of this slot's START seems to want."""
    for name, value in islice(_wishes(clause, slot, job, now), MOST_WISHES):
        yield Edit(f"{name} = {brief(as_expr(value))}", {name: value})


def _wishes(clause: Expr, slot: ClassAd, job: ClassAd, now: float) -> Iterator[tuple[str, Value]]:
    waiting, opened = [clause], set[str]()
    while waiting:
        node = without_parens(waiting.pop())
        match _comparison(node, slot) or node:
            case (Attribute() as name, op, other) if _is_others(name, slot):
                value = evaluate(other, slot, job, now=now)
                if isinstance(value, int | float) and op in _STEPS:
                    value += _STEPS[op]
                if isinstance(value, str | bool) or _is_number(value):
                    yield name.name, value
            case Attribute() as name if _is_others(name, slot):
                yield name.name, True
            case Attribute(key=key) if key in slot and key not in opened:
                opened.add(key)
                waiting.append(as_expr(slot[key]))
            case Unary(op="!", operand=Attribute() as name) if _is_others(name, slot):
                yield name.name, False
            case Call(key="stringlistmember" | "stringlistimember", args=(Attribute() as name, it)):
                listed = evaluate(it, slot, job, now=now)
                if isinstance(listed, str) and _is_others(name, slot):
                    yield from ((name.name, word) for word in listed.replace(",", " ").split()[:1])
            case _:
                waiting += reversed(node.children)


def _comparison(clause: Expr, own: ClassAd | None = None) -> tuple[Expr, str, Expr] | None:
    """Turned so that the other ad's attribute, or else any attribute, is on the left."""
    if not isinstance(clause, Binary) or clause.op not in _MIRRORED:
        return None
    left, right = without_parens(clause.left), without_parens(clause.right)
    if isinstance(left, Attribute) and (own is None or _is_others(left, own)):
        return left, clause.op, right
    return right, _MIRRORED[clause.op], left


def _is_others(attribute: Attribute, own: ClassAd) -> bool:
    return attribute.scope is Scope.TARGET or (attribute.scope is None and attribute.key not in own)


def _is_number(value: Value) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _nearest(wrong: str, known: set[str]) -> str | None:
    spellings = {each[:100].lower(): each for each in sorted(known)}
    close = difflib.get_close_matches(wrong[:100].lower(), spellings, 1, LIKENESS)
    return spellings[close[0]] if close else None
