"""The function library. FUNCTIONS is keyed by lower-case name."""

from matchmaking.classad.functions import (
    clock,
    conversions,
    environment,
    kinds,
    lists,
    numbers,
    patterns,
    reflection,
    string_lists,
    strings,
)
from matchmaking.classad.functions.registry import FUNCTIONS, Function

# Importing a module is what registers its functions.
__all__ = [
    "FUNCTIONS",
    "Function",
    "clock",
    "conversions",
    "environment",
    "kinds",
    "lists",
    "numbers",
    "patterns",
    "reflection",
    "string_lists",
    "strings",
]
