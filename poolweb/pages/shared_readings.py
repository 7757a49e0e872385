"""Open pages refresh every three seconds, and many of them ask for the same figures."""

import threading
from collections.abc import Callable, Hashable
from time import monotonic
from typing import Any, TypeVar

from django.http import HttpRequest

from matchmaking.models import Pool

# Less than the time between refreshes, so that each brings something newer than the last.
SHARED_SECONDS = 2

Reading = TypeVar("Reading")

_readings: dict[Hashable, tuple[float, Any]] = {}
_lock = threading.Lock()


def shared(
    request: HttpRequest, read: Callable[..., Reading], pool: Pool, *arguments: Hashable
) -> Reading:
    """`read(pool, *arguments)`, which must be the same for every reader. Change none of it.

    Only a page's own refresh gets an earlier reading. Whoever opens a page, or acts, sees now.
    """
    key, began = (read, pool.pk, pool.created_at, *arguments), monotonic()
    with _lock:
        for old in [each for each, (at, _) in _readings.items() if began - at > SHARED_SECONDS]:
            del _readings[old]
        earlier: tuple[float, Reading] | None = _readings.get(key)
    if earlier and request.headers.get("HX-Trigger") == "live":
        return earlier[1]
    reading = read(pool, *arguments)
    with _lock:
        if key not in _readings or _readings[key][0] <= began:
            _readings[key] = began, reading
    return reading
