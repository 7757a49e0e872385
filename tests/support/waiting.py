import time
from collections.abc import Callable
from typing import TypeVar

# Generous, so that a busy machine fails no test: nothing here measures speed.
PATIENCE_SECONDS = 90

Found = TypeVar("Found")


def wait_for(
    condition: Callable[[], Found], what: str = "the condition", seconds: float = PATIENCE_SECONDS
) -> Found:
    """Returns the condition's first true value."""
    deadline, pause = time.monotonic() + seconds, 0.05
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        # Asking a server ten times a second takes a quarter of a core from what is awaited.
        pause = min(1.25 * pause, 0.5)
    return value
