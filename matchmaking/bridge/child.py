"""The child's side: run one operation, and write its answer or why there is none."""

import json
import math
import os
import signal
import sys
from collections.abc import Iterator
from typing import IO

from matchmaking.bridge.calls import REFUSED
from matchmaking.bridge.errors import message_of
from matchmaking.bridge.operations import operation_named

GRACE_SECONDS = 2


def main(operation: str) -> int:
    order = json.load(sys.stdin)
    signal.alarm(math.ceil(order["seconds"]) + GRACE_SECONDS)  # in case the parent has died
    with os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace") as answer:
        os.dup2(2, 1)  # The library prints too.
        try:
            _write(answer, _run(operation, order["collector"], order["request"]))
        except Exception as error:
            answer.seek(0)
            answer.truncate()
            json.dump(message_of(error), answer)
            return REFUSED
    return 0


def _run(operation: str, collector: str, request: dict[str, object]) -> object:
    from matchmaking.bridge.session import Session

    return operation_named(operation)(Session(collector), **request)


def _write(answer: IO[str], result: object) -> None:
    for item in result if isinstance(result, Iterator) else [result]:
        answer.write(json.dumps(item, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
