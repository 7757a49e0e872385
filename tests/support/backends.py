"""Throwaway PostgreSQL and Redis servers on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

from tests.support.waiting import wait_for

# Below the ports that the system hands out, to clients too, while a server is not yet or not up.
PORTS = range(20_000, 30_000)
_reservations: list[socket.socket] = []


def free_port() -> int:
    """It stays this process's: holding the UDP port of that number keeps other test runs off."""
    reservation = socket.socket(type=socket.SOCK_DGRAM)
    _reservations.append(reservation)
    while True:
        address = ("127.0.0.1", secrets.choice(PORTS))
        with suppress(OSError), socket.create_server(address):
            reservation.bind(address)
            return address[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def kill_family(process: subprocess.Popen[bytes]) -> None:
    """`kill -9` a process and all that it has started."""
    if process.poll() is not None:
        return
    process.send_signal(signal.SIGSTOP)  # so that it starts no more
    children = psutil.Process(process.pid).children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    process.kill()
    process.wait()
    wait_for(lambda: not any(map(is_alive, children)), "killed processes to go")


class Postgres:
    """After `kill`, `start` brings it back on the same data and port."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self.port = free_port()
        self.password = secrets.token_hex(16)

    @staticmethod
    def programs() -> Path | None:
        """The folder with initdb and postgres, if they are installed."""
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        return next((Path(path).resolve().parent for path in found if path), None)

    def url(self, database: str) -> str:
        return f"postgresql://poolweb:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        is_new = self.folder is None
        self.folder = self.folder or Path(tempfile.mkdtemp(prefix="poolweb-postgres-"))
        (self.folder / "password").write_text(self.password)
        options: dict[str, Any] = {
            "cwd": self.folder,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "nobody")
            options["user"] = "nobody"
        initdb = [f"{self.programs()}/initdb", "data", "--username=poolweb", "--pwfile=password"]
        initdb += ["--auth=password", "--encoding=UTF8", "--no-locale", "--no-sync"]
        if is_new:
            subprocess.run(initdb, check=True, **options)
        # Without fsync (-F) a commit still outlives the server, though not the machine.
        server = [f"{self.programs()}/postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-k", ""]
        self.process = subprocess.Popen([*server, "-p", str(self.port)], **options)
        wait_for(self._answers, "PostgreSQL to start")

    def new_database(self, copy_of: str = "template1") -> str:
        """Returns its URL. `copy_of` is the name or the URL of a database that nobody uses."""
        name = f"pool_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {copy_of.rpartition('/')[2]}")
            # Else a crash would wind the copy's sequences back, and keys would repeat.
            connection.execute("CHECKPOINT")
        return self.url(name)

    def kill(self) -> None:
        kill_family(self.process)

    def stop(self) -> None:
        if self.folder is None:
            return
        if self.process.poll() is not None:
            self.start()  # only a server that quits frees its shared memory
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)
        self.folder = None

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis:
    """After `kill`, `start` brings it back on the same port, empty."""

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    @staticmethod
    def program() -> str | None:
        return shutil.which("redis-server")

    def start(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(self.port), "Redis to start")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        if hasattr(self, "process"):
            self.kill()
