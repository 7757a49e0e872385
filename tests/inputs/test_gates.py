"""The limits in front of Django, on a real uvicorn whose application is a stand-in."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager

import uvicorn

from poolweb.api.long_poll import respond
from poolweb.web import head_guard, turn_gate
from poolweb.web.head_guard import MAX_HEAD_BYTES, HeadGuard
from poolweb.web.server import listen
from poolweb.web.turn_gate import CALLER, TURNS, TurnGate
from tests.support.waiting import PATIENCE_SECONDS

USERS = {b"ann-1": 1, b"ann-2": 1, b"bob": 2, b"node": 3}


class Site:
    """It holds each request for a path that ends in /slow until `released` is set."""

    def __init__(self):
        self.released, self.entered = asyncio.Event(), Counter()
        self.gate = TurnGate(self.answer)

    async def answer(self, scope, receive, send):
        scope[CALLER] = user = USERS.get(dict(scope["headers"]).get(b"authorization"))
        self.entered[scope["path"], user] += 1
        size, more = 0, True
        while more:
            event = await receive()
            size, more = size + len(event.get("body", b"")), event.get("more_body")
        if scope["path"].endswith("/slow"):
            await self.released.wait()
        await respond(send, 200, {"size": size})

    async def send(self, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(data)
        try:
            if not (status := await reader.readline()):
                return None, ""
            await reader.readuntil(b"\r\n\r\n")
            body = await reader.readuntil(b"}")
            return int(status.split()[1]), json.loads(body[body.index(b"{") :])
        finally:
            writer.close()

    async def get(self, path, token):
        return (await self.send(f"GET {path} HTTP/1.1\r\nAuthorization: {token}\r\n\r\n".encode()))[
            0
        ]


@asynccontextmanager
async def serving():
    site, listener = Site(), listen("127.0.0.1", 0)
    site.port = listener.getsockname()[1]
    config = uvicorn.Config(site.gate, http=HeadGuard, lifespan="off", ws="none", log_config=None)
    server = uvicorn.Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            yield site
    finally:
        site.released.set()
        server.should_exit = True
        await task


def test_a_head_is_bounded_in_size_and_a_large_body_is_not_taken_for_one():
    async def check():
        async with serving() as site:
            start = b"PUT /api/a HTTP/1.1\r\n"
            for rest in (b"A: ".ljust(MAX_HEAD_BYTES, b"a"), b"A: a\r\n" * 201 + b"\r\n"):
                status, answer = await site.send(start + rest)
                assert status == 431
                assert "200 headers, and 128 KiB" in answer["error"]
            status, answer = await site.send(b"GET /" + b"a" * 70_000 + b" HTTP/1.1\r\n\r\n")
            assert (status, "64 KiB" in answer["error"]) == (400, True)
            for size in (200_000, 2_000_000):
                request = start + b"Content-Length: %d\r\n\r\n" % size + b"a" * size
                assert await site.send(request) == (200, {"size": size})

    asyncio.run(check())


def test_a_head_or_a_body_that_never_ends_is_given_up_on_and_reaches_no_thread(monkeypatch):
    async def check():
        async with serving() as site:
            monkeypatch.setattr(turn_gate, "BODY_SECONDS", 0.1)
            assert (await site.send(b"PUT /a HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc"))[0] == 408
            monkeypatch.setattr(head_guard, "HEAD_SECONDS", 1)
            half, nothing = await asyncio.gather(
                site.send(b"GET / HTTP/1.1\r\nA: "), site.send(b"")
            )
            assert (half[0], nothing[0]) == (408, None)
            assert not site.entered

    asyncio.run(check())


def test_a_user_gets_a_few_turns_over_all_their_tokens_and_the_rest_wait(monkeypatch):
    monkeypatch.setattr(turn_gate, "MAX_IN_LINE", 10)

    async def check():
        async with serving() as site:
            for token in ("ann-1", "ann-2"):
                await site.get("/api/quick", token)
            tokens = ["ann-1", "ann-2"] * 5 + ["ann-1"]
            flood = [asyncio.create_task(site.get("/api/slow", each)) for each in tokens]
            assert await next(asyncio.as_completed(flood)) == 429
            assert await site.get("/api/quick", "bob") == 200
            assert await site.get("/api/files/a", "ann-1") == 200
            assert site.entered["/api/slow", 1] == TURNS
            site.released.set()
            assert sorted(await asyncio.gather(*flood)) == [200] * 10 + [429]

    asyncio.run(check())


def test_strangers_at_the_agents_address_wait_in_a_line_that_a_known_agent_is_not_in(monkeypatch):
    monkeypatch.setattr(turn_gate, "MAX_IN_LINE", 5)
    monkeypatch.setattr(turn_gate, "MAX_UNKNOWN_AGENTS", 20)

    async def check():
        async with serving() as site:
            await site.get("/api/agent/report", "node")
            flood = [asyncio.create_task(site.get("/api/agent/slow", n)) for n in range(21)]
            assert await next(asyncio.as_completed(flood)) == 429
            assert await site.get("/api/agent/report", "node") == 200
            assert await site.get("/api/quick", "bob") == 200
            own = [asyncio.create_task(site.get("/api/agent/slow", "node")) for _ in range(6)]
            assert await next(asyncio.as_completed(own)) == 429
            assert [site.entered["/api/agent/slow", who] for who in (None, 3)] == [TURNS] * 2
            site.released.set()
            assert Counter(await asyncio.gather(*flood, *own)) == {200: 25, 429: 2}

    asyncio.run(check())


def test_slow_uploads_leave_a_users_pages_and_a_large_report_free():
    def post(path, token, size):
        head = f"POST {path} HTTP/1.1\r\nAuthorization: {token}\r\nContent-Length: 300000\r\n\r\n"
        return head.encode() + bytes(size)

    async def check():
        async with serving() as site:
            await site.get("/api/quick", "bob")
            slow = [asyncio.create_task(site.send(post("/api/a", "bob", 9))) for _ in range(TURNS)]
            while site.entered["/api/a", 2] < TURNS:
                await asyncio.sleep(0.01)
            assert await site.get("/api/quick", "bob") == 200
            assert (await site.send(post("/api/agent/report", "bob", 300_000)))[0] == 200
            for each in slow:
                each.cancel()

    asyncio.run(check())
