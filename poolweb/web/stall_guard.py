"""Lets go of a client that has stopped sending or reading, since it holds one of few threads."""

import asyncio

from a2wsgi.asgi_typing import ASGIApp, Receive, ReceiveEvent, Scope, Send, SendEvent

STALL_SECONDS = 30


class StallGuard:
    """To the application a stalled client looks like one that hung up."""

    def __init__(self, application: ASGIApp, seconds: float = STALL_SECONDS) -> None:
        self._application = application
        self._seconds = seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_stalled = False

        async def guarded_receive() -> ReceiveEvent:
            try:
                async with asyncio.timeout(self._seconds):
                    return await receive()
            except TimeoutError:
                return {"type": "http.disconnect"}

        async def guarded_send(message: SendEvent) -> None:
            nonlocal has_stalled
            if has_stalled:
                return
            try:
                async with asyncio.timeout(self._seconds):
                    await send(message)
            except TimeoutError:
                has_stalled = True

        await self._application(scope, guarded_receive, guarded_send)
