"""Trades a join token for the machine's own credential."""

import asyncio
import logging

import httpx
from pydantic import ValidationError

from matchmaking.formats.protocol import JoinRequest
from poolweb.agent.errors import AgentError
from poolweb.agent.server import RefusedError, Server, backoff

log = logging.getLogger(__name__)

JOIN_TOKEN_VARIABLE = "POOLWEB_JOIN_TOKEN"


async def join(server: Server, token: str, name: str, key: str) -> str:
    """Waits for a name that is taken: a reimaged machine gets its own back unattended."""
    server.authorize(token)
    request, pauses, last_reason = _request(name, key), backoff(), ""
    while True:
        try:
            return (await server.keep_trying(lambda: server.join(request))).credential
        except RefusedError as error:
            if error.status != httpx.codes.CONFLICT:
                raise AgentError(
                    f"{server.url} refused to let this machine join ({error}). "
                    f"Check the URL and {JOIN_TOKEN_VARIABLE}."
                ) from None
            if str(error) != last_reason:
                log.warning("%s. Waiting; or start again with another --name.", error)
                last_reason = str(error)
        await asyncio.sleep(next(pauses))


def _request(name: str, key: str) -> JoinRequest:
    try:
        return JoinRequest(name=name, key=key)
    except ValidationError:
        raise AgentError(
            f"{name!r} cannot name a machine. Give a --name of up to 200 letters, digits, "
            "dots, dashes and underscores, starting with a letter or digit."
        ) from None
