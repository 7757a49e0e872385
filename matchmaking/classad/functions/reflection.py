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
from matchmaking.classad.values import ERROR, UNDEFINED, Special, Value, fold, is_true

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
    """The text of an attribute of this very ad, named without a scope."""
    if not isinstance(name, Attribute):
        return "" if isinstance(name, Select) else ERROR
    stored = None if name.scope else context.ad.lookup(name.key)
    if stored is None:
        return ""
    context.evaluation.spend_on(stored)
    return unparse_as_htcondor(stored)


@function("unresolved", lazy=True)
def unresolved(context: Context, name: Expr, pattern: Expr | None = None) -> Value:
    """The names that an attribute needs from another ad, or whether one matches the pattern."""
    if not isinstance(name, Attribute | Select):
        return ERROR
    found = _definition(context, name)
    if found is None:
        return UNDEFINED
    spellings = {it.key: it.name for it in reversed(list(_missing(*found)))}
    names = [spellings[key] for key in sorted(spellings)]
    if pattern is None:
        return ",".join(names)
    arguments: list[Value] = [context.evaluate(pattern), list(names), "i"]
    return FUNCTIONS["regexpmember"].apply(context.evaluation, arguments)


def _missing(context: Context, stored: Stored) -> Iterator[Attribute]:
    pending, seen = [stored], set()
    while pending:
        stored = pending.pop()
        context.evaluation.spend_on(stored)
        for attribute in attributes_read(as_expr(stored)):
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
    _, stored = _definition(context, expr) or (context, expr)
    return [
        item.context.facing_target().value_of(stored)
        if isinstance(item, BoundAd)
        else undefined_or_error(item)
        for item in items
    ]


def _definition(context: Context, name: Expr) -> tuple[Context, Stored] | None:
    """The ad that has the named attribute, and what it holds."""
    if isinstance(name, Select):
        base = context.evaluate(name.base)
        return base.context.find(fold(name.name)) if isinstance(base, BoundAd) else None
    if not isinstance(name, Attribute):
        return None
    mine = None if name.scope is Scope.TARGET else context.find(name.key)
    if mine or name.scope is Scope.MY or context.other is None:
        return mine
    return context.other.find(name.key)


@function("countMatches", lazy=True)
def count_matches(context: Context, expr: Expr, ads: Expr) -> Value:
    results = evaluate_in_each(context, expr, ads)
    if isinstance(results, list):
        return sum(map(is_true, results))
    return 0 if results is UNDEFINED else ERROR
