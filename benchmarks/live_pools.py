"""poolweb as its users start it, on loopback: in parts on PostgreSQL and Redis, or `poolweb up`."""

import json
import os
import secrets
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import psutil

from benchmarks.people import ADMIN
from benchmarks.processes import POOLWEB, running
from tests.support.backends import Postgres, Redis, free_port, is_listening
from tests.support.waiting import wait_for

PATIENCE_SECONDS = 600


class Person(NamedTuple):
    token: str
    cookie: str


class LivePool:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.folder = Path(stack.enter_context(TemporaryDirectory()))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.join_token = secrets.token_hex(16)
        self.parts: dict[str, psutil.Process] = {}
        self.people: dict[str, Person] = {}
        self.environment = os.environ | {
            "POOLWEB_DATA_DIR": str(self.folder / "data"),
            "POOLWEB_JOIN_TOKEN": self.join_token,
            "DJANGO_SETTINGS_MODULE": "poolweb.settings",
            "DATABASE_URL": "",
            "REDIS_URL": "",
            "PYTHONWARNINGS": "ignore",  # about running as root
        }
        # As an installed package is, whose bytecode is written once.
        self.environment.pop("PYTHONDONTWRITEBYTECODE", None)
        client = httpx.Client(base_url=f"{self.url}/api/pools/main/", trust_env=False)
        self._client = stack.enter_context(client)

    def start(self, part: str, *options: str) -> None:
        with (self.folder / f"{part}.log").open("wb") as log:
            started = running(part, *options, env=self.environment, stdout=log, stderr=log)
            self.parts[part] = self._stack.enter_context(started)

    def start_agent(self, slots: int) -> None:
        options = [f"--url={self.url}", f"--state-dir={self.folder / 'agent'}", f"--slots={slots}"]
        self.start("agent", *options, "--stop-jobs-on-exit")
        wait_for(lambda: self.api("GET", "slots").json()["items"], "the agent's slots")

    def invite(self) -> None:
        command = [sys.executable, "-m", "benchmarks.people"]
        found = json.loads(subprocess.check_output(command, env=self.environment))
        self.people = {name: Person(*keys) for name, keys in found.items()}

    def api(self, method: str, path: str, user: str = ADMIN, **options: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {self.people[user].token}"}
        reply = self._client.request(
            method, path, headers=headers, timeout=PATIENCE_SECONDS, **options
        )
        return reply.raise_for_status()

    def command(self, user: str, *words: str) -> str:
        access = {"POOLWEB_URL": self.url, "POOLWEB_TOKEN": self.people[user].token}
        environment = self.environment | access
        done = subprocess.run(
            [str(POOLWEB), *words], env=environment, cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout

    def cpu_seconds(self) -> Counter[str]:
        """Of each part so far, with all that it has started, living or ended."""
        seconds: Counter[str] = Counter()
        for name, part in self.parts.items():
            for each in (part, *part.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    seconds.update({name: sum(each.cpu_times()[:4])})
        return seconds

    def complaints(self) -> list[str]:
        """The warnings and errors in its logs."""
        lines = (it for log in self.folder.glob("*.log") for it in log.read_text().splitlines())
        return [line for line in lines if any(it in line for it in ("WARNING", "ERROR", "Traceb"))]


@contextmanager
def pool_in_parts() -> Iterator[LivePool]:
    """It has no machine yet."""
    with ExitStack() as stack:
        pool, postgres, redis = LivePool(stack), Postgres(), Redis()
        for name, backend in (("postgres", postgres), ("redis", redis)):
            stack.callback(backend.stop)
            backend.start()
            pool.parts[name] = psutil.Process(backend.process.pid)
        pool.environment |= {"DATABASE_URL": postgres.new_database(), "REDIS_URL": redis.url}
        subprocess.check_output([POOLWEB, "migrate"], env=pool.environment)
        pulse = pool.folder / "pulse"
        pool.start("web", f"--port={pool.port}")
        pool.start("worker", f"--pulse-file={pulse}")
        pool.start("beat")
        pool.invite()
        wait_for(lambda: is_listening(pool.port) and pulse.exists(), "the server to start")
        yield pool


@contextmanager
def pool_up(slots: int) -> Iterator[LivePool]:
    with ExitStack() as stack:
        pool = LivePool(stack)
        pool.start("up", f"--port={pool.port}", f"--slots={slots}")
        wait_for(lambda: "Sign in: " in (pool.folder / "up.log").read_text(), "poolweb up")
        pool.invite()
        yield pool


def shares(seconds: Counter[str], unit: float, name: str) -> str:
    return ", ".join(f"{part} {used / unit:.1f}{name}" for part, used in seconds.most_common())
