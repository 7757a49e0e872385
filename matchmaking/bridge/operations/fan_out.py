"""Many operations at once from one child. It forks, since a frozen daemon stalls every thread."""

import json
import multiprocessing
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from matchmaking.bridge.errors import message_of
from matchmaking.bridge.operations import operation_named
from matchmaking.bridge.session import Session


def run(
    session: Session, *, orders: list[tuple[str, dict[str, Any]]], at_once: int, seconds: int
) -> list[dict[str, Any]]:
    """The fields of a `calls.Outcome` for each order."""
    context = multiprocessing.get_context("fork")
    outcomes = [{"error": f"No answer within {seconds} seconds.", "is_late": True} for _ in orders]
    works = [partial(operation_named(name), session, **request) for name, request in orders]
    waiting = list(enumerate(works))[::-1]
    running: dict[Any, tuple[int, BaseProcess]] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            at, work = waiting.pop()
            reader, writer = context.Pipe(duplex=False)
            started = context.Process(target=_answer, args=(work, seconds, writer))
            started.start()
            writer.close()
            running[reader] = at, started
        ready: list[Any] = wait(list(running))
        for reader in ready:
            at, process = running.pop(reader)
            with reader, suppress(EOFError, OSError):
                outcomes[at] = json.loads(reader.recv_bytes())
            process.join()
    return outcomes


def _answer(work: Callable[[], object], seconds: int, writer: Connection) -> None:
    signal.alarm(seconds)
    try:
        outcome = {"answer": work()}
    except Exception as error:
        outcome = {"error": message_of(error)}
    writer.send_bytes(json.dumps(outcome).encode())
