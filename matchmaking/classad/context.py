"""Where names are looked up during an evaluation, and what it may still spend."""

import time
from collections.abc import Callable

from matchmaking.classad.ad import ClassAd, Stored
from matchmaking.classad.errors import CHARACTERS_PER_STEP, MAX_DEPTH, MAX_STEPS, BudgetExceeded
from matchmaking.classad.nodes import AD_NAMES, SCOPES, Expr, ListExpr, Scope
from matchmaking.classad.values import SCALAR_TYPES, UNDEFINED, Value

TOO_DEEP = "The expression's attributes and brackets are nested too deeply."
RESERVED_NAMES = AD_NAMES | {"currenttime"}


class Evaluation:
    """What all the contexts of one evaluation share."""

    __slots__ = ("active", "depth", "now", "regex_seconds", "steps")

    def __init__(self, now: float | None) -> None:
        self.now = now
        self.steps = 0
        self.depth = 0
        self.regex_seconds = 0.0
        self.active: set[tuple[int, int]] = set()

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise BudgetExceeded(f"The expression takes more than {MAX_STEPS:,} steps.")

    def spend_on(self, value: Stored) -> None:
        """Pays for going through all of it."""
        if isinstance(value, str):
            self.spend(len(value) // CHARACTERS_PER_STEP)
        elif type(value) in SCALAR_TYPES:
            return
        elif isinstance(value, Expr):
            self.spend(value.size)
        elif isinstance(value, list | ClassAd):
            self.spend(len(value))
            for item in value if isinstance(value, list) else value.values():
                self.spend_on(item)

    def time(self) -> int:
        if self.now is None:
            self.now = time.time()
        return int(self.now)


class Context:
    """An ad, the ad that encloses it, and the one that it is being matched with."""

    __slots__ = ("ad", "evaluation", "other", "outer")

    def __init__(self, ad: ClassAd, evaluation: Evaluation, outer: "Context | None" = None) -> None:
        self.ad = ad
        self.evaluation = evaluation
        self.outer = outer
        self.other: Context | None = None

    def evaluate(self, expr: Expr) -> Value:
        """Evaluates here, within the budget. An expression that needs itself is undefined."""
        evaluation = self.evaluation
        visit = (id(expr), id(self.ad))
        if visit in evaluation.active:
            return UNDEFINED
        evaluation.spend(expr.size + 2)
        depth = expr.depth + 3
        evaluation.depth += depth
        if evaluation.depth > MAX_DEPTH:
            raise BudgetExceeded(TOO_DEEP)
        evaluation.active.add(visit)
        value = (expr.code or _compile(expr))(self)
        evaluation.active.remove(visit)
        evaluation.depth -= depth
        return value

    def value_of(self, stored: Stored) -> Value:
        """The value of something that this ad holds."""
        if type(stored) is str:
            if len(stored) > 255:
                self.evaluation.spend_on(stored)
            return stored
        if isinstance(stored, (int, float)):
            return stored
        if isinstance(stored, Expr):
            return self.evaluate(stored)
        if isinstance(stored, list):
            self.evaluation.spend(len(stored))
            return [self.value_of(item) for item in stored]
        return self.enclose(stored) if isinstance(stored, ClassAd) else stored

    def enclose(self, ad: ClassAd) -> "BoundAd":
        return BoundAd(Context(ad, self.evaluation, self))

    def facing_target(self) -> "Context":
        """This context, but with the TARGET that a nested ad's bare names do not usually reach."""
        outermost = self
        while outermost.outer:
            outermost = outermost.outer
        context = Context(self.ad, self.evaluation, self.outer)
        context.other = outermost.other
        return context

    def find(self, key: str) -> "tuple[Context, Stored] | None":
        """The nearest ad, from this one outwards, that has the name."""
        context: Context | None = self
        while context is not None:
            stored = context.ad.lookup(key)
            if stored is not None:
                return context, stored
            context = context.outer
        return None

    def read(self, key: str, *, or_target: bool = False) -> Value:
        """The value of a name, looked for here, then in the enclosing ads or in TARGET."""
        stored = self.ad.lookup(key)
        if stored is not None:
            return self.value_of(stored)
        if key in RESERVED_NAMES:
            return self._reserved(key)
        found = self.outer and self.outer.find(key)
        if not found and or_target and self.other:
            found = self.other.find(key)
        return found[0].value_of(found[1]) if found else UNDEFINED

    def _reserved(self, key: str) -> Value:
        if key == "currenttime":
            return self.evaluation.time()
        named = None
        if key == "parent":
            named = self.outer
        elif SCOPES.get(key) is Scope.MY:
            named = self
        elif key in SCOPES:
            if self.outer:
                return self.outer.read(key)
            named = self.other
        return BoundAd(named) if named else UNDEFINED


class BoundAd(ClassAd):
    """An ad as a value, which remembers where its own attributes are evaluated."""

    __slots__ = ("context",)

    def __init__(self, context: Context) -> None:
        self.context = context
        self.own = context.ad.own
        self.parent = context.ad.parent
        self._spellings = context.ad._spellings


class WrittenList(list[Value]):
    """An evaluated list with its source, since HTCondor prints a list as it was written."""

    __slots__ = ("source",)
    source: ListExpr


def _compile(expr: Expr) -> Callable[[Context], Value]:
    from matchmaking.classad.compiler import compiled

    return compiled(expr)
