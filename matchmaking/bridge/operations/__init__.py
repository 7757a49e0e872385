"""What a child can be asked to do. Each is `function(session, **request)`, and answers in JSON."""

from collections.abc import Callable
from importlib import import_module


def operation_named(operation: str) -> Callable[..., object]:
    module, _, name = operation.partition(".")
    function: Callable[..., object] = getattr(import_module(f"{__name__}.{module}"), name)
    return function
