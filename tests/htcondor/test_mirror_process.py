"""The commands, and the mirror's own process under web, worker and beat."""

import json
from contextlib import suppress

import psutil
import pytest

from tests.support.htcondor import HOSTS
from tests.support.servers import SeparateServer
from tests.support.waiting import wait_for


@pytest.fixture
def server(tmp_path, condor, postgres):
    server = SeparateServer(tmp_path / "separate", postgres)
    try:
        server.start(agent=None)
        yield server
    finally:
        server.stop()
    assert "Traceback" not in server.logs(), server.logs()


def test_a_frozen_schedd_stops_no_other_and_disconnecting_ends_the_process(server, condor):
    def queued():
        jobs = server.api("GET", "pools/campus/jobs").json()["items"]
        return sorted(each["GlobalJobId"].partition("#")[0] for each in jobs)

    def mirrors():
        for child in psutil.Process(server.processes["worker"].pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "run_mirror" in child.cmdline():
                    yield child

    condor.submit("hold = true", node="node2")
    (server.work / "token").write_text(condor.token)
    connected = server.cli("connect", "campus", condor.collector, "--token-file", "token")
    assert "works    Read jobs" in connected.stdout
    server.cli("connection", "set", "--pool", "campus", "--refresh-seconds", "2")
    wait_for(lambda: queued() == [HOSTS[1]], "the first reading")

    with condor.frozen("schedd", "node2"):
        server.api("POST", "pools/campus/connection/check").raise_for_status()
        condor.submit("hold = true")
        wait_for(lambda: queued() == list(HOSTS), "the other schedd's job")

    shown = json.loads(server.cli("connection", "show", "--pool", "campus", "--json").stdout)
    assert (shown["identity"], shown["allows_actions"]) == ("poolweb@example.org", False)
    running = list(mirrors())
    assert running
    server.cli("connection", "delete", "--pool", "campus", "--yes")
    wait_for(lambda: not any(each.is_running() for each in running), "the mirror's process to end")
    assert condor.token.rpartition(".")[2] not in server.logs()
