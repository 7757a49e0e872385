"""Pausing Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Nearly all that a cycle makes lives until it ends, so a search for garbage finds none."""
    if was_enabled := gc.isenabled():  # Else another thread could enable it in between.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
