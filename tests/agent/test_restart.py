"""The upgrade under Compose: the very script and variables, with only the paths changed."""

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import yaml

from tests.agent.machine import AWAIT_RELEASE, eventually, release

SERVICE = yaml.safe_load(Path("docker-compose.yml").read_text())["services"]["agent"]


def stand_in_for_the_index(folder):
    """An environment that has pip and the agent's libraries already."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    (folder / "bin/pip").touch()


def test_the_script_upgrades_the_agent_in_place_and_its_job_runs_on(machine):
    named = SERVICE["environment"]["POOLWEB_AGENT_RESTART_AS"]
    program = Path(named.replace("/var/lib", str(machine.folder)))
    env = {"POOLWEB_AGENT_RESTART_AS": str(program), "POOLWEB_JOIN_TOKEN": "expired"}
    env |= {"POOLWEB_URL": machine.server.url, "POOLWEB_AGENT_DIR": str(machine.state)}
    assert env.keys() == SERVICE["environment"].keys()
    assert "--stop-jobs-on-exit" in SERVICE["command"]
    machine.start("--stop-jobs-on-exit", env=env)
    token, scratch = machine.running(f"echo before; touch ready; {AWAIT_RELEASE}; echo after")

    machine.agent.send_signal(signal.SIGUSR2)
    eventually(lambda: machine.log().count("Offering") == 2)
    assert "starting again as before" in machine.log()

    stand_in_for_the_index(program.parents[1])
    offline = {"PIP_NO_INDEX": "1", "no_proxy": "127.0.0.1"}
    offline["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(["deploy/upgrade-agent.sh"], env=os.environ | env | offline, check=True)
    eventually(lambda: machine.log().count("Offering") == 3)
    assert str(program) in psutil.Process(machine.agent.pid).cmdline()

    release(scratch)
    assert machine.server.result(token).exit_code == 0
    assert machine.server.output(token) == "before\nafter\n"
    # Both earlier fork servers have ended, one idle and one after its job, and left no zombie.
    eventually(lambda: len(psutil.Process(machine.agent.pid).children()) == 1)
    # The container's own end still hands its jobs back.
    token, _ = machine.running("touch ready; sleep 100")
    machine.stop()
    assert machine.server.result(token).kind == "stopped"
