"""poolweb as real processes: `poolweb up`, or its parts on PostgreSQL and Redis."""

import json
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import httpx

from tests.support.backends import Redis, free_port
from tests.support.waiting import PATIENCE_SECONDS, wait_for

POOLWEB = str(Path(sys.executable).with_name("poolweb"))
SLOTS = "2"

SIGN_IN = "from matchmaking.services.accounts import console_access; print(*console_access())"


class Server:
    """`url`, `admin_link` and `token` are set once it has started."""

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

    def cli(self, *args, check=True, env=None):
        """Run a command as the admin, in the folder `work`."""
        done = subprocess.run(
            [POOLWEB, *args],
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
        """Run Python in `manage.py shell`, and return what it prints."""
        shell = [sys.executable, "manage.py", "shell", "--verbosity=0", "--command", code]
        return subprocess.check_output(shell, env=self.env, text=True)

    def ads(self, command, *args):
        return json.loads(self.cli(command, *args, "--json").stdout)

    def api(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"{self.url}/api/{path}"
        return httpx.request(method, url, headers=headers, trust_env=False, timeout=60, **options)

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

    def spawn(self, part, *args, env=None):
        with (self.folder / f"{part}.log").open("ab") as log:
            self.processes[part] = subprocess.Popen(
                [POOLWEB, *args], env=env or self.env, cwd=self.folder, stdout=log, stderr=log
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

    def is_healthy(self):
        assert all(each.poll() is None for each in self.processes.values()), self.logs()
        try:
            return httpx.get(f"{self.url}/healthz", trust_env=False).status_code == 200
        except httpx.TransportError:
            return False


class UpServer(Server):
    def start(self, *options):
        starts = self.logs().count("Sign in: ")
        self.spawn("up", "up", f"--port={self.port}", *(options or ["--slots", SLOTS]))
        wait_for(self.is_healthy, "poolweb up")
        wait_for(lambda: self.logs().count("Sign in: ") > starts, "the sign-in link")
        self.admin_link = self.logs().rpartition("Sign in: ")[2].split()[0]
        self.token = json.loads((self.data / "connection.json").read_text())["token"]


class SeparateServer(Server):
    def __init__(self, folder, postgres):
        super().__init__(folder)
        self.redis = Redis()
        joining = {"POOLWEB_JOIN_TOKEN": secrets.token_hex(16)}
        self.agent_env = self.env | joining | {"POOLWEB_URL": self.url}
        self.env = self.env | joining
        self.env |= {"DATABASE_URL": postgres.new_database(), "REDIS_URL": self.redis.url}

    def start(self):
        self.redis.start()
        self.cli("migrate", env=self.env)
        self.spawn("web", "web", f"--port={self.port}")
        self.spawn("worker", "worker")
        self.spawn("beat", "beat")
        link, self.token = self.manage(SIGN_IN).split()
        self.admin_link = f"{self.url}/link/{link}/"
        self.client_env = self.client_env | {"POOLWEB_URL": self.url, "POOLWEB_TOKEN": self.token}
        wait_for(self.is_healthy, "poolweb web")
        self.start_agent("node1")

    def start_agent(self, name, *options):
        options = [
            *options,
            "--name",
            name,
            "--slots",
            SLOTS,
            "--state-dir",
            str(self.folder / name),
        ]
        self.spawn(name, "agent", *options, "--stop-jobs-on-exit", env=self.agent_env)
        wait_for(lambda: name in self.api("GET", "pools/main/slots").text, f"{name}'s slots")

    def stop(self):
        super().stop()
        self.redis.stop()
