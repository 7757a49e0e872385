"""Functions that work on expressions rather than on their values."""

from collections.abc import Iterator
from functools import lru_cache

from matchmaking.classad.ad import Stored, as_expr
from matchmaking.classad.context import BoundAd, Context
from matchmaking.classad.errors import ClassAdSyntaxError
from matchmaking.classad.functions.conversions import to_string, undefined_or_error
from matchmaking.classad.functions.registry import FUNCTIONS, function
from matchmaking.classad.nodes import Attribute, Expr, Scope, Select, attributes_read
from matchmaking.classad.parser import parse
from matchmaking.classad.printer import unparse_as_htcondor
from matchmaking.classad.values import ERROR, UNDEFINED, Special, Value, is_true

_PARSING_STEPS_PER_CHARACTER = 4
_parse_short = lru_cache(maxsize=1024)(parse)


@function("eval", lazy=True, reads_unknown=True)
def evaluate_text(context: Context, source: Expr) -> Value:
    text = to_string(context.evaluate(source))
    if isinstance(text, Special):
        return ERROR
    context.evaluation.spend(len(text) * _PARSING_STEPS_PER_CHARACTER)
    try:
        expr = _parse_short(text) if len(text) < 200 else parse(text)
    except ClassAdSyntaxError:
        return ERROR
    return context.evaluate(expr)


@function("unparse", lazy=True)
def source_of(context: Context, name: Expr) -> Value:
    if not isinstance(name, Attribute | Select):
        return ERROR
    stored = _own_definition(context, name)
    if stored is None:
        return ""
    expr = as_expr(stored)
    context.evaluation.spend(expr.size)
    return unparse_as_htcondor(expr)


@function("unresolved", lazy=True)
def unresolved(context: Context, name: Expr, pattern: Expr | None = None) -> Value:
    """The names that an attribute needs from another ad, or whether one matches the pattern."""
    if not isinstance(name, Attribute | Select):
        return ERROR
    stored = _own_definition(context, name)
    if stored is None:
        return UNDEFINED
    found = {it.key: it.name for it in reversed(list(_missing(context, stored)))}
    names = [found[key] for key in sorted(found)]
    if pattern is None:
        return ",".join(names)
    arguments: list[Value] = [context.evaluate(pattern), list(names), "i"]
    return FUNCTIONS["regexpmember"].apply(context.evaluation, arguments)


def _own_definition(context: Context, name: Expr) -> Stored | None:
    return context.ad.lookup(name.key) if isinstance(name, Attribute) and not name.scope else None


def _missing(context: Context, stored: Stored) -> Iterator[Attribute]:
    pending, seen = [stored], set()
    while pending:
        expr = as_expr(pending.pop())
        context.evaluation.spend(expr.size)
        for attribute in attributes_read(expr):
            definition = None if attribute.scope is Scope.TARGET else context.ad.get(attribute.key)
            if definition is None:
                yield attribute
            elif attribute.key not in seen:
                seen.add(attribute.key)
                pending.append(definition)


@function("evalInEachContext", lazy=True)
def evaluate_in_each(context: Context, expr: Expr, ads: Expr) -> Value:
    """Given an attribute's name, it is that attribute's expression that is evaluated."""
    items = context.evaluate(ads)
    if not isinstance(items, list):
        return undefined_or_error(items)
    stored = _definition(context, expr)
    return [
        item.context.value_of(stored) if isinstance(item, BoundAd) else undefined_or_error(item)
        for item in items
    ]


def _definition(context: Context, expr: Expr) -> Stored:
    if isinstance(expr, Attribute):
        sides = {None: (context, context.other), Scope.MY: (context,)}
        for side in sides.get(expr.scope, (context.other,)):
            if side and (found := side.find(expr.key)):
                return found[1]
    return expr


@function("countMatches", lazy=True)
def count_matches(context: Context, expr: Expr, ads: Expr) -> Value:
    results = evaluate_in_each(context, expr, ads)
    if isinstance(results, list):
        return sum(map(is_true, results))
    return 0 if results is UNDEFINED else ERROR
