"""What one slot and the job hold under the names that a clause reads."""

from collections import deque
from dataclasses import dataclass

from matchmaking.classad import (
    UNDEFINED,
    Attribute,
    ClassAd,
    Expr,
    Scope,
    as_expr,
    evaluate,
    references,
)
from matchmaking.engine.clauses import brief

MOST_VALUES = 8
MOST_NODES = 100


@dataclass(frozen=True)
class Pair:
    """An expression's own ad and the other, each with the word for it."""

    my: ClassAd
    target: ClassAd
    words: tuple[str, str]
    now: float

    def holder(self, attribute: Attribute) -> "Pair | None":
        """The pair as the ad that has the attribute sees it."""
        if attribute.scope is not Scope.TARGET and attribute.key in self.my:
            return self
        if attribute.scope is not Scope.MY and attribute.key in self.target:
            return Pair(self.target, self.my, (self.words[1], self.words[0]), self.now)
        return None

    def values(self, clause: Expr) -> list[str]:
        """With the attributes that those lead to, nearest first."""
        found: dict[tuple[str, str], str] = {}
        waiting = deque([(self, clause)])
        while waiting and len(found) < MOST_VALUES:
            pair, expr = waiting.popleft()
            for each in references(expr).attributes:
                if (holder := pair.holder(each)) and (holder.words[0], each.key) not in found:
                    stored = as_expr(holder.my[each.key])
                    found[holder.words[0], each.key] = f"{each.name} = {brief(stored)}"
                    waiting.append((holder, stored))
        return [f"{word}: {text}" for (word, _), text in found.items()][:MOST_VALUES]

    def missing(self, clause: Expr) -> list[str]:
        """Follows only the parts that are undefined, so a name that is tested for is not blamed."""
        found, waiting = [], [(self, clause)]
        for _ in range(MOST_NODES):
            if not waiting:
                break
            pair, expr = waiting.pop()
            if evaluate(expr, pair.my, pair.target, now=self.now) is not UNDEFINED:
                continue
            if not isinstance(expr, Attribute):
                waiting += [(pair, child) for child in reversed(expr.children)]
            elif holder := pair.holder(expr):
                waiting.append((holder, as_expr(holder.my[expr.key])))
            else:
                found.append(pair._lack(expr))
        return list(dict.fromkeys(found))[:MOST_VALUES]

    def _lack(self, attribute: Attribute) -> str:
        name = attribute.name[:200]
        if attribute.scope is None:
            return f"Neither the job nor the slot has {name}."
        return f"The {self.words[attribute.scope is Scope.TARGET]} has no {name}."
