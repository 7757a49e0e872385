"""Gives each user or machine a few of the web threads at a time. The rest wait in line.

Waiting is done on the event loop, where it costs no thread. Asking the database who is calling
would cost one, so the gate remembers whom Django found behind each credential. A caller that it
does not know yet shares a line with the strangers at that address.
"""

import asyncio
from contextlib import nullcontext
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, cast

from a2wsgi.asgi_typing import ASGIApp, HTTPScope, Receive, ReceiveEvent, Send
from django.conf import settings
from django.http import parse_cookie

from poolweb.api.long_poll import RETRY_AFTER, respond
from poolweb.api.transfer_gate import SMALL_BYTES, is_transfer
from poolweb.web.proxies import client_address

TURNS = 4
MAX_IN_LINE = 200
# After a restart no agent is known, and a pool's machines may all be behind one address.
MAX_UNKNOWN_AGENTS = 2000
PATIENCE_SECONDS = 60
BODY_SECONDS = 30
REMEMBERED = 20_000
# Where `request_limits` leaves the caller's key, in the ASGI scope.
CALLER = "poolweb.caller"
AGENT_PATHS = "/api/agent/"
FREE_PATHS = ("/static/", "/healthz")


@dataclass
class _Line:
    turns: asyncio.Semaphore
    longest: int
    length: int = 0


class TurnGate:
    def __init__(self, application: ASGIApp) -> None:
        self._application = application
        self._lines: dict[object, _Line] = {}
        self._callers: dict[bytes, object] = {}

    async def __call__(self, scope: HTTPScope, receive: Receive, send: Send) -> None:
        if 0 < int(_header(scope, b"content-length") or 0) <= SMALL_BYTES:
            try:
                receive = await _with_body_at_hand(receive)
            except TimeoutError:
                return await respond(send, 408, {"error": "The request's body took too long."})
        if scope["path"].startswith(FREE_PATHS):
            return await self._application(scope, receive, send)

        credential = _credential(scope)
        forwarded = (value for name, value in scope["headers"] if name == b"x-forwarded-for")
        peer = (scope.get("client") or ("",))[0]
        address = client_address(peer, b",".join(forwarded).decode("latin-1"))
        # Transfers have a line of their own, so that a user's downloads leave their pages free.
        caller, is_agent = self._callers.get(credential), scope["path"].startswith(AGENT_PATHS)
        key = caller or (address, is_agent), is_transfer(scope)
        longest = MAX_UNKNOWN_AGENTS if is_agent and not caller else MAX_IN_LINE
        line = self._lines.setdefault(key, _Line(asyncio.Semaphore(TURNS), longest))
        line.length += 1
        try:
            await self._in_turn(line, scope, receive, send)
        finally:
            line.length -= 1
            if not line.length:
                del self._lines[key]
        return self._remember(credential, cast("dict[str, Any]", scope).get(CALLER))

    async def _in_turn(self, line: _Line, scope: HTTPScope, receive: Receive, send: Send) -> None:
        patience = PATIENCE_SECONDS if line.length <= line.longest else 0
        try:
            async with asyncio.timeout(patience) if line.turns.locked() else nullcontext():
                await line.turns.acquire()
        except TimeoutError:
            sentence = f"Too many of your requests are waiting; {TURNS} are served at a time."
            return await respond(send, 429, {"error": sentence}, RETRY_AFTER)
        try:
            return await self._application(scope, receive, send)
        finally:
            line.turns.release()

    def _remember(self, credential: bytes, caller: object) -> None:
        if caller is None or not credential:
            return
        self._callers.pop(credential, None)
        self._callers[credential] = caller
        if len(self._callers) > REMEMBERED:
            del self._callers[next(iter(self._callers))]


def _header(scope: HTTPScope, wanted: bytes) -> bytes:
    return next((value for name, value in scope["headers"] if name == wanted), b"")


def _credential(scope: HTTPScope) -> bytes:
    if scope["path"].startswith("/api/"):
        secret = _header(scope, b"authorization")
    else:
        cookies = parse_cookie(_header(scope, b"cookie").decode("latin-1"))
        secret = cookies.get(settings.SESSION_COOKIE_NAME, "").encode()
    return sha256(secret).digest() if secret else b""


async def _with_body_at_hand(receive: Receive) -> Receive:
    """So that a body which comes a byte at a time holds no thread."""
    body = bytearray()
    async with asyncio.timeout(BODY_SECONDS):
        while (event := await receive())["type"] == "http.request":
            body += event.get("body", b"")
            if not event.get("more_body"):
                event = {"type": "http.request", "body": bytes(body), "more_body": False}
                break
    at_hand = [event]

    async def replay() -> ReceiveEvent:
        return at_hand.pop() if at_hand else await receive()

    return replay
