"""Many daemons at once from one child. It forks, since a frozen daemon stalls every thread."""

import json
import multiprocessing
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from matchmaking.bridge.errors import BridgeError

Answer = dict[str, Any]


def fan_out(
    work: Callable[[Any], Answer], items: Sequence[Any], at_once: int, seconds: int
) -> list[Answer]:
    """An answer for each item, in order. One that failed or ran out of time has only an "error"."""
    context = multiprocessing.get_context("fork")
    answers: list[Answer] = [{"error": f"No answer within {seconds} seconds."} for _ in items]
    waiting = list(enumerate(items))[::-1]
    running: dict[Any, tuple[int, BaseProcess]] = {}
    while waiting or running:
        while waiting and len(running) < at_once:
            at, item = waiting.pop()
            reader, writer = context.Pipe(duplex=False)
            started = context.Process(target=_answer, args=(work, item, seconds, writer))
            started.start()
            writer.close()
            running[reader] = at, started
        ready: list[Any] = wait(list(running))
        for reader in ready:
            at, process = running.pop(reader)
            with reader, suppress(EOFError, OSError):
                answers[at] = json.loads(reader.recv_bytes())
            process.join()
    return answers


def _answer(work: Callable[[Any], Answer], item: Any, seconds: int, writer: Connection) -> None:
    signal.alarm(seconds)
    try:
        answer = work(item)
    except Exception as error:
        answer = {"error": str(BridgeError(str(error)))}
    writer.send_bytes(json.dumps(answer).encode())
