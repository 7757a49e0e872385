"""Machines come and go around a real `poolweb up`."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from poolweb.api.long_poll import HOLD_SECONDS
from tests.support.servers import UpServer
from tests.support.waiting import PATIENCE_SECONDS, wait_for


def machines(server):
    listed = server.api("GET", "pools/main/machines").json()["items"]
    return {each["name"]: each["status"] for each in listed}


def start_agent(server, part, token):
    options = [f"--url={server.url}", "--name=n1", f"--state-dir={server.folder / part}"]
    server.spawn(part, "agent", *options, env=server.env | {"POOLWEB_JOIN_TOKEN": token})


def test_a_machine_joins_is_revoked_reimaged_and_retired(up_server):
    server = up_server
    [own] = machines(server)
    made = server.cli("join-token", "create", "--uses=2", "--label=rack 3")
    assert f"poolweb up --host 0.0.0.0 --port {server.port}" in made.stderr
    start_agent(server, "first", made.stdout)
    wait_for(lambda: machines(server).get("n1") == "up", "the machine")
    start_agent(server, "second", made.stdout)
    wait_for(lambda: "n1 is in the pool" in server.logs(), "the namesake to be kept waiting")

    headers = {"Authorization": f"Bearer {(server.folder / 'first/credential').read_text()}"}

    def poll():
        url = f"{server.url}/api/agent/wait"
        return httpx.get(url, headers=headers, trust_env=False, timeout=2 * max(HOLD_SECONDS))

    with ThreadPoolExecutor() as threads:
        held = threads.submit(poll)
        assert "shut out" in server.cli("revoke", "n1").stdout
        assert server.processes.pop("first").wait(PATIENCE_SECONDS) == 1
        # It is called to report, or refused if it came after the revocation.
        assert held.result().status_code in (200, 401)
    assert poll().status_code == 401
    wait_for(lambda: machines(server)["n1"] == "up", "the reimaged machine")
    assert not (server.folder / "second/join-key").exists()
    [token] = server.ads("join-token", "list")
    assert (token["status"], token["uses"], token["used_by"]) == ("used up", 2, "n1")

    assert server.cli("retire", "n1").stdout == "n1 is retired.\n"
    assert server.processes.pop("second").wait(PATIENCE_SECONDS) == 1
    start_agent(server, "third", server.api("POST", "pools/main/join-tokens").json()["token"])
    server.api("POST", f"pools/main/machines/{own}/revoke")
    wait_for(lambda: server.logs().count("refused this machine's") == 3, "its own agent's end")
    server.cli("join-token", "revoke", str(token["id"]))
    wait_for(lambda: machines(server) == {own: "revoked", "n1": "up"}, "the name's next owner")
    # The long poll of n1 is still held, and must leave no traceback in the log.
    assert server.end("up") == 0


@pytest.mark.long
def test_the_command_installs_an_agent_that_runs_a_job_and_can_be_upgraded(tmp_path):
    """It needs curl, and a package index for pip."""
    server = UpServer(tmp_path / "up")
    server.env["POOLWEB_PUBLIC_URL"] = "http://pool.example"
    agent = None
    try:
        server.start()
        command = server.api("POST", "pools/main/join-tokens").json()["command"]
        command = command.replace("http://pool.example", server.url)
        command += f" --name n1 --install-dir {tmp_path}/program --state-dir {tmp_path}/state"
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        shell = {"shell": True, "cwd": tmp_path, "env": os.environ | {"PATH": path}}
        agent = subprocess.Popen(f"{command} --stop-jobs-on-exit", start_new_session=True, **shell)
        wait_for(lambda: (tmp_path / "program/bin/poolweb-agent").exists(), "the installation")
        wait_for(lambda: machines(server).get("n1") == "up", "the machine")
        server.submit_script("echo hello", 'requirements = Machine == "n1"', wait=True)
        assert server.output("1.0") == "hello\n"

        module = next(tmp_path.glob("program/lib/*/site-packages/poolweb/agent/main.py"))
        module.write_text("# an old version")
        upgrade = [word for word in command.split() if "POOLWEB_JOIN_TOKEN" not in word]
        subprocess.run(" ".join([*upgrade, "--install-only"]), check=True, **shell)
        assert "class Agent" in module.read_text()
    finally:
        if agent:
            os.killpg(agent.pid, signal.SIGTERM)
            agent.wait()
        server.stop()
