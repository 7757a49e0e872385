"""Turns a tree into nested closures, once, so that evaluating it again is only calls."""

from collections.abc import Callable
from functools import singledispatch
from typing import TypeAlias

from matchmaking.classad.ad import ClassAd
from matchmaking.classad.context import BoundAd, Context, WrittenList
from matchmaking.classad.functions import FUNCTIONS
from matchmaking.classad.nodes import (
    Attribute,
    Binary,
    Call,
    Conditional,
    Expr,
    ListExpr,
    Literal,
    Parens,
    Record,
    Scope,
    Select,
    Subscript,
    Unary,
)
from matchmaking.classad.operators import BINARY_OPERATORS, UNARY_OPERATORS, truth
from matchmaking.classad.values import ERROR, UNDEFINED, Value, fold

Code: TypeAlias = Callable[[Context], Value]

# For each operator that may skip its right side: whether the left side alone decides.
DECIDES: dict[str, Callable[[Value], bool]] = {
    "&&": lambda left: left is False or (left is not True and truth(left) in (False, ERROR)),
    "||": lambda left: left is True or (left is not False and truth(left) in (True, ERROR)),
    "?:": lambda left: left is not UNDEFINED,
}


def compiled(expr: Expr) -> Code:
    code = expr.code
    if code is None:
        code = _compile.dispatch(type(expr))(expr)
        object.__setattr__(expr, "code", code)
    return code


@singledispatch
def _compile(expr: Expr) -> Code:
    raise TypeError(f"{type(expr).__name__} is not a kind of expression")


@_compile.register
def _literal(expr: Literal) -> Code:
    value = expr.value
    return lambda _: value


@_compile.register
def _parens(expr: Parens) -> Code:
    return compiled(expr.inner)


@_compile.register
def _attribute(expr: Attribute) -> Code:
    key = expr.key
    if expr.prefix is None:
        return lambda context: context.read(key, or_target=True)
    prefix = expr.prefix.lower()
    mine = expr.scope is Scope.MY

    def scoped(context: Context) -> Value:
        side = context if mine else context.other
        if side is None or context.ad.lookup(prefix) is not None:
            return _selected(context, context.read(prefix), key)
        return side.read(key)

    return scoped


@_compile.register
def _unary(expr: Unary) -> Code:
    apply, operand = UNARY_OPERATORS[expr.op], compiled(expr.operand)
    return lambda context: apply(operand(context))


@_compile.register
def _binary(expr: Binary) -> Code:
    leftmost, links = expr.chain()
    first = compiled(leftmost)
    steps = [(BINARY_OPERATORS[it.op], DECIDES.get(it.op), compiled(it.right)) for it in links]
    if len(steps) == 1 and expr.op not in DECIDES:
        apply, _, second = steps[0]
        return lambda context: apply(first(context), second(context))

    def chain(context: Context) -> Value:
        value = first(context)
        for apply, decides, right in steps:
            value = apply(value, UNDEFINED if decides and decides(value) else right(context))
        return value

    return chain


@_compile.register
def _conditional(expr: Conditional) -> Code:
    return _choice(compiled(expr.condition), compiled(expr.if_true), compiled(expr.if_false))


def _choice(condition: Code, if_true: Code, if_false: Code) -> Code:
    def choose(context: Context) -> Value:
        test = truth(condition(context))
        if test is True:
            return if_true(context)
        return if_false(context) if test is False else test

    return choose


@_compile.register
def _call(expr: Call) -> Code:
    function = FUNCTIONS.get(expr.key)
    if function is None or not function.accepts(len(expr.args)):
        return lambda _: ERROR
    run, written = function.run, expr.args
    if function.lazy:
        return lambda context: run(context, *written)
    args = [compiled(arg) for arg in written]
    if expr.key == "ifthenelse":
        return _choice(*args)

    def call(context: Context) -> Value:
        result = function.apply(context.evaluation, [arg(context) for arg in args])
        return context.enclose(result) if type(result) is ClassAd else result

    return call


@_compile.register
def _list(expr: ListExpr) -> Code:
    items = [compiled(item) for item in expr.items]

    def build(context: Context) -> Value:
        values = WrittenList([item(context) for item in items])
        values.source = expr
        return values

    return build


@_compile.register
def _record(expr: Record) -> Code:
    ad = ClassAd(dict(expr.attributes))
    return lambda context: context.enclose(ad)


@_compile.register
def _select(expr: Select) -> Code:
    base, key = compiled(expr.base), fold(expr.name)
    return lambda context: _selected(context, base(context), key)


def _selected(context: Context, base: Value, key: str) -> Value:
    if isinstance(base, BoundAd):
        return base.context.read(key)
    if isinstance(base, list):
        context.evaluation.spend(len(base))
        return [_selected(context, item, key) for item in base]
    return UNDEFINED if base is UNDEFINED else ERROR


@_compile.register
def _subscript(expr: Subscript) -> Code:
    base, index = compiled(expr.base), compiled(expr.index)
    name = expr.base.key if isinstance(expr.base, Attribute) and not expr.base.scope else None

    def subscript(context: Context) -> Value:
        position = index(context)
        written = context.ad.lookup(name) if name else None
        if isinstance(written, ListExpr) and type(position) is int:
            # Only the one item is evaluated, so that it may read its neighbours.
            inside = 0 <= position < len(written.items)
            return context.evaluate(written.items[position]) if inside else ERROR
        return _item(base(context), position)

    return subscript


def _item(base: Value, position: Value) -> Value:
    if base is ERROR or position is ERROR:
        return ERROR
    if base is UNDEFINED or position is UNDEFINED:
        return UNDEFINED
    if isinstance(base, list) and type(position) is int:
        return base[position] if 0 <= position < len(base) else ERROR
    if isinstance(base, BoundAd) and isinstance(position, str):
        return base.context.value_of(base.get(position, UNDEFINED))
    return ERROR
