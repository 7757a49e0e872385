"""The agent's requests to the server."""

import asyncio
import ipaddress
import logging
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from matchmaking.formats.protocol import InputFile, JoinReply, JoinRequest, Orders, Report
from poolweb.agent.chunks import CHUNK_BYTES, Lanes, hash_chunks
from poolweb.agent.errors import AgentError

log = logging.getLogger(__name__)
T = TypeVar("T")
Message = TypeVar("Message", bound=BaseModel)
# Gives a request's bytes afresh for each attempt.
Body = Callable[[], AsyncIterator[bytes]]

# How often a file is moved before it counts as damaged for good.
DAMAGED_ATTEMPTS = 3
# How often a transfer may fail although the server goes on answering reports.
BROKEN_ATTEMPTS = 10
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 15.0
LONGEST_RETRY_AFTER_SECONDS = 300
# Longer than the server holds a poll.
TIMEOUT = httpx.Timeout(60, connect=10)
# An idle connection is given up before the server gives it up, under a request of ours.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=3)
_BUSY = (
    httpx.codes.SERVICE_UNAVAILABLE,
    httpx.codes.TOO_MANY_REQUESTS,
    httpx.codes.INSUFFICIENT_STORAGE,
)


class UnreachableError(Exception):
    """The same request may succeed later."""

    def __init__(self, reason: str, status: int = 0, retry_after: int | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after


class RefusedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class _Refusal(BaseModel):
    error: str


class _Stored(BaseModel):
    size: int


class Server:
    def __init__(self, url: str) -> None:
        base = _parse_url(url)
        self.url = str(base.copy_with(userinfo=b""))
        self._client = httpx.AsyncClient(
            base_url=f"{self.url.rstrip('/')}/api/agent/",
            timeout=TIMEOUT,
            limits=LIMITS,
            # With a transport of its own, the client ignores the proxy variables.
            transport=httpx.AsyncHTTPTransport(limits=LIMITS) if _is_loopback(base.host) else None,
        )
        self._lanes = Lanes()
        self._reports_answered = 0
        self.on_report_answered: Callable[[], None] = lambda: None

    def authorize(self, secret: str) -> None:
        self._client.headers["Authorization"] = f"Bearer {secret}"

    async def join(self, request: JoinRequest) -> JoinReply:
        return await self._post("join", request, JoinReply)

    async def report(self, report: Report) -> Orders:
        try:
            orders = await self._post("report", report, Orders)
        except RefusedError as error:
            if error.status == httpx.codes.UNAUTHORIZED:
                raise
            # Perhaps a proxy's answer during an upgrade; it is no reason to abandon jobs.
            raise UnreachableError(str(error)) from error
        self._reports_answered += 1
        self.on_report_answered()
        return orders

    async def wants_report(self) -> bool:
        """The long poll."""
        async with self._request("GET", "wait") as response:
            await response.aread()
            return response.status_code == httpx.codes.OK

    async def download(self, token: str, file: InputFile, target: Path) -> bool:
        """Whether the bytes that arrived are the right ones."""

        async def attempt() -> str:
            async with self._request("GET", _route(token, "files", file.sha256)) as response:
                with target.open("wb") as copy:
                    return await hash_chunks(_until_past(file.size, response), copy)

        return await self._transfer(file.size, attempt) == file.sha256.lower()

    async def upload_file(self, token: str, sha256: str, size: int, body: Body) -> None:
        await self._transfer(size, lambda: self._put(_route(token, "files", sha256), size, body))

    async def upload_stream(self, token: str, name: str, offset: int, size: int, body: Body) -> int:
        """The offset for the next piece."""

        async def attempt() -> int:
            answer = await self._put(f"{_route(token, name)}?offset={offset}", size, body)
            return _parse(answer, _Stored).size

        return await self._transfer(size, attempt)

    async def _transfer(self, size: int, attempt: Callable[[], Awaitable[T]]) -> T:
        """Outlasts an outage or a busy server, but not a fault that only this transfer meets."""
        pauses = backoff()
        failures, reports_seen = 0, self._reports_answered
        while True:
            try:
                async with self._lanes.take(size):
                    return await attempt()
            except UnreachableError as error:
                if error.status not in _BUSY and self._reports_answered > reports_seen:
                    failures, reports_seen = failures + 1, self._reports_answered
                if failures == BROKEN_ATTEMPTS:
                    raise RefusedError(error.status, f"It kept failing: {error}") from error
                await asyncio.sleep(_pause(error, pauses))

    async def _put(self, route: str, size: int, body: Body) -> bytes:
        headers = {"Content-Length": str(size), "Content-Type": "application/octet-stream"}
        async with self._request("PUT", route, body(), headers) as response:
            return await response.aread()

    async def _post(self, route: str, message: BaseModel, reply: type[Message]) -> Message:
        body, headers = message.model_dump_json(), {"Content-Type": "application/json"}
        async with self._request("POST", route, body, headers) as response:
            return _parse(await response.aread(), reply)

    @asynccontextmanager
    async def _request(
        self,
        method: str,
        route: str,
        body: str | AsyncIterator[bytes] | None = None,
        headers: dict[str, str] | None = None,
    ) -> AsyncIterator[httpx.Response]:
        try:
            async with self._client.stream(method, route, content=body, headers=headers) as reply:
                if not reply.is_success:
                    raise await _failure(reply)
                yield reply
        except httpx.RequestError as error:
            raise UnreachableError(str(error) or type(error).__name__) from error

    async def keep_trying(
        self, request: Callable[[], Awaitable[T]], longest_pause: float = LONGEST_PAUSE_SECONDS
    ) -> T:
        """Repeat a request until the server answers it. An outage is logged once."""
        pauses = backoff()
        has_complained = False
        while True:
            try:
                answer = await request()
            except UnreachableError as error:
                if not has_complained:
                    log.warning("Cannot reach %s (%s); will keep trying.", self.url, error)
                    has_complained = True
                await asyncio.sleep(min(next(pauses), longest_pause))
            else:
                if has_complained:
                    log.info("Reached %s.", self.url)
                return answer


def backoff() -> Iterator[float]:
    """Growing pauses, scattered so that a pool's machines do not all come back at once."""
    pause = FIRST_PAUSE_SECONDS
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(pause * 2, LONGEST_PAUSE_SECONDS)


def _pause(error: UnreachableError, pauses: Iterator[float]) -> float:
    if error.retry_after is None:
        return next(pauses)
    return max(error.retry_after, FIRST_PAUSE_SECONDS) * random.uniform(1, 1.5)


def _route(token: str, *parts: str) -> str:
    return "/".join(quote(part, safe="") for part in ("runs", token, *parts))


def _parse(answer: bytes, reply: type[Message]) -> Message:
    try:
        return reply.model_validate_json(answer)
    except ValidationError as error:
        raise UnreachableError("its answer is not a poolweb server's") from error


async def _failure(response: httpx.Response) -> Exception:
    reason = f"HTTP {response.status_code}"
    with suppress(ValidationError):
        sentence = _Refusal.model_validate_json(await response.aread()).error
        reason = "".join(filter(str.isprintable, sentence[:500])).rstrip(".")
    busy = (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
    if response.is_server_error or response.status_code in busy:
        return UnreachableError(reason, response.status_code, _retry_after(response))
    return RefusedError(response.status_code, reason)


def _retry_after(response: httpx.Response) -> int | None:
    try:
        return min(int(response.headers.get("Retry-After", "")), LONGEST_RETRY_AFTER_SECONDS)
    except ValueError:
        return None


async def _until_past(size: int, response: httpx.Response) -> AsyncIterator[bytes]:
    """An answer that is too long spoils the hash, but does not fill the disk."""
    async for chunk in response.aiter_bytes(CHUNK_BYTES):
        yield chunk
        if (size := size - len(chunk)) < 0:
            return


def _parse_url(text: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url
    raise AgentError(f"{text!r} is not a server's URL. Give one such as https://pool.example.org.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
