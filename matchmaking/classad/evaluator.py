"""Evaluates an expression between two ads. This defines the language's meaning."""

from matchmaking.classad.ad import ClassAd, Stored
from matchmaking.classad.context import TOO_DEEP, BoundAd, Context, Evaluation
from matchmaking.classad.errors import MAX_NESTING, BudgetExceeded
from matchmaking.classad.nodes import Expr
from matchmaking.classad.values import ERROR, SCALAR_TYPES, UNDEFINED, Value

_EMPTY = ClassAd()


def evaluate(
    expr: Stored,
    my: ClassAd | None = None,
    target: ClassAd | None = None,
    *,
    now: float | None = None,
) -> Value:
    """The value, or ERROR if a limit is reached. Without `now`, time() reads the clock."""
    try:
        return evaluate_or_raise(expr, my, target, now=now)
    except BudgetExceeded:
        return ERROR


def evaluate_or_raise(
    expr: Stored,
    my: ClassAd | None = None,
    target: ClassAd | None = None,
    *,
    now: float | None = None,
) -> Value:
    """Like `evaluate`, but reaching a limit raises BudgetExceeded."""
    if not isinstance(expr, Expr) and type(expr) in SCALAR_TYPES:
        return expr
    evaluation = Evaluation(now)
    context = Context(_EMPTY if my is None else my, evaluation)
    if target is not None:
        context.other = Context(target, evaluation)
        context.other.other = context
    try:
        value = context.value_of(expr)
        return value if type(value) in SCALAR_TYPES else plain(value, evaluation, ())
    except RecursionError:  # The caller had already used much of the stack.
        raise BudgetExceeded(TOO_DEEP) from None
    finally:
        context.other = None  # Leaves no cycle for the garbage collector.


def plain(value: Value, evaluation: Evaluation, within: tuple[int, ...]) -> Value:
    """Evaluates all through a list or an ad, leaving data that depends on no other ad."""
    if len(within) > MAX_NESTING:
        raise BudgetExceeded(TOO_DEEP)
    evaluation.spend(1)
    if isinstance(value, list):
        return [plain(item, evaluation, (*within, id(value))) for item in value]
    if not isinstance(value, BoundAd):
        return value
    context = value.context
    if id(context.ad) in within:
        return UNDEFINED
    within = (*within, id(context.ad))
    return ClassAd(
        {name: plain(context.value_of(held), evaluation, within) for name, held in value.items()}
    )
