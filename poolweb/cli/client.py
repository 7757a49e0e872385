"""How commands find the server and talk to its API."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import IO, Any, Concatenate, ParamSpec
from urllib.parse import quote

import click
import httpx

from poolweb.cli.old_data import warn_of_old_data
from poolweb.cli.terminal import printable
from poolweb.data_folder import CONNECTION_FILE, data_folder

Ad = dict[str, Any]
Options = ParamSpec("Options")

PAGE_SIZE = 5000
# In an HTCondor pool, the kind of daemon from which each list is read.
SOURCES = {
    "jobs": "schedd",
    "job-batches": "schedd",
    "slots": "collector",
    "submitters": "negotiator",
}


class UnreachableError(click.ClickException):
    pass


class RefusedError(click.ClickException):
    """The server said no; `details` is its whole answer."""

    def __init__(self, details: dict[str, Any]) -> None:
        super().__init__(printable(details["error"], keep_lines=True))
        self.details = details

    def show(self, file: IO[Any] | None = None) -> None:
        # A refused file's message starts with FILE:LINE, for editors to jump to.
        if "line" in self.details:
            click.echo(self.message, err=True)
        else:
            super().show(file)
        if self.details.get("field") == "constraint" and "offset" in self.details:
            text, offset = self.details["text"], self.details["offset"]
            click.echo(f"  {printable(text)}\n  {' ' * offset}^", err=True)


def local_connection() -> dict[str, str]:
    """The address and token of `poolweb up` on this machine; empty if none is to be had."""
    try:
        return dict(json.loads((data_folder() / CONNECTION_FILE).read_bytes()))
    except (OSError, ValueError):
        return {}


def _connection() -> tuple[str, str]:
    local = local_connection()
    url = os.environ.get("POOLWEB_URL", "").rstrip("/") or local.get("url")
    if not url:
        raise click.ClickException(
            f"No `poolweb up` is running on {data_folder()}. Start one, set POOLWEB_DATA_DIR to "
            "its data folder, or set POOLWEB_URL and POOLWEB_TOKEN."
        )
    # The local token goes to the local server only.
    token = os.environ.get("POOLWEB_TOKEN") or (url == local.get("url") and local["token"])
    if not token or not token.isascii():
        raise click.ClickException("Set POOLWEB_TOKEN to a token from your account page.")
    if not url.startswith(("http://", "https://")):
        raise click.ClickException("POOLWEB_URL must start with http:// or https://.")
    return url, token.strip()


class Client:
    def __init__(self, pool: str) -> None:
        self.url, token = _connection()
        self.pool = f"pools/{quote(pool, safe='')}"
        self._sources_checked: set[str] = set()
        try:
            is_local = httpx.URL(self.url).host in ("127.0.0.1", "localhost", "::1")
        except httpx.InvalidURL as error:
            raise click.ClickException(f"POOLWEB_URL: {error}") from None
        self._http = httpx.Client(
            base_url=f"{self.url}/api/",
            headers={"Authorization": f"Bearer {token}"},
            timeout=httpx.Timeout(600, connect=10),
            trust_env=not is_local,
            # Loading the certificates is most of a short command's time.
            verify=self.url.startswith("https:") and httpx.create_ssl_context(),
        )

    def call(self, method: str, path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as response:
            try:
                return json.loads(response.read())
            except ValueError:
                raise click.ClickException(f"{self.url} is not a poolweb server.") from None

    def ads(self, kind: str, **filters: str | list[str]) -> Iterator[Ad]:
        return self.items(kind, filters)

    def items(self, kind: str, filters: Mapping[str, Any], most: int | None = None) -> Iterator[Ad]:
        if (source := SOURCES.get(kind)) and source not in self._sources_checked:
            self._sources_checked.add(source)
            warn_of_old_data(self.walk(f"{self.pool}/daemons", {}), source)
        return self.walk(f"{self.pool}/{kind}", filters, most)

    def walk(self, path: str, filters: Mapping[str, Any], most: int | None = None) -> Iterator[Ad]:
        after, wanted = 0, sys.maxsize if most is None else most
        while after is not None and wanted > 0:
            params = {**filters, "after": after, "limit": min(PAGE_SIZE, wanted)}
            page = self.call("GET", path, params=params)
            yield from page["items"]
            after, wanted = page["next"], wanted - len(page["items"])

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    raise self._failure(response)
                yield response
        except httpx.TransportError as error:
            raise UnreachableError(f"Cannot reach {self.url}: {error}") from None

    def _failure(self, response: httpx.Response) -> click.ClickException:
        try:
            refusal = RefusedError(json.loads(response.read()))
        except (ValueError, KeyError, TypeError):
            kind = UnreachableError if response.is_server_error else click.ClickException
            return kind(f"{self.url} answered {response.status_code} {response.reason_phrase}.")
        is_down = response.status_code == httpx.codes.SERVICE_UNAVAILABLE
        return UnreachableError(refusal.message) if is_down else refusal


pool_option = click.option(
    "--pool", envvar="POOLWEB_POOL", default="main", help="The pool's name.  [default: main]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def with_client(command: Callable[Concatenate[Client, Options], None]) -> Callable[..., None]:
    """Gives a command the --pool option, and a client for that pool as its first argument."""

    @wraps(command)
    def connected(pool: str, *args: Any, **options: Any) -> None:
        command(Client(pool), *args, **options)

    return pool_option(connected)
