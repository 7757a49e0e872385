"""`poolweb up`: web server, worker and beat as threads; the agent and the demo as processes."""

import json
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import celery.beat
import celery.worker.state
from django.conf import settings
from django.db import connections
from django.db.models import QuerySet
from django.urls import reverse

from matchmaking.models import Machine, Pool
from matchmaking.services.accounts.users import console_access
from matchmaking.services.cycle.cycles import leases_break
from matchmaking.services.machines.enrolment import machine_enrol
from matchmaking.services.simulated_pools import simulated_pools_hide
from matchmaking.services.upkeep import pool_tick
from matchmaking.tasks import tick
from poolweb.agent.state import CREDENTIAL_FILE
from poolweb.celery import app
from poolweb.data_folder import CONNECTION_FILE, write_private
from poolweb.demo.founding import demo_open
from poolweb.health import starting
from poolweb.web.server import web_server

logger = logging.getLogger(__name__)

PUT_OUT = "This machine was retired or revoked. For it to run jobs, remove %s and start again."
AGENT_PATIENCE_SECONDS = 30
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class PartFailedError(Exception):
    pass


def serve(
    listener: socket.socket,
    agent_options: list[str],
    announce: Callable[[str], None],
    *,
    demo: bool,
) -> None:
    """Run until a signal says to stop. The caller has locked the data folder, and migrated."""
    stop = threading.Event()
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.set())
    starting.set()
    url = _url_of(listener)
    leases_break()
    simulated_pools_hide()
    pool = Pool.objects.filter(kind=Pool.Kind.NATIVE).earliest("pk")
    pool_tick(pool_id=pool.pk)

    # The agent stops first, so that its last report still finds the server.
    with ExitStack() as parts:
        link = parts.enter_context(_console_access(url))
        if demo:
            parts.enter_context(_demo())
        parts.enter_context(_celery())
        parts.enter_context(_web(listener))
        agent, folder = None, Path(settings.DATA_DIR, "agent")
        # An admin may retire or revoke this machine, and go on with the others.
        named = Machine.with_retired.filter(pool=pool, name=_machine_name(folder))
        serving = named.filter(revoked_at=None, retired_at=None)
        if (folder / CREDENTIAL_FILE).exists() and named.exists() and not serving.exists():
            logger.warning(PUT_OUT, folder / CREDENTIAL_FILE)
        else:
            agent = parts.enter_context(_agent(pool, folder, url, agent_options))
            _await_first_report(serving, agent, stop)
        starting.clear()
        announce(link)
        connections.close_all()
        while not stop.wait(1):
            if agent and agent.poll() is not None and serving.exists():
                raise PartFailedError(f"The agent ended with code {agent.returncode}.")


def _url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _console_access(url: str) -> Iterator[str]:
    """Lets commands on this machine in, and yields the link that lets a browser in."""
    link, token = console_access()
    connection = Path(settings.DATA_DIR, CONNECTION_FILE)
    write_private(connection, json.dumps({"url": url, "token": token}))
    try:
        yield (settings.PUBLIC_URL or url) + reverse("link", args=[link])
    finally:
        connection.unlink(missing_ok=True)


@contextmanager
def _demo() -> Iterator[None]:
    """Opening it is one long write, so it comes before the parts that would wait for that."""
    demo_open()
    # It ends when its standard input closes, which happens even if this process is killed.
    command = [sys.executable, "-P", "-m", "poolweb.demo"]
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
            yield
    finally:
        simulated_pools_hide()


@contextmanager
def _celery() -> Iterator[None]:
    worker: Any = app.WorkController(
        pool_cls="threads",
        concurrency=3,
        prefetch_multiplier=0,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    beat: Any = celery.beat.EmbeddedService(app, thread=True, scheduler_cls="celery.beat:Scheduler")
    thread = threading.Thread(target=worker.start, name="worker", daemon=True)
    thread.start()
    beat.start()
    try:
        yield
    finally:
        # As Celery's own signal handler does; the value is the exit code.
        vars(celery.worker.state)["should_stop"] = 0
        beat.service.stop(wait=False)
        _await_worker(thread)


def _await_worker(thread: threading.Thread) -> None:
    """On the broker in memory it looks up only after a message, or after two seconds, twice."""
    deadline = time.monotonic() + 10
    while thread.is_alive() and time.monotonic() < deadline:
        if not settings.REDIS_URL:
            tick.apply_async(expires=0)
        thread.join(0.1)


@contextmanager
def _web(listener: socket.socket) -> Iterator[None]:
    server = web_server()
    server.config.load()
    thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(10)


@contextmanager
def _agent(
    pool: Pool, folder: Path, url: str, options: list[str]
) -> Iterator[subprocess.Popen[bytes]]:
    name = _machine_name(folder)
    write_private(folder / CREDENTIAL_FILE, machine_enrol(pool=pool, name=name))
    command = [sys.executable, "-P", "-m", "poolweb.cli", "agent", f"--url={url}", f"--name={name}"]
    command += [f"--state-dir={folder}", f"--parent-pid={os.getpid()}", *options]
    private = ("DATABASE_URL", "REDIS_URL", "PGPASSWORD", "POOLWEB_")
    environment = {key: value for key, value in os.environ.items() if not key.startswith(private)}
    # A session of its own keeps the terminal's Ctrl-C from it until its turn.
    agent = subprocess.Popen(
        command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
    )
    try:
        yield agent
    finally:
        agent.terminate()
        try:
            agent.wait(AGENT_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            agent.kill()


def _machine_name(folder: Path) -> str:
    """The host's name at the first start: a laptop's changes with its network."""
    path = folder / "machine-name"
    if not path.exists():
        host = re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname()).lstrip("._-")
        write_private(path, host or "localhost")
    return path.read_text(encoding="utf-8").strip()


def _await_first_report(
    machine: QuerySet[Machine], agent: subprocess.Popen[bytes], stop: threading.Event
) -> None:
    deadline = time.monotonic() + AGENT_PATIENCE_SECONDS
    while machine.get().is_absent and not stop.wait(0.05):
        if agent.poll() is not None or time.monotonic() > deadline:
            raise PartFailedError("The agent did not start; its own message is above.")
