"""The parent's side: start a child, wait until a deadline, read its answer."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from matchmaking.bridge.errors import BridgeError, DeadlineError, NotInstalledError

SECONDS = 15.0
AT_ONCE = 16
REFUSED = 3  # the child's exit code when its file holds a message, not an answer
_INHERITED = ("PATH", "PYTHONPATH", "PYTHONPYCACHEPREFIX", "TMPDIR", "TZ")


@dataclass(frozen=True)
class Access:
    collector: str  # host or host:port; several are separated by commas
    tokens: Path  # a folder that holds one token


@dataclass(frozen=True)
class Outcome:
    answer: Any = None
    error: str = ""
    is_late: bool = False  # What was asked for may or may not have been done.


Orders = Sequence[tuple[str, Mapping[str, object]]]  # an operation and its request


def is_installed() -> bool:
    return find_spec("htcondor2") is not None


def call(
    access: Access, operation: str, request: Mapping[str, object] = {}, seconds: float = SECONDS
) -> Any:
    """Runs "module.function" of `bridge.operations` as `function(session, **request)`."""
    with _answer(access, operation, request, seconds) as answer:
        return json.load(answer)


def call_all(access: Access, orders: Orders, seconds: int) -> list[Outcome]:
    """Side by side, each with its own deadline, so that one daemon's failure costs no other's."""
    request = {"orders": orders, "at_once": AT_ONCE, "seconds": seconds}
    deadline = seconds * math.ceil(len(orders) / AT_ONCE) + SECONDS
    return [Outcome(**each) for each in call(access, "fan_out.run", request, deadline)]


@contextmanager
def call_each(
    access: Access, operation: str, request: Mapping[str, object] = {}, seconds: float = SECONDS
) -> Iterator[Iterator[bytes]]:
    """For an operation that yields: a line of JSON for each item, once all have arrived."""
    with _answer(access, operation, request, seconds) as answer:
        yield iter(answer)


@contextmanager
def _answer(
    access: Access, operation: str, request: Mapping[str, object], seconds: float
) -> Iterator[IO[bytes]]:
    if not is_installed():
        raise NotInstalledError
    order = {"collector": access.collector, "request": dict(request), "seconds": seconds}
    with tempfile.TemporaryDirectory(prefix="poolweb-") as home, tempfile.TemporaryFile() as answer:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "matchmaking.bridge.child", operation],
            stdin=subprocess.PIPE,
            stdout=answer,
            stderr=subprocess.DEVNULL,
            cwd=home,
            env=_environment(access, home),
            start_new_session=True,
        ) as child:
            _wait(child, json.dumps(order).encode(), seconds)
        answer.seek(0)
        if child.returncode == REFUSED:
            raise BridgeError(json.load(answer))
        if child.returncode:
            raise BridgeError(f"HTCondor's library crashed, with status {child.returncode}.")
        yield answer


def _wait(child: "subprocess.Popen[bytes]", order: bytes, seconds: float) -> None:
    try:
        child.communicate(order, timeout=seconds)
    except subprocess.TimeoutExpired:
        raise DeadlineError(f"HTCondor did not answer within {seconds:g} seconds.") from None
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)


def _environment(access: Access, home: str) -> dict[str, str]:
    """None of the server's secrets, and no HTCondor configuration or credential but ours."""
    settings = {
        "COLLECTOR_HOST": access.collector,
        "SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
        "SEC_TOKEN_DIRECTORY": str(access.tokens),
        "SEC_TOKEN_SYSTEM_DIRECTORY": str(access.tokens),
        # With a pool's signing key at hand, root would make itself a token.
        "SEC_PASSWORD_DIRECTORY": home,
        "SEC_TOKEN_POOL_SIGNING_KEY_FILE": f"{home}/POOL",
    }
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        **{f"_CONDOR_{name}": value for name, value in settings.items()},
        "CONDOR_CONFIG": "ONLY_ENV",
        "HOME": home,
        "LC_ALL": "C.UTF-8",
    }
