"""The table of functions, which each module of this package adds to."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import thread_time
from typing import TypeVar

from matchmaking.classad.context import Evaluation
from matchmaking.classad.errors import (
    MAX_REGEX_SECONDS,
    SLOW_REGEX,
    BudgetExceeded,
    check_string_size,
)
from matchmaking.classad.values import Value

_Run = TypeVar("_Run", bound=Callable[..., Value])


@dataclass(frozen=True, slots=True)
class Function:
    """`run` takes the arguments' values or, if `lazy`, the context and their expressions."""

    name: str
    run: Callable[..., Value]
    fewest: int
    most: float
    lazy: bool = False
    uses_regex: bool = False
    reads_unknown: bool = False
    reads_random: bool = False
    clock_if_empty: bool = False  # Called with no arguments, it is given `now`.

    def accepts(self, count: int) -> bool:
        return self.fewest <= count <= self.most

    def reads_clock(self, count: int) -> bool:
        return self.clock_if_empty and count == 0

    def apply(self, evaluation: Evaluation, args: Sequence[Value]) -> Value:
        if self.reads_clock(len(args)):
            return self.run(now=evaluation.time())
        evaluation.spend(4)
        for arg in args:
            evaluation.spend_on(arg)
        result = self._timed(evaluation, args) if self.uses_regex else self.run(*args)
        if isinstance(result, str):
            check_string_size(len(result))
        evaluation.spend_on(result)
        return result

    def _timed(self, evaluation: Evaluation, args: Sequence[Value]) -> Value:
        """A match's cost cannot be counted in steps, so it is measured."""
        started = thread_time()
        result = self.run(*args)
        evaluation.regex_seconds += thread_time() - started
        if evaluation.regex_seconds > MAX_REGEX_SECONDS:
            raise BudgetExceeded(SLOW_REGEX)
        return result


FUNCTIONS: dict[str, Function] = {}


def function(name: str, **traits: bool) -> Callable[[_Run], _Run]:
    """Registers a function. Its signature says how many arguments it takes."""

    def register(run: _Run) -> _Run:
        parameters = list(inspect.signature(run).parameters.values())[traits.get("lazy", 0) :]
        single = [it for it in parameters if it.kind is it.POSITIONAL_OR_KEYWORD]
        fewest = sum(it.default is it.empty for it in single)
        most = math.inf if any(it.kind is it.VAR_POSITIONAL for it in parameters) else len(single)
        FUNCTIONS[name.lower()] = Function(name, run, fewest, most, **traits)
        return run

    return register
