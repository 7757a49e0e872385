"""Calling the HTCondor pool behind a mirror."""

import shutil
from collections.abc import Mapping
from typing import Any

from matchmaking import bridge
from matchmaking.bridge.calls import SECONDS
from matchmaking.models import Connection, Pool, User
from matchmaking.services.errors import ConflictError, ForbiddenError, NotFoundError

TOKEN_FILE = "token"
NO_TOKEN = "Its token is missing, as after a restore. An admin must give it again."


class HTCondorError(ConflictError):
    """The pool refused, or could not be reached."""


class UnansweredError(HTCondorError):
    """What was asked for may or may not have been done."""


def connection_of(pool: Pool) -> Connection:
    """Read anew, since the token may have been replaced."""
    if connection := Connection.objects.filter(pool=pool).first():
        return connection
    raise NotFoundError(f"The pool {pool} is not connected to HTCondor.")


def access_to(pool: Pool) -> bridge.Access:
    connection = connection_of(pool)
    if not (connection.tokens / TOKEN_FILE).exists():
        raise HTCondorError(f"The pool {pool} cannot be reached. {NO_TOKEN}")
    return bridge.Access(connection.collector, connection.tokens)


def htcondor_call(
    pool: Pool, operation: str, request: Mapping[str, object] = {}, seconds: float = SECONDS
) -> Any:
    """It may take all its seconds, so call it outside any transaction."""
    try:
        return bridge.call(access_to(pool), operation, request, seconds)
    except bridge.DeadlineError as error:
        raise UnansweredError(str(error)) from None
    except bridge.BridgeError as error:
        raise HTCondorError(str(error)) from None


def htcondor_call_all(pool: Pool, orders: bridge.Orders, seconds: int) -> list[bridge.Outcome]:
    """It raises nothing: a failure of the whole is every order's."""
    try:
        return bridge.call_all(access_to(pool), orders, seconds) if orders else []
    except (bridge.BridgeError, HTCondorError) as error:
        is_late = isinstance(error, bridge.DeadlineError)
        return [bridge.Outcome(error=str(error), is_late=is_late)] * len(orders)


def has_config_tool() -> bool:
    """Only it can set a lasting value on a startd, and the bindings come without it."""
    return shutil.which("condor_config_val") is not None


def owner_of(pool: Pool, user: User) -> str:
    if mapping := pool.owner_mappings.filter(user=user).first():
        return mapping.owner
    raise ForbiddenError(
        f"{user} has no HTCondor owner in {pool}. An admin can give one on the Connection page."
    )
