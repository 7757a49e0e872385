"""Concurrency limits: how much of each named thing is in use."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

from matchmaking.classad import Value
from matchmaking.engine.settings.negotiator import LimitCaps

Needs: TypeAlias = Mapping[str, float]

# Weights and shares are doubles, so amounts this close count as equal.
TOLERANCE = 1e-9


def needs_of(concurrency_limits: Value) -> Needs:
    """`"a,B:2"` takes one of a and two of b. An amount that makes no sense counts as one."""
    needs: dict[str, float] = {}
    if isinstance(concurrency_limits, str):
        for name, text in re.findall(r"([^\s,:]+)(?::([^\s,]*))?", concurrency_limits.lower()):
            needs[name] = needs.get(name, 0) + _amount(text)
    return needs


def _amount(text: str) -> float:
    try:
        amount = float(text)
    except ValueError:
        return 1
    return amount if 0 < amount < math.inf else 1


class Limits:
    def __init__(self, caps: LimitCaps) -> None:
        self.caps = caps
        self._used: dict[str, float] = defaultdict(float)

    def blocking(self, needs: Needs) -> str | None:
        """The first limit that has no room for these needs."""
        for name, amount in needs.items():
            if self._used[name] + amount > self.caps.cap(name) + TOLERANCE:
                return name
        return None

    def take(self, needs: Needs) -> None:
        for name, amount in needs.items():
            self._used[name] += amount
