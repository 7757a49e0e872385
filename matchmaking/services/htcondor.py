"""Calling the HTCondor pool behind a mirror."""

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


def owner_of(pool: Pool, user: User) -> str:
    if mapping := pool.owner_mappings.filter(user=user).first():
        return mapping.owner
    raise ForbiddenError(
        f"{user} has no HTCondor owner in {pool}. An admin can give one on the Connection page."
    )
