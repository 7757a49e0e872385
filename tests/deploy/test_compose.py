"""docker-compose.yml, run as plain processes. Only its hosts, ports and paths are changed."""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
import yaml

from tests.support.backends import Postgres, Redis, free_port, kill_family
from tests.support.servers import POOLWEB, SIGN_IN, Server
from tests.support.waiting import PATIENCE_SECONDS, wait_for

TEXT = Path("docker-compose.yml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]
IMAGE_ENV = dict(re.findall(r"^ENV (\w+)=(\S+)", Path("Dockerfile").read_text(), re.MULTILINE))


class Compose(Server):
    def __init__(self, folder, postgres, scratch):
        super().__init__(folder)
        self.dot_env = {
            "POSTGRES_PASSWORD": postgres.password,
            "POOLWEB_JOIN_TOKEN": secrets.token_hex(24),
        }
        redis_port = free_port()
        self.places = {
            "postgres:5432/poolweb": postgres.new_database().rpartition("@")[2],
            "5432": str(postgres.port),
            "redis:6379": f"127.0.0.1:{redis_port}",
            "6379": str(redis_port),
            "web:8000": f"127.0.0.1:{self.port}",
            "8000": str(self.port),
            "0.0.0.0": "127.0.0.1",
            "/var/lib/": f"{folder}/",
            "/var/tmp/": f"{scratch}/",
        }
        self.path = f"{Path(sys.executable).parent}:{Postgres.programs()}:{os.environ['PATH']}"

    def local(self, service, text):
        places = self.places | {"/tmp/": f"{self.folder}/{service}-"}
        text = re.sub("|".join(map(re.escape, places)), lambda it: places[it[0]], text)
        return re.sub(r"\$\{(\w+):([?-])(.*?)\}", self._variable, text)

    def _variable(self, found):
        name, kind, default = found.groups()
        return self.dot_env[name] if kind == "?" else self.dot_env.get(name, default)

    def env_of(self, service):
        variables = IMAGE_ENV | SERVICES[service].get("environment", {})
        return {name: self.local(service, it) for name, it in variables.items()} | {
            "PATH": self.path
        }

    def up(self, service):
        for other, need in SERVICES[service].get("depends_on", {}).items():
            if need["condition"] == "service_healthy":
                self.wait_until_passing(other)
            elif other in self.processes:
                assert self.processes.pop(other).wait(PATIENCE_SECONDS) == 0, self.logs()
        if service != "postgres":  # Its command is the image's own; the test's server stands in.
            command = [self.local(service, word) for word in SERVICES[service]["command"]]
            command += ["--bind", "127.0.0.1"] * (service == "redis")
            self.commands[service] = command, self.env_of(service)
            self.respawn(service)

    def passes(self, service):
        kind, *words = (self.local(service, it) for it in SERVICES[service]["healthcheck"]["test"])
        command = {"CMD": words, "CMD-SHELL": ["sh", "-c", *words]}[kind]
        check = subprocess.run(command, env=self.env_of(service), capture_output=True)
        return check.returncode == 0

    def wait_until_passing(self, service):
        def passes():
            assert service == "postgres" or self.processes[service].poll() is None, self.logs()
            return self.passes(service)

        wait_for(passes, f"{service} to be healthy")


@pytest.fixture
def compose(tmp_path, postgres):
    if not Redis.program():
        pytest.skip("Redis is not installed (no redis-server found)")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        Path(scratch).chmod(0o755)
        compose = Compose(tmp_path, postgres, scratch)
        try:
            yield compose
        finally:
            for process in compose.processes.values():
                kill_family(process)


def test_its_very_commands_run_a_job_and_its_health_checks_tell_the_truth(compose):
    own = ["redis", "web", "worker", "beat", "agent"]
    assert not any(map(compose.passes, own))
    needs = {name: service.get("depends_on", {}) for name, service in SERVICES.items()}
    for service in TopologicalSorter(needs).static_order():
        compose.up(service)
    compose.env = compose.env_of("web")
    compose.token = compose.manage(SIGN_IN).split()[1]
    compose.client_env |= {"POOLWEB_URL": compose.url, "POOLWEB_TOKEN": compose.token}
    small = ["request_memory = 64", "request_disk = 1024"]
    compose.submit_script("echo composed", *small, wait=True)
    assert compose.output("1.0") == "composed\n"
    for service in own:
        compose.wait_until_passing(service)

    compose.submit_script("sleep 600", *small)
    wait_for(lambda: compose.job("2.0")["NumJobStarts"] == 1, "the job to start")
    assert compose.end("agent") == 0
    assert compose.job("2.0")["JobStatus"] == 1

    elsewhere = compose.env_of("worker") | {"POOLWEB_DATA_DIR": str(compose.folder / "other")}
    stray = partial(subprocess.run, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert "not this database's data folder" in stray([POOLWEB, "worker"], env=elsewhere).stderr
    assert "Traceback" not in compose.logs(), compose.logs()

    for service in ("worker", "beat"):
        kill_family(compose.processes[service])
    for pulse in compose.folder.glob("**/*pulse"):
        os.utime(pulse, (pulse.stat().st_mtime - 121,) * 2)
    assert not any(map(compose.passes, ["worker", "beat", "agent"]))


def test_it_publishes_only_the_web_port_and_has_no_default_secret():
    assert {name: it["ports"] for name, it in SERVICES.items() if "ports" in it} == {
        "web": ["127.0.0.1:8000:8000"]
    }
    assert [name for name, it in SERVICES.items() if "healthcheck" not in it] == ["migrate"]
    assert set(re.findall(r"\$\{\w*(?:PASSWORD|TOKEN|KEY)(..)", TEXT)) == {":?"}
    for backend in ("postgres", "redis"):
        assert not set(SERVICES["agent"]["networks"]) & set(SERVICES[backend]["networks"])


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not installed")
def test_docker_compose_accepts_it_only_with_its_secrets():
    config = ["docker-compose", "--env-file", os.devnull, "config", "--quiet"]
    chosen = {"POSTGRES_PASSWORD": "a", "POOLWEB_JOIN_TOKEN": "b"}
    assert subprocess.run(config, env=os.environ | chosen).returncode == 0
    assert b"set it in .env" in subprocess.run(config, capture_output=True).stderr


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_units(tmp_path):
    for unit in Path("deploy").glob("*.service"):
        (tmp_path / unit.name).write_text(re.sub(r"=/opt/\S+", f"={POOLWEB}", unit.read_text()))
    done = subprocess.run(["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
