"""An expression as a tree of its parts, each with the value that the evaluator gives it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal as OneOf
from typing import NamedTuple

from matchmaking.classad.ad import ClassAd, Stored
from matchmaking.classad.compiler import DECIDES, compiled
from matchmaking.classad.context import RESERVED_NAMES, Context, Evaluation
from matchmaking.classad.errors import BudgetExceeded
from matchmaking.classad.evaluator import evaluate_or_raise, plain
from matchmaking.classad.functions import FUNCTIONS
from matchmaking.classad.nodes import (
    Attribute,
    Binary,
    Call,
    Conditional,
    Expr,
    Literal,
    Parens,
    Record,
    Scope,
    without_parens,
)
from matchmaking.classad.operators import BINARY_OPERATORS, truth
from matchmaking.classad.printer import unparse
from matchmaking.classad.values import ERROR, UNDEFINED, Special, Value

MAX_PARTS = 500
MAX_LEVELS = 20
MAX_TEXT = 1000

# The arguments that a lazy function evaluates in its caller's ad. The others are not parts.
_EAGER_ARGUMENTS = {"eval": slice(1), "evalineachcontext": slice(1, 2), "countmatches": slice(1, 2)}

# The definitions being evaluated, as `Evaluation.active` has them.
_Within = frozenset[tuple[int, int]]


@dataclass
class Part:
    """`text`, `value` and `definition` are ClassAd text, cut short with "..." if long."""

    text: str
    value: str
    outcome: str  # "true", "false", "undefined", "error" or "other"
    # For a name. MY and TARGET are the whole expression's, also inside TARGET's definitions.
    found: OneOf["my", "target", "nowhere", "built-in"] | None = None
    definition: str | None = None
    skipped: bool = False  # An earlier part had decided; `value` is what it would have been.
    note: str = ""
    parts: list["Part"] = field(default_factory=list)
    cut: bool = False  # A limit left out some of its parts.


class _Place(NamedTuple):
    """An expression where it is evaluated."""

    expr: Expr
    context: Context
    within: _Within


def breakdown(
    expr: Expr,
    my: ClassAd | None = None,
    target: ClassAd | None = None,
    *,
    now: float | None = None,
    old_syntax: bool = False,
) -> Part:
    evaluation = Evaluation(now)
    context = Context(ClassAd() if my is None else my, evaluation)
    if target is not None:
        context.other = Context(target, evaluation)
        context.other.other = context
    try:
        value, limit = evaluate_or_raise(expr, my, target, now=evaluation.time()), ""
    except BudgetExceeded as error:
        value, limit = ERROR, str(error)
    place = _Place(expr, context, frozenset({(id(expr), id(context.ad))}))
    root = _Tree(context, old_syntax).grown(place, value)
    root.note = limit or root.note
    return root


class _Tree:
    """Grows level by level on one evaluation's budget, so that limits cut the deepest parts."""

    def __init__(self, my: Context, old_syntax: bool) -> None:
        self.my = my
        self.old_syntax = old_syntax
        self.count = 0
        self.pending: deque[tuple[Part, _Place, int]] = deque()

    def grown(self, place: _Place, value: Value) -> Part:
        root = self._part(place, value, 1)
        while self.pending:
            part, place, level = self.pending.popleft()
            try:
                self._open(part, place, level)
            except (BudgetExceeded, RecursionError):
                part.cut = True
        return root

    def _open(self, part: Part, place: _Place, level: int) -> None:
        expr = place.expr
        operands = _operands(expr)
        if operands and (self.count >= MAX_PARTS or level >= MAX_LEVELS):
            part.cut = True
            return
        for inner, value, skipped in _evaluated(place, operands):
            # A constant's value goes without saying, unless it steers or is steered.
            if isinstance(without_parens(inner.expr), Literal) and not _short_circuits(expr):
                continue
            if self.count >= MAX_PARTS:
                part.cut = True
                return
            part.parts.append(self._part(inner, value, level + 1))
            part.parts[-1].skipped = skipped

    def _part(self, place: _Place, value: Value, level: int) -> Part:
        self.count += 1
        expr = without_parens(place.expr)
        is_logical = isinstance(value, bool | Special)
        shown = _shortened(unparse(value))
        part = Part(self._text(expr), shown, shown if is_logical else "other")
        inside: _Place | None = place._replace(expr=expr)
        if isinstance(expr, Attribute):
            inside = self._look_up(part, expr, place)
        if inside is None:
            return part
        if isinstance(inside.expr, Call):
            part.note = _call_note(inside.expr)
        if part.definition and isinstance(inside.expr, Attribute):
            # A name for another name has that one as its only part.
            inside = inside._replace(expr=Parens(inside.expr))
        self.pending.append((part, inside, level))
        return part

    def _look_up(self, part: Part, name: Attribute, place: _Place) -> _Place | None:
        """Says where the name is found, and returns its definition if that has parts."""
        context = place.context
        if name.prefix and name.prefix in context.ad:
            part.note = f"An attribute named {name.prefix} hides the ad of that name."
            return None
        sides = [] if name.scope is Scope.TARGET else [context]
        if context.other and name.scope is not Scope.MY:
            sides.append(context.other)
        for side in sides:
            stored = side.ad.lookup(name.key)
            if stored is not None:
                part.found = "my" if side is self.my else "target"
                return self._definition(part, stored, side, place.within)
            if name.key in RESERVED_NAMES:
                part.found = "built-in"
                return None
        part.found = "nowhere"
        return None

    def _definition(
        self, part: Part, stored: Stored, side: Context, within: _Within
    ) -> _Place | None:
        if not isinstance(stored, Expr):
            return None
        visit = (id(stored), id(side.ad))
        if visit in within:
            part.note = "It needs its own value, so here it is undefined."
            return None
        part.definition = self._text(stored)
        return _Place(without_parens(stored), side, within | {visit})

    def _text(self, expr: Expr) -> str:
        """Old syntax has no escapes for control characters and stray bytes."""
        text = unparse(expr, old_syntax=self.old_syntax)
        return _shortened(text if text.isprintable() else unparse(expr))


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}..."


def _evaluated(place: _Place, operands: list[Expr]) -> Iterator[tuple[_Place, Value, bool]]:
    """Each operand with its value, and whether the evaluator skips it."""
    expr = place.expr
    so_far: Value = UNDEFINED
    for index, operand in enumerate(operands):
        inner = place._replace(expr=operand)
        value, skipped = _value(inner), False
        if index == 0:
            so_far = value
        elif _is_choice(expr):
            skipped = truth(so_far) is not (index == 1)
        elif isinstance(expr, Binary) and expr.op in DECIDES:
            skipped = DECIDES[expr.op](so_far)
            so_far = BINARY_OPERATORS[expr.op](so_far, UNDEFINED if skipped else value)
        yield inner, value, skipped


def _value(place: _Place) -> Value:
    evaluation = place.context.evaluation
    evaluation.active, evaluation.depth = set(place.within), 0
    evaluation.spend(place.expr.size)
    return plain(compiled(place.expr)(place.context), evaluation, ())


def _operands(expr: Expr) -> list[Expr]:
    if isinstance(expr, Binary):
        return expr.series()
    if isinstance(expr, Call):
        function = FUNCTIONS.get(expr.key)
        if function is None or not function.accepts(len(expr.args)):
            return []
        if function.lazy:
            return list(expr.args[_EAGER_ARGUMENTS.get(expr.key, slice(0))])
    # A nested ad's attributes are evaluated in a scope of their own.
    return [] if isinstance(expr, Record) else list(expr.children)


def _is_choice(expr: Expr) -> bool:
    return isinstance(expr, Conditional) or (isinstance(expr, Call) and expr.key == "ifthenelse")


def _short_circuits(expr: Expr) -> bool:
    return _is_choice(expr) or (isinstance(expr, Binary) and expr.op in DECIDES)


def _call_note(call: Call) -> str:
    function = FUNCTIONS.get(call.key)
    if function is None:
        return f"There is no function named {call.name}."
    if not function.accepts(len(call.args)):
        return f"{function.name} does not take this number of arguments."
    if function.reads_random:
        return "This is drawn anew for each line, so the lines above may not agree with it."
    return ""
