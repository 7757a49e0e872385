"""What a slot's START asks of a job, once the slot's own attributes are filled in."""

from matchmaking.classad import (
    UNDEFINED,
    Attribute,
    Binary,
    Call,
    ClassAd,
    Conditional,
    Expr,
    Literal,
    Scope,
    Unary,
    as_expr,
    as_number,
    evaluate,
    references,
    without_parens,
)

DEEPEST = 100
LARGEST = 2000


def condition_on_jobs(slot: ClassAd, now: float) -> Expr | None:
    """None where START gives every job the same answer."""
    start = slot.lookup("start")
    if not isinstance(start, Expr):
        return None
    left = _Filler(slot, now).filled(start, 0)
    if isinstance(left, Literal) or _is_never_true(left):
        return None
    return left if left.size <= LARGEST else start


class _Filler:
    def __init__(self, slot: ClassAd, now: float) -> None:
        self._slot, self._now = slot, now
        self._attributes: dict[str, Expr] = {}

    def filled(self, expr: Expr, depth: int) -> Expr:
        if depth > DEEPEST:
            return expr
        match expr := without_parens(expr):
            case Attribute():
                return self._attribute(expr, depth + 1)
            case Unary():
                return self._folded(Unary(expr.op, self.filled(expr.operand, depth + 1)))
            case Binary():
                return self._chain(expr, depth + 1)
            case Conditional():
                return self._choice(*(self.filled(it, depth + 1) for it in expr.children))
            case Call():
                args = tuple(self.filled(it, depth + 1) for it in expr.args)
                is_choice = expr.key == "ifthenelse" and len(args) == 3
                return self._choice(*args) if is_choice else self._folded(Call(expr.name, args))
        return self._folded(expr)

    def _attribute(self, attribute: Attribute, depth: int) -> Expr:
        stored = self._slot.lookup(attribute.key)
        if attribute.scope is Scope.TARGET or stored is None:
            return self._folded(attribute)
        if attribute.key not in self._attributes:
            self._attributes[attribute.key] = attribute  # ends a circle
            self._attributes[attribute.key] = self.filled(as_expr(stored), depth)
        return self._attributes[attribute.key]

    def _chain(self, expr: Binary, depth: int) -> Expr:
        first, links = expr.chain()
        left = self.filled(first, depth)
        for link in links:
            right = self.filled(link.right, depth)
            left = _shortened(link.op, left, right) or self._folded(Binary(link.op, left, right))
        return left

    def _choice(self, condition: Expr, if_true: Expr, if_false: Expr) -> Expr:
        truth = _truth(condition)
        if truth is None:
            return self._folded(Conditional(condition, if_true, if_false))
        return if_true if truth else if_false

    def _folded(self, expr: Expr) -> Expr:
        """Its value, unless it may read the job."""
        if expr.size > LARGEST:
            return expr
        read = references(expr)
        if read.reads_unknown or read.reads_random or any(map(self._may_be_jobs, read.attributes)):
            return expr
        return as_expr(evaluate(expr, self._slot, now=self._now))

    def _may_be_jobs(self, attribute: Attribute) -> bool:
        stored = self._slot.lookup(attribute.key)
        if attribute.scope is Scope.TARGET or isinstance(stored, Expr):
            return True
        return stored is None and attribute.scope is None and attribute.key != "currenttime"


def _shortened(op: str, left: Expr, right: Expr) -> Expr | None:
    """`true && x` is x, and `false && x` is false; likewise for `||`."""
    for known, other in ((left, right), (right, left)) if op in ("&&", "||") else ():
        if (truth := _truth(known)) is not None:
            return Literal(truth) if truth == (op == "||") else other
    return None


def _truth(expr: Expr) -> bool | None:
    number = as_number(expr.value) if isinstance(expr, Literal) else None
    return None if number is None else bool(number)


def _is_never_true(expr: Expr) -> bool:
    while isinstance(expr, Binary) and expr.op == "&&":
        if Literal(UNDEFINED) in expr.children:
            return True
        expr = expr.left
    return False
