"""Tells agents when to report. Django would keep a thread for each held request, so it is ASGI."""

import asyncio
import json
import logging
import random
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar, cast

from a2wsgi.asgi_typing import HTTPScope, Receive, Send
from django.db import DatabaseError, close_old_connections
from django.db.models import DateTimeField, Q
from django.utils import timezone

from matchmaking.models import Machine
from matchmaking.models.prepared import Given, Prepared
from matchmaking.services.machines.enrolment import machine_authenticate
from matchmaking.services.runs.order_bell import bell_listen

logger = logging.getLogger(__name__)

WAIT_PATH = "/api/agent/wait"
HOLD_SECONDS = (25, 30)
WATCH_SECONDS = 0.2
# An agent holds one. The others are for connections that died without a word.
POLLS_TO_A_MACHINE = 4
RETRY_AFTER = [(b"retry-after", b"5")]
# Where `admit` leaves the machine for `hold`, in the ASGI scope.
ADMITTED = "poolweb.admitted"

Answer = TypeVar("Answer")

_WITH_ORDERS = Prepared(
    lambda: (
        Machine.with_retired.filter(has_orders=True)
        .filter(Q(retired_at=None) | Q(retired_at__gte=Given("long_gone", DateTimeField)))
        .values_list("pk")
    )
)


async def respond(
    send: Send, status: int, body: object = None, more: Sequence[tuple[bytes, bytes]] = ()
) -> None:
    headers = [(b"content-type", b"application/json"), *more] if body else []
    headers.append((b"content-security-policy", b"default-src 'none'"))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": json.dumps(body).encode() if body else b""})


class WaitingRoom:
    """One watcher asks the database which machines have orders, and wakes their agents."""

    def __init__(self) -> None:
        self._waiting: dict[asyncio.Future[bool], int] = {}
        self._polls = Counter[int]()
        self._watcher: asyncio.Task[None] | None = None
        self._listener: asyncio.Task[None] | None = None
        self._bell = asyncio.Event()
        self._database = ThreadPoolExecutor(1, "long-poll")

    async def admit(self, scope: HTTPScope, send: Send) -> None:
        """This part asks the database, so it is done in the caller's turn."""
        header = next((value for name, value in scope["headers"] if name == b"authorization"), b"")
        credential = header.decode("latin-1").removeprefix("Bearer ")
        try:
            machine = await self._ask(lambda: machine_authenticate(credential))
        except DatabaseError:
            return await respond(send, 503, {"error": "The database cannot be reached."})
        if machine is None:
            return await respond(send, 401, {"error": "The machine's credential is not valid."})
        if machine.has_orders:
            return await respond(send, 200, {"report": True})
        cast("dict[str, Any]", scope)[ADMITTED] = machine.pk
        return None

    async def hold(self, scope: HTTPScope, receive: Receive, send: Send) -> None:
        """Does nothing for a request that has had its answer."""
        if (machine_id := cast("dict[str, Any]", scope).get(ADMITTED)) is None:
            return None
        if self._polls[machine_id] >= POLLS_TO_A_MACHINE:
            sentence = f"A machine may hold {POLLS_TO_A_MACHINE} polls at a time."
            return await respond(send, 429, {"error": sentence}, RETRY_AFTER)
        self._polls[machine_id] += 1
        try:
            is_called = await self._called(machine_id, receive)
        finally:
            self._polls[machine_id] -= 1
        return await (respond(send, 200, {"report": True}) if is_called else respond(send, 204))

    async def _called(self, machine_id: int, receive: Receive) -> bool:
        call: asyncio.Future[bool] = asyncio.Future()
        hang_up = asyncio.ensure_future(_hung_up(receive))
        self._waiting[call] = machine_id
        if self._listener is None:
            self._listener = asyncio.create_task(bell_listen(self._bell.set))
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            seconds = random.uniform(*HOLD_SECONDS)
            await asyncio.wait([call, hang_up], timeout=seconds, return_when="FIRST_COMPLETED")
        except asyncio.CancelledError:
            pass  # The server is stopping. The poll ends like any other, without a traceback.
        finally:
            del self._waiting[call]
            hang_up.cancel()
        return call.done()

    async def _watch(self) -> None:
        while self._waiting:
            self._bell.clear()
            try:
                called = await self._ask(_machines_with_orders)
            except DatabaseError as error:
                logger.warning("Cannot look for agents' orders: %s", error)
                await asyncio.sleep(2)
                continue
            for call, machine_id in self._waiting.items():
                if machine_id in called and not call.done():
                    call.set_result(True)
            with suppress(TimeoutError):
                async with asyncio.timeout(WATCH_SECONDS):
                    await self._bell.wait()

    async def _ask(self, query: Callable[[], Answer]) -> Answer:
        def ask() -> Answer:
            try:
                return query()
            finally:
                close_old_connections()

        return await asyncio.get_running_loop().run_in_executor(self._database, ask)


def _machines_with_orders() -> set[int]:
    """A flag, not a rising counter: a counter would miss commits that land out of order."""
    long_gone = timezone.now() - timedelta(seconds=max(HOLD_SECONDS))
    return {key for (key,) in _WITH_ORDERS.rows(long_gone=long_gone)}


async def _hung_up(receive: Receive) -> bool:
    while (await receive())["type"] != "http.disconnect":
        pass
    return True
