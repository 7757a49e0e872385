"""The function library. FUNCTIONS is keyed by lower-case name."""

from matchmaking.classad.functions import kinds
from matchmaking.classad.functions.registry import FUNCTIONS, Function

__all__ = ["FUNCTIONS", "Function", "kinds"]
