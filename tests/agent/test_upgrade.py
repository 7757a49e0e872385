"""The agent as a server hands it out, replaced while it has a job."""

import io
import json
import shutil
import sys
import sysconfig
import zipfile
from contextlib import closing
from importlib.metadata import version

from matchmaking.formats.protocol import Orders
from poolweb.agent.run_folder import Outcome, RunFolder, Status
from poolweb.agent_package import wheel
from tests.agent.machine import AWAIT_RELEASE, Machine, release, survivors

# As the command `poolweb-agent` does. With -S, the checkout is not on the path.
ENTRY = "import sys; from poolweb.cli.agent import agent; agent(sys.argv[4:])"
NEXT_VERSION = "99.0"


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def install_next_version(folder):
    """It has a new field in the record that supervisors write."""
    zipfile.ZipFile(io.BytesIO(wheel())).extractall(folder)
    replace_in(next(folder.glob("*.dist-info/METADATA")), version("poolweb"), NEXT_VERSION)
    records = folder / "poolweb/agent/run_folder.py"
    replace_in(records, "class Status:\n", "class Status:\n    novelty: int = 7\n")


def test_an_upgrade_keeps_jobs_running_and_the_new_agent_delivers_them(tmp_path):
    program = tmp_path / "program"
    zipfile.ZipFile(io.BytesIO(wheel())).extractall(program)
    env = {"PYTHONPATH": f"{program}:{sysconfig.get_path('purelib')}"}
    with closing(Machine(python=(sys.executable, "-S", "-P", "-c", ENTRY))) as machine:
        assert machine.start(env=env).hardware.agent_version == version("poolweb")
        script = f"echo before; touch ready; {AWAIT_RELEASE}; echo after | tee made; exit 3"
        token, scratch = machine.running(script)
        old_helpers = machine.helpers()
        assert len(old_helpers) == 2
        assert all(str(program) in " ".join(each.cmdline()) for each in old_helpers)

        shutil.rmtree(program)
        # Midway, with no files at all, the old agent still runs a whole job.
        assert machine.server.output(machine.shell("echo midway")) == "midway\n"
        install_next_version(program)
        machine.stop()
        assert machine.start(env=env).hardware.agent_version == NEXT_VERSION
        assert survivors(old_helpers) == old_helpers
        machine.server.want(token, "suspend")
        machine.server.reaches(token, "suspended")
        machine.server.want(token, "run")
        release(scratch)

        result = machine.server.result(token)
        assert (result.kind, result.exit_code) == ("exited", 3)
        assert machine.server.output(token) == "before\nafter\n"
        assert machine.server.outputs(token)["made"] == b"after\n"
        assert machine.server.output(machine.shell("echo new")) == "new\n"
        assert (machine.state / "supervisors.log").read_text() == ""


def test_an_older_agent_reads_what_later_supervisors_and_servers_write(tmp_path):
    later = {"novelty": 7}
    (tmp_path / "identity.json").write_text(json.dumps({"token": "t", "scratch": "/s"} | later))
    (tmp_path / "status.json").write_text(json.dumps({"outcome": {"kind": "lost"} | later} | later))
    assert RunFolder(tmp_path).read_identity().token == "t"
    assert RunFolder(tmp_path).read_status() == Status(outcome=Outcome("lost"))
    orders = {"runs": [{"token": "t", "want": "run"} | later], "lease_seconds": 1}
    assert Orders.model_validate(orders | later | {"report_seconds": 1}).runs[0].want == "run"
