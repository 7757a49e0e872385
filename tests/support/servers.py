"""poolweb as real processes: `poolweb up`, or its parts on PostgreSQL and Redis."""

import json
import os
import secrets
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import httpx

from tests.support.backends import Postgres, Redis, free_port, kill_family
from tests.support.waiting import PATIENCE_SECONDS, wait_for

POOLWEB = str(Path(sys.executable).with_name("poolweb"))
SLOTS = "2"
SQLITE_FILE = "poolweb.sqlite3"
# For plain HTTP. Loading certificates for each poll would take a quarter of a core.
PLAIN = {"trust_env": False, "verify": False}
JOIN_TOKEN = secrets.token_hex(16)

SIGN_IN = "from matchmaking.services.accounts.users import console_access; print(*console_access())"


def manage(code, env):
    """Run Python in `manage.py shell`, and return what it prints."""
    shell = [sys.executable, "manage.py", "shell", "--verbosity=0", "--command", code]
    return subprocess.check_output(shell, env=env, text=True)


class Server:
    """`url`, `admin_link` and `token` are set once it has started."""

    program = POOLWEB

    def __init__(self, folder):
        self.folder = folder
        self.data = folder / "data"
        self.work = folder / "work"
        self.work.mkdir(parents=True)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = os.environ | {"POOLWEB_DATA_DIR": str(self.data)}
        self.env.pop("DJANGO_SETTINGS_MODULE", None)
        self.client_env = self.env
        self.processes = {}
        self.commands = {}

    def cli(self, *args, check=True, env=None):
        """Run a command as the admin, in the folder `work`."""
        done = subprocess.run(
            [self.program, *args],
            env=self.client_env | (env or {}),
            cwd=self.work,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    def manage(self, code):
        return manage(code, self.env)

    def ads(self, command, *args):
        return json.loads(self.cli(command, *args, "--json").stdout)

    def api(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"{self.url}/api/{path}"
        return httpx.request(method, url, headers=headers, timeout=60, **PLAIN, **options)

    def job(self, name):
        wanted = {"state": "all", "job": name}
        return self.api("GET", "pools/main/jobs", params=wanted).json()["items"][0]

    def output(self, name):
        return self.api("GET", f"pools/main/jobs/{name}/output/stdout").text

    def submit_script(self, script, *lines, count=1, wait=False):
        """Submit a shell script, with further `lines` of the submit file."""
        (self.work / "job.sh").write_text(f"#!/bin/sh\n{script}\n")
        text = "\n".join(["executable = job.sh", *lines, f"queue {count}\n"])
        (self.work / "job.sub").write_text(text)
        return self.cli("submit", "job.sub", *["--wait"] * wait)

    def spawn(self, part, *args, env=None, prefix=()):
        self.commands[part] = [*prefix, self.program, *args], env or self.env
        self.respawn(part)

    def respawn(self, part):
        command, env = self.commands[part]
        with (self.folder / f"{part}.log").open("ab") as log:
            self.processes[part] = subprocess.Popen(
                command, env=env, cwd=self.folder, stdout=log, stderr=log
            )

    def end(self, part, how=signal.SIGTERM):
        """Returns its exit code."""
        process = self.processes.pop(part)
        process.send_signal(how)
        try:
            return process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()

    def stop(self):
        for part in reversed(list(self.processes)):
            self.end(part)

    def logs(self):
        return "\n".join(path.read_text() for path in sorted(self.folder.glob("*.log")))

    def is_healthy(self, url=None):
        assert all(each.poll() is None for each in self.processes.values()), self.logs()
        try:
            return httpx.get(f"{url or self.url}/healthz", **PLAIN).status_code == 200
        except httpx.TransportError:
            return False


@cache
def migrated_sqlite():
    """A database to copy, since making one is half of a start."""
    with tempfile.TemporaryDirectory() as data:
        env = os.environ | {"POOLWEB_DATA_DIR": data, "DJANGO_SETTINGS_MODULE": "poolweb.settings"}
        migrate = [sys.executable, "-m", "django", "migrate", "--skip-checks", "--verbosity=0"]
        subprocess.run(migrate, env=env, check=True)
        with closing(sqlite3.connect(Path(data, SQLITE_FILE))) as database:
            return database.serialize()


class UpServer(Server):
    def __init__(self, folder, *, from_nothing=False):
        super().__init__(folder)
        if not from_nothing:
            self.data.mkdir(mode=0o700)
            (self.data / SQLITE_FILE).write_bytes(migrated_sqlite())

    def start(self, *options):
        starts = self.logs().count("Sign in: ")
        self.spawn("up", "up", f"--port={self.port}", *(options or ["--slots", SLOTS]))
        wait_for(self.is_healthy, "poolweb up")
        wait_for(lambda: self.logs().count("Sign in: ") > starts, "the sign-in link")
        self.admin_link = self.logs().rpartition("Sign in: ")[2].split()[0]
        self.token = json.loads((self.data / "connection.json").read_text())["token"]


@cache
def migrated_database(postgres):
    """The URL of a database to copy, in which JOIN_TOKEN enrols, and its admin's link and token."""
    url = postgres.new_database()
    with tempfile.TemporaryDirectory() as data:
        env = {"DATABASE_URL": url, "POOLWEB_DATA_DIR": data, "POOLWEB_JOIN_TOKEN": JOIN_TOKEN}
        env = os.environ | env | {"DJANGO_SETTINGS_MODULE": "poolweb.settings"}
        subprocess.run([POOLWEB, "migrate"], env=env, check=True, stdout=subprocess.DEVNULL)
        return url, *manage(SIGN_IN, env).split()


class SeparateServer(Server):
    """Its parts are web, web2 ..., worker, worker2 ..., beat, beat2 ..., agents by their names,
    redis and postgres. `urls` has each web server's address, and `url` the first.

    With `postgres=None` it has a PostgreSQL of its own, which a test may kill. `host` is where
    the web servers listen.
    """

    def __init__(self, folder, postgres=None, *, webs=1, workers=1, beats=1, host="127.0.0.1"):
        super().__init__(folder)
        self.host = host
        self.ports = {part: free_port() for part in numbered("web", webs)} | {"web": self.port}
        self.urls = {part: f"http://{host}:{port}" for part, port in self.ports.items()}
        self.url = self.urls["web"]
        self.workers, self.beats = numbered("worker", workers), numbered("beat", beats)
        self.redis, self.postgres = Redis(), postgres or Postgres()
        self.backends = {"redis": self.redis} | ({} if postgres else {"postgres": self.postgres})
        joining = {"POOLWEB_JOIN_TOKEN": JOIN_TOKEN}
        self.agent_env = self.env | joining | {"POOLWEB_URL": self.url}
        self.env = self.env | joining | {"REDIS_URL": self.redis.url, "POOLWEB_ALLOWED_HOSTS": host}

    def start(self, agent="node1"):
        """With `agent=None`, the pool has no machine yet."""
        for backend in self.backends.values():
            backend.start()
        template, link, self.token = migrated_database(self.postgres)
        self.env["DATABASE_URL"] = self.postgres.new_database(template)
        for part, port in self.ports.items():
            self.spawn(part, "web", f"--host={self.host}", f"--port={port}")
        for part in self.workers:
            self.spawn(part, "worker")
        for part in self.beats:
            self.spawn(part, "beat")
        self.admin_link = f"{self.url}/link/{link}/"
        self.client_env = self.client_env | {"POOLWEB_URL": self.url, "POOLWEB_TOKEN": self.token}
        for url in self.urls.values():
            wait_for(partial(self.is_healthy, url), "poolweb web")
        if agent:
            self.start_agent(agent)

    def start_agent(self, name, *options, slots=SLOTS, prefix=(), wait=True):
        """`prefix` is a command that becomes the agent, such as `ip netns exec NAME`.

        With `slots=None`, the machine offers its hardware.
        """
        options = [*options, "--name", name, "--state-dir", str(self.folder / name)]
        options += ["--slots", str(slots)] if slots else []
        self.spawn(
            name, "agent", *options, "--stop-jobs-on-exit", env=self.agent_env, prefix=prefix
        )
        if wait:
            self.wait_for_machine(name)

    def wait_for_machine(self, name):
        wait_for(lambda: name in self.api("GET", "pools/main/slots").text, f"{name}'s slots")

    def kill(self, part):
        """`kill -9`. A worker dies with its children; an agent's supervisors live on."""
        if part in self.backends:
            self.backends[part].kill()
        elif part in self.workers:
            kill_family(self.processes.pop(part))
        else:
            self.end(part, signal.SIGKILL)

    def revive(self, part, wait=True):
        """Start a part again as it was. `wait` is for a web server to be healthy."""
        if part in self.backends:
            self.backends[part].start()
            return
        self.respawn(part)
        if wait and part in self.urls:
            wait_for(partial(self.is_healthy, self.urls[part]), part)

    def restart(self, part):
        self.kill(part)
        self.revive(part)

    def stop(self):
        try:
            # Agents go first, since they have results to deliver.
            own = [*self.urls, *self.workers, *self.beats]
            self.end_together([part for part in self.processes if part not in own])
            # Workers are killed below: one that is still starting may never finish a warm shutdown.
            self.end_together([part for part in self.processes if part not in self.workers])
        finally:
            for part in list(self.processes):
                kill_family(self.processes.pop(part))
            for backend in self.backends.values():
                backend.stop()

    def end_together(self, parts):
        for part in parts:
            self.processes[part].terminate()
        for part in parts:
            self.processes[part].wait(PATIENCE_SECONDS)
            del self.processes[part]


def numbered(kind, count):
    return [kind if number == 1 else f"{kind}{number}" for number in range(1, count + 1)]
