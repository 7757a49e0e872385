"""Bounds a request's head in size and time, which uvicorn's fast parser does not."""

import asyncio
import json
from http import HTTPStatus

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 128 * 1024
MAX_HEADERS = 200
HEAD_SECONDS = 30


class HeadGuard(HttpToolsProtocol):
    _head_bytes = 0
    _is_in_head = True
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_head(HEAD_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # In pieces, so that a body which comes along with its head is not counted.
        while data and self._is_in_head and not self.transport.is_closing():
            room = MAX_HEAD_BYTES - self._head_bytes
            if room <= 0:
                return self._refuse_as_too_large()
            piece, data = data[:room], data[room:]
            self._head_bytes += len(piece)
            super().data_received(piece)
        if data and not self.transport.is_closing():
            super().data_received(data)
        return None

    def on_headers_complete(self) -> None:
        if len(self.headers) > MAX_HEADERS:
            self._refuse_as_too_large()
            raise ValueError("too many headers")  # the only way to stop the parser
        self._is_in_head = False
        self._stop_timer()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._is_in_head, self._head_bytes = True, 0

    def on_response_complete(self) -> None:
        # This also ends the body of a refused request, which uvicorn would discard for ever.
        if not self.pipeline:
            self._expect_head(self.timeout_keep_alive + HEAD_SECONDS)
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        sentence = "The request is not valid HTTP, or its address is longer than 64 KiB."
        self._refuse(HTTPStatus.BAD_REQUEST, sentence)

    def _expect_head(self, seconds: float) -> None:
        self._stop_timer()
        self._timer = self.loop.call_later(seconds, self._give_up)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _give_up(self) -> None:
        # A browser opens connections ahead of need, and would take an answer for its next page's.
        if self._is_in_head and self._head_bytes:
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, "The request's headers took too long to come.")
        self.transport.close()

    def _refuse_as_too_large(self) -> None:
        most = f"{MAX_HEADERS} headers, and {MAX_HEAD_BYTES // 1024} KiB of address and headers"
        status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
        self._refuse(status, f"A request may have at most {most}.")

    def _refuse(self, status: HTTPStatus, sentence: str) -> None:
        if self.transport.is_closing():
            return
        body = json.dumps({"error": sentence})
        lines = [f"HTTP/1.1 {status.value} {status.phrase}", "content-type: application/json"]
        lines += [f"content-length: {len(body)}", "connection: close", "", body]
        self.transport.write("\r\n".join(lines).encode())
        self.transport.close()
