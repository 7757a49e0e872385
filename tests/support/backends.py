"""Throwaway PostgreSQL and Redis servers on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import psycopg

from tests.support.waiting import wait_for


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Postgres:
    def __init__(self) -> None:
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
        self.folder = Path(tempfile.mkdtemp(prefix="poolweb-postgres-"))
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
        subprocess.run(initdb, check=True, **options)
        server = [f"{self.programs()}/postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-k", ""]
        self.process = subprocess.Popen([*server, "-p", str(self.port)], **options)
        wait_for(self._answers, "PostgreSQL to start")

    def new_database(self) -> str:
        name = f"pool_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def stop(self) -> None:
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)

    def _answers(self) -> bool:
        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            return False
        return True


class Redis:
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

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
