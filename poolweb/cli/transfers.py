"""A client that moves files in constant memory, and tries again when a transfer fails."""

import hashlib
import math
import os
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import click
import httpx

from matchmaking.formats.job_records import EventPage, JobOutput, OutputPage
from poolweb.cli.client import Client, UnreachableError
from poolweb.cli.progress import Progress

ATTEMPTS = 4
CHUNK_BYTES = 2**20
LONGEST_PAUSE = 30

Answer = TypeVar("Answer")
BUSY = (httpx.codes.SERVICE_UNAVAILABLE, httpx.codes.TOO_MANY_REQUESTS)


class BusyError(click.ClickException):
    def __init__(self, seconds: int) -> None:
        super().__init__("The server is busy. Waiting for a turn.")
        self.seconds = seconds


class DamagedError(click.ClickException):
    pass


class TransferClient(Client):
    """It always waits for a busy server; for one that is away, as long as it has patience."""

    def __init__(self, pool: str, progress: Progress, *, outlasts_outages: bool = False) -> None:
        super().__init__(pool)
        self.progress = progress
        # How long it waits for a server that is away, beyond its few attempts.
        self.patience_seconds = math.inf if outlasts_outages else 0.0

    def ask(self, method: str, path: str, **options: Any) -> Any:
        """As `call`, for a request that is harmless to repeat."""
        return self.retried(lambda: self.call(method, path, **options))

    def outputs(self, jobs: str) -> Iterator[JobOutput]:
        path = f"{self.pool}/jobs/{jobs}/outputs"
        after: int | None = 0
        while after is not None:
            page = OutputPage.model_validate(self.ask("GET", path, params={"after": after}))
            yield from page.items
            after = page.next

    def events(self, submission: str, after: int = 0) -> Iterator[EventPage]:
        path = f"{self.pool}/submissions/{submission}/events"
        following: int | None = after
        while following is not None:
            page = EventPage.model_validate(self.ask("GET", path, params={"after": following}))
            yield page
            following = page.next

    def upload(self, path: Path, sha256: str) -> None:
        def attempt() -> None:
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                chunks = iter(partial(file.read, CHUNK_BYTES), b"")
                content = self.progress.metered(chunks, f"Uploading {path.name}", size)
                headers = {"Content-Length": str(size)}
                self.call("PUT", f"uploads/{sha256}", content=content, headers=headers)

        try:
            self.retried(attempt)
        except OSError as error:
            raise click.FileError(str(path), error.strerror) from None

    def download(self, route: str, file: BinaryIO, name: str, sha256: str | None = None) -> None:
        def attempt() -> None:
            file.seek(0)
            file.truncate()
            digest = hashlib.sha256()
            with self.stream("GET", f"{self.pool}/{route}") as response:
                size = int(response.headers.get("Content-Length", 0))
                for chunk in self.progress.metered(response.iter_bytes(), f"Fetching {name}", size):
                    digest.update(chunk)
                    file.write(chunk)
            if sha256 not in (None, digest.hexdigest()):
                raise DamagedError("The bytes that arrived do not match their hash.")

        self.retried(attempt)

    def retried(self, attempt: Callable[[], Answer]) -> Answer:
        failures, deadline = 0, math.inf
        while True:
            try:
                return attempt()
            except BusyError as busy:
                self.progress.say_once(busy.message)
                # Clients that were turned away together should not come back together.
                time.sleep(min(busy.seconds, LONGEST_PAUSE) + random.random() / 2)
            except (UnreachableError, DamagedError) as error:
                failures += 1
                deadline = min(deadline, time.monotonic() + self.patience_seconds)
                goes_on = isinstance(error, UnreachableError) and time.monotonic() < deadline
                if failures >= ATTEMPTS and not goes_on:
                    raise
                if failures == 1:
                    self.progress.say(f"{error.message} Trying again.")
                time.sleep(min(failures / 2, LONGEST_PAUSE))

    def _failure(self, response: httpx.Response) -> click.ClickException:
        seconds = response.headers.get("Retry-After", "")
        if response.status_code in BUSY and seconds.isdecimal():
            return BusyError(int(seconds))
        return super()._failure(response)
