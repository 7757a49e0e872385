"""Runs Django in threads. A small response comes back to the event loop in one piece."""

from typing import Any

from a2wsgi.asgi_typing import Receive, Scope, Send
from a2wsgi.wsgi import WSGIMiddleware, WSGIResponder

MOST_HELD_BYTES = 256 * 1024


class Threads(WSGIMiddleware):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await _Responder(self.app, self.executor, self.send_queue_size)(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


class _Responder(WSGIResponder):
    """a2wsgi would stop the thread and wake the loop for the head, the body and the end."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._held: list[Any] = []
        self._size = 0

    def send(self, message: Any) -> None:
        self._held.append(message)
        self._size += len(message.get("body", b""))
        while self._held and self._size > MOST_HELD_BYTES:
            super().send(self._held.pop(0))

    async def sender(self, send: Send) -> None:
        await super().sender(send)  # until the thread has finished
        for message in self._held:
            await send(message)
