"""The agent's requests to the server."""

import asyncio
import hashlib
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
from poolweb.agent.errors import AgentError

log = logging.getLogger(__name__)
T = TypeVar("T")
Message = TypeVar("Message", bound=BaseModel)

CHUNK_BYTES = 1 << 20
TRANSFERS_AT_ONCE = 8
FIRST_PAUSE_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 15.0
# Longer than the server holds a poll.
TIMEOUT = httpx.Timeout(60, connect=10)
# An idle connection is given up before the server gives it up, under a request of ours.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=3)


class UnreachableError(Exception):
    """The same request may succeed later."""


class RefusedError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class _Refusal(BaseModel):
    error: str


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
        self._downloads = asyncio.Semaphore(TRANSFERS_AT_ONCE)
        self._uploads = asyncio.Semaphore(TRANSFERS_AT_ONCE)

    def authorize(self, secret: str) -> None:
        self._client.headers["Authorization"] = f"Bearer {secret}"

    async def join(self, request: JoinRequest) -> JoinReply:
        return await self._post("join", request, JoinReply)

    async def report(self, report: Report) -> Orders:
        try:
            return await self._post("report", report, Orders)
        except RefusedError as error:
            if error.status == httpx.codes.UNAUTHORIZED:
                raise
            # Perhaps a proxy's answer during an upgrade; it is no reason to abandon jobs.
            raise UnreachableError(error) from error

    async def wants_report(self) -> bool:
        """The long poll."""
        async with self._request("GET", "wait") as response:
            await response.aread()
            return response.status_code == httpx.codes.OK

    async def download(self, token: str, file: InputFile, target: Path) -> bool:
        """Whether the bytes that arrived are the right ones."""
        route = f"runs/{quote(token, safe='')}/files/{quote(file.sha256, safe='')}"
        digest = hashlib.sha256()
        async with self._downloads, self._request("GET", route) as response:
            with target.open("wb") as output:
                async for chunk in response.aiter_bytes(CHUNK_BYTES):
                    if output.tell() + len(chunk) > file.size:
                        return False
                    digest.update(chunk)
                    await asyncio.to_thread(output.write, chunk)
        return digest.hexdigest() == file.sha256.lower()

    async def upload(self, token: str, stream: str, source: Path) -> None:
        route = f"runs/{quote(token, safe='')}/{stream}"
        headers = {
            "Content-Length": str(source.stat().st_size),
            "Content-Type": "application/octet-stream",
        }
        async with self._uploads, self._request("PUT", route, _chunks(source), headers) as response:
            await response.aread()

    async def _post(self, route: str, message: BaseModel, reply: type[Message]) -> Message:
        body, headers = message.model_dump_json(), {"Content-Type": "application/json"}
        async with self._request("POST", route, body, headers) as response:
            try:
                return reply.model_validate_json(await response.aread())
            except ValidationError as error:
                raise UnreachableError("its answer is not a poolweb server's") from error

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

    async def keep_trying(self, request: Callable[[], Awaitable[T]], *, quiet: bool = False) -> T:
        """Repeat a request until the server answers it. An outage is logged once."""
        pauses = backoff()
        has_complained = False
        while True:
            try:
                answer = await request()
            except UnreachableError as error:
                if not (quiet or has_complained):
                    log.warning("Cannot reach %s (%s); will keep trying.", self.url, error)
                    has_complained = True
                await asyncio.sleep(next(pauses))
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


async def _failure(response: httpx.Response) -> Exception:
    reason = f"HTTP {response.status_code}"
    with suppress(ValidationError):
        sentence = _Refusal.model_validate_json(await response.aread()).error
        reason = "".join(filter(str.isprintable, sentence[:500])).rstrip(".")
    busy = (httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS)
    if response.is_server_error or response.status_code in busy:
        return UnreachableError(reason)
    return RefusedError(response.status_code, reason)


async def _chunks(path: Path) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
            yield chunk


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
