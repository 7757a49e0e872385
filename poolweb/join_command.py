"""The command that adds a machine, where other machines can reach this server."""

import ipaddress
import re
import shlex
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from django.http import HttpRequest
from django.templatetags.static import static

from poolweb.pages.common import public_url


@dataclass(frozen=True)
class Obstacle:
    """Why no other machine can reach the server, and the start command that would let them."""

    reason: str
    restart: str

    def __str__(self) -> str:
        return f"{self.reason} Start it with its other options, and these: {self.restart}"


def join_command(request: HttpRequest, token: str) -> str:
    """The token goes in the environment: every job can read command lines."""
    url = public_url(request)
    installer = shlex.quote(url + static("install-agent.py"))
    run = f"POOLWEB_JOIN_TOKEN={token} python3 -I - --url {shlex.quote(url)}"
    return f"curl -fsS {installer} | {run}"


def obstacle_to_joining(request: HttpRequest) -> Obstacle | None:
    url, port = urlsplit(public_url(request)), int(request.META["SERVER_PORT"])
    is_local_url, is_closed = _is_local(url.hostname or ""), _listens_only_locally(port)
    # Under any other scheme or port, or where this request used it, the address is a proxy's.
    is_direct = (url.scheme, url.port) == ("http", port) and url.netloc != request.get_host()
    if not (is_local_url or (is_closed and is_direct)):
        return None
    host = re.sub(r"[^\w.-]", "-", socket.gethostname())
    address = f"http://{host}:{port}" if is_local_url else url.geturl()
    return Obstacle(
        "The server listens only for its own machine."
        if is_closed
        else f"The server knows itself only as {url.hostname}, which no other machine can reach.",
        f"POOLWEB_PUBLIC_URL={shlex.quote(address)} {_program()} up --host 0.0.0.0 --port {port}",
    )


def _program() -> str:
    """After `make run`, the command is in a virtual environment that is not on the PATH."""
    beside = Path(sys.executable).with_name("poolweb")
    return shlex.quote(str(beside)) if beside.exists() else "poolweb"


def _listens_only_locally(port: int) -> bool:
    sockets = psutil.Process().net_connections("tcp")
    own = [it.laddr for it in sockets if it.status == psutil.CONN_LISTEN and it.laddr]
    hosts = [ipaddress.ip_address(address.ip) for address in own if address.port == port]
    return bool(hosts) and all(host.is_loopback for host in hosts)


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
