"""Talking to an HTCondor pool, always from a short-lived child process.

HTCondor's library stalls every thread while a daemon is frozen, keeps the first identity that it
is given, and reads the machine's own configuration. So only `child` and `operations` import it.
"""

from matchmaking.bridge.calls import (
    Access,
    Orders,
    Outcome,
    call,
    call_all,
    call_each,
    is_installed,
)
from matchmaking.bridge.errors import BridgeError, DeadlineError, NotInstalledError

__all__ = [
    "Access",
    "BridgeError",
    "DeadlineError",
    "NotInstalledError",
    "Orders",
    "Outcome",
    "call",
    "call_all",
    "call_each",
    "is_installed",
]
