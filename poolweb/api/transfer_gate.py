"""Caps the transfers under way, so that a thousand starting jobs leave threads for all else."""

import asyncio

from a2wsgi.asgi_typing import ASGIApp, HTTPScope, Receive, Send

from poolweb.api.long_poll import RETRY_AFTER, respond

# A smaller upload holds a thread no longer than a report does.
SMALL_BYTES = 256 * 1024
PATIENCE_SECONDS = 15
REPORT_PATH = "/api/agent/report"


def is_transfer(scope: HTTPScope) -> bool:
    if scope["method"] == "GET":
        return "/files/" in scope["path"] or scope["path"].endswith(("/stdout", "/stderr"))
    lengths = (value for name, value in scope["headers"] if name == b"content-length")
    # A large report renews leases, so it must not wait behind files.
    return int(next(lengths, 0)) > SMALL_BYTES and scope["path"] != REPORT_PATH


class TransferGate:
    """Those beyond the cap wait their turn on the event loop, where waiting costs no thread."""

    def __init__(self, application: ASGIApp, cap: int, patience: float = PATIENCE_SECONDS) -> None:
        self._application = application
        self._turns = asyncio.Semaphore(cap)
        self._patience = patience

    async def __call__(self, scope: HTTPScope, receive: Receive, send: Send) -> None:
        try:
            await asyncio.wait_for(self._turns.acquire(), self._patience)
        except TimeoutError:
            busy = {"error": "Too many transfers are under way; try again shortly."}
            return await respond(send, 503, busy, RETRY_AFTER)
        try:
            await self._application(scope, receive, send)
        finally:
            self._turns.release()
        return None
