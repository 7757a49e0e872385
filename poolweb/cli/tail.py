"""`poolweb tail`."""

import codecs
import io
import sys
import time
from collections.abc import Callable
from itertools import islice

import click

from matchmaking.formats.job_records import JobOutput
from poolweb.cli.client import pool_option
from poolweb.cli.job_terms import ENDED, HELD, at_schedd, job_name
from poolweb.cli.progress import Progress
from poolweb.cli.terminal import printable
from poolweb.cli.transfers import TransferClient

PAUSE_SECONDS = 0.5
# A machine sends a running job's output only once it has heard that someone is watching.
FIRST_BYTES_SECONDS = 4


@click.command()
@click.argument("job", type=job_name)
@click.option("--stderr", is_flag=True, help="Standard error instead.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@pool_option
def tail(job: str, stderr: bool, follow: bool, pool: str) -> None:
    """Print what a job has written to its standard output so far."""
    client = TransferClient(pool, Progress(), outlasts_outages=follow)
    write = _to_terminal() if sys.stdout.isatty() else _exactly
    reader = _Reader(client, job, "stderr" if stderr else "stdout", write)
    if follow:
        reader.follow()
    else:
        reader.print_so_far()


def _exactly(chunk: bytes) -> None:
    click.echo(chunk, nl=False)


def _to_terminal() -> Callable[[bytes], None]:
    """A character or a line end may be cut in two between chunks."""
    utf8 = codecs.getincrementaldecoder("utf-8")("replace")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)

    def write(chunk: bytes) -> None:
        cells = decoder.decode(chunk).split("\t")
        click.echo("\t".join(printable(cell, keep_lines=True) for cell in cells), nl=False)

    return write


def _one_of(name: str, proc_id: int) -> str:
    return f"{name.partition('@')[0].partition('.')[0]}.{proc_id}{at_schedd(name)}"


class _Reader:
    def __init__(
        self, client: TransferClient, job: str, stream: str, write: Callable[[bytes], None]
    ) -> None:
        self._client = client
        self._stream = stream
        self._write = write
        self._offset = 0
        self._job = job
        first = self._state()
        self._job = _one_of(job, first.proc_id)
        self._run = first.run

    def print_so_far(self) -> None:
        state = self._print_news()
        if state.run is None:
            raise click.ClickException(f"Job {self._job} has not started. -f waits for it.")
        stored = state.stdout_size if self._stream == "stdout" else state.stderr_size
        deadline = time.monotonic() + FIRST_BYTES_SECONDS
        while state.is_running and self._offset <= stored and time.monotonic() < deadline:
            time.sleep(PAUSE_SECONDS)
            state = self._print_news()

    def follow(self) -> None:
        said = ""
        while (state := self._print_news()).is_running or state.status not in ENDED:
            doing = "is held" if state.status == HELD else "is waiting to start"
            news = "" if state.is_running else f"Job {self._job} {doing}."
            if news and news != said:
                self._client.progress.say(news)
            said = news
            time.sleep(PAUSE_SECONDS)

    def _print_news(self) -> JobOutput:
        """Returns the state from before the reading, so after an end there is no more to read."""
        state = self._state()
        if state.absence:
            raise click.ClickException(printable(f"Job {self._job}: {state.absence}"))
        if state.has_expired:
            raise click.ClickException(
                f"The output of job {self._job} has expired or was discarded."
            )
        if state.run != self._run:
            if self._run is not None:
                self._client.progress.say(f"Job {self._job} has started again.")
            self._run, self._offset = state.run, 0
        if state.run is not None:
            self._client.retried(self._copy)
        return state

    def _state(self) -> JobOutput:
        state, *others = islice(self._client.outputs(self._job), 2)
        if others:
            raise click.ClickException(f"Name one job, as in {_one_of(self._job, state.proc_id)}.")
        return state

    def _copy(self) -> None:
        route = f"{self._client.pool}/jobs/{self._job}/output/{self._stream}"
        params = {"offset": self._offset, "follow": True}
        with self._client.stream("GET", route, params=params) as response:
            for chunk in response.iter_bytes():
                self._write(chunk)
                self._offset += len(chunk)
