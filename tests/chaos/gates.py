"""Ways to stop a real server at a chosen point, so that a race happens for certain."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import psutil
import psycopg
from psycopg.rows import namedtuple_row

from tests.support.proxy import CountingProxy, Relay
from tests.support.waiting import wait_for

# A cycle reads this table last for its snapshot, and holds no lock meanwhile.
READ_LAST = "matchmaking_maintenancewindow"
BLOCKED = """
SELECT pid, client_port, wait_event FROM pg_stat_activity WHERE wait_event_type = 'Lock'
"""


def connect(server):
    return psycopg.connect(server.env["DATABASE_URL"], row_factory=namedtuple_row)


def query(server, sql, *values):
    with connect(server) as connection:
        cursor = connection.execute(sql, values or None)
        return cursor.fetchall() if cursor.description else None


def processes_by_port(server, parts):
    found = {}
    for part in parts:
        first = psutil.Process(server.processes[part].pid)
        for process in (first, *first.children()):
            with suppress(psutil.NoSuchProcess):
                found |= {each.laddr.port: process for each in process.net_connections("tcp")}
    return found


def at_once(server, send):
    """Calls `send(url)` for each web server. None may write until all are waiting to."""

    def all_wait():
        ports = {each.client_port for each in query(server, BLOCKED)}
        return all(ports & processes_by_port(server, [part]).keys() for part in server.urls)

    with ThreadPoolExecutor() as threads, connect(server) as gate:
        gate.execute("SELECT 1 FROM matchmaking_pool FOR NO KEY UPDATE")
        answers = threads.map(send, server.urls.values())
        wait_for(all_wait, "each web server to reach the pool's lock")
        gate.rollback()
        return list(answers)


@contextmanager
def cycle_frozen(server, start):
    """Yields the worker process of the cycle that `start` causes, between snapshot and commit."""

    def stalled():
        blocked = [each for each in query(server, BLOCKED) if each.wait_event == "relation"]
        (pool,) = query(server, "SELECT lease_token FROM matchmaking_pool")
        for each in blocked:
            if pool.lease_token.endswith(f"@{each.pid}"):
                return processes_by_port(server, server.workers)[each.client_port]
            # A report or a chore that waits here has the pool's lock, which the cycle needs.
            query(server, "SELECT pg_cancel_backend(%s)", each.pid)
        return None

    wait_for_quiet(server)
    with ThreadPoolExecutor() as threads, connect(server) as gate:
        gate.execute(f"LOCK TABLE {READ_LAST}")
        started = threads.submit(start)
        worker = wait_for(stalled, "the cycle to take its snapshot")
        worker.suspend()
        gate.rollback()
    try:
        started.result()
        yield worker
    finally:
        with suppress(psutil.NoSuchProcess):
            worker.resume()


def wait_for_quiet(server):
    wanted = "cycle_wanted OR refill_wanted"
    quiet = f"SELECT 1 FROM matchmaking_pool WHERE lease_token = '' AND NOT ({wanted})"
    wait_for(lambda: query(server, quiet), "the cycles to end")


class LosingProxy(CountingProxy):
    """Loses the first reply that says that jobs were queued, and hangs up once it may."""

    def __init__(self, server_port):
        self.has_lost, self.may_hang_up = Event(), Event()
        super().__init__(server_port)
        self.RequestHandlerClass = LosingRelay

    def handle_error(self, request, client_address):
        """The server behind is down, which the client sees as a closed connection."""


class LosingRelay(Relay):
    def copy(self, source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                if b'{"cluster_id"' in data and not self.server.has_lost.is_set():
                    self.server.has_lost.set()
                    self.server.may_hang_up.wait()
                    break
                destination.sendall(data)
            destination.shutdown(socket.SHUT_WR)
