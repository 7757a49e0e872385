"""A real agent with folders of its own, and the fake server that it reports to."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from matchmaking.formats.protocol import Launch, RunOrder
from poolweb.agent.scratch import remove_tree
from poolweb.agent.strays import is_alive
from tests.agent.fake_server import CREDENTIAL, PATIENCE, FakeServer

IS_ROOT = os.geteuid() == 0
needs_root = pytest.mark.skipif(not IS_ROOT, reason="only root can switch accounts")
FIRST_UID = 58_000
# Shell for a job: wait until the test calls `release`.
AWAIT_RELEASE = "until [ -e release ]; do sleep 0.02; done"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.01)
    return found


class Machine:
    def __init__(self, python=(sys.executable,)):
        self._python = python
        # Jobs' accounts cannot enter pytest's own temporary folders.
        self.folder = Path(tempfile.mkdtemp(prefix="poolweb-agent-test-", dir="/tmp")).resolve()
        self.folder.chmod(0o755)
        self.state = self.folder / "state"
        self.scratch = self.folder / "scratch"
        self.credential = self.state / "credential"
        self.state.mkdir(mode=0o700)
        self.credential.write_text(CREDENTIAL)
        self.server = FakeServer()
        self.agent = None
        self._agents = []
        self._tokens = (f"run-{number}" for number in itertools.count())

    def spawn(self, *options, env=None, **popen):
        command = [*self._python, "-m", "poolweb.cli", "agent", "--url", self.server.url]
        command += ["--state-dir", self.state, "--scratch-dir", self.scratch]
        command += ["--first-uid", str(FIRST_UID), *options]
        own = {name: value for name, value in os.environ.items() if "POOLWEB" not in name}
        with (self.folder / "log").open("w") as log:
            agent = subprocess.Popen(command, env=own | (env or {}), stderr=log, **popen)
        self._agents.append(agent)
        return agent

    def start(self, *options, **spawn):
        seen = len(self.server.reports)
        self.agent = self.spawn(*options, **spawn)
        self.server.wait_for(lambda: len(self.server.reports) > seen)
        return self.server.reports[seen]

    def refusal(self, *options, **spawn):
        assert self.spawn(*options, **spawn).wait(PATIENCE) == 1
        assert "Traceback" not in self.log()
        return self.log()

    def crash(self):
        self.agent.kill()
        self.agent.wait()

    def stop(self):
        self.agent.terminate()
        assert self.agent.wait(PATIENCE) == 0

    def log(self):
        return (self.folder / "log").read_text()

    def launch(self, executable, *, want="run", user_number=1, **fields):
        token = next(self._tokens)
        launch = Launch(job="1.0", user_number=user_number, executable=executable, **fields)
        self.server.order(RunOrder(token=token, want=want, launch=launch))
        return token

    def shell(self, script, **fields):
        return self.launch("/bin/sh", arguments=["-c", script], **fields)

    def running(self, script, **fields):
        """Start a script that says `touch ready` when it is; its token and scratch folder."""
        earlier = set(self.scratch.glob("*/ready"))
        token = self.shell(script, **fields)
        [ready] = eventually(lambda: set(self.scratch.glob("*/ready")) - earlier)
        self.server.reaches(token, "running")
        return token, ready.parent

    def helpers(self):
        """The fork server and the supervisors."""
        runs = str(self.state / "runs")
        return [p for p in psutil.process_iter(["cmdline"]) if runs in (p.info["cmdline"] or [])]

    def close(self):
        for agent in self._agents:
            agent.kill()
            agent.wait()
        for process in self.helpers():
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        eventually(lambda: not self.helpers())
        self.server.downloads_allowed.set()
        self.server.shutdown()
        self.server.server_close()
        remove_tree(self.folder)


def release(scratch):
    (scratch / "release").touch()


def processes_in(scratch):
    found = psutil.process_iter(["cwd"])
    return [process for process in found if process.info["cwd"] == str(scratch)]


def survivors(processes):
    return [process for process in processes if is_alive(process)]
