import os
import signal

from tests.support.servers import UpServer
from tests.support.waiting import wait_for

ENROL = """
from matchmaking.models import Pool
from matchmaking.services.machines.enrolment import machine_enrol
print(machine_enrol(pool=Pool.objects.get(), name="node1"))
"""
ON_NODE = 'requirements = Machine == "node1"'


def test_a_pool_moves_from_sqlite_to_postgresql_under_a_running_job(tmp_path, postgres):
    server, state = UpServer(tmp_path / "up"), tmp_path / "node1"
    archive = server.work / "pool.tar.gz"
    try:
        server.start()
        state.mkdir(mode=0o700)
        (state / "credential").write_text(server.manage(ENROL))
        options = [f"--url={server.url}", f"--state-dir={state}", "--slots=2"]
        server.spawn("node1", "agent", *options, "--stop-jobs-on-exit")
        until_told = "trap 'echo done; exit' USR1; echo $$; while sleep 0.1; do :; done"
        server.submit_script(until_told, ON_NODE)
        pid = wait_for(lambda: "".join(it.read_text() for it in state.glob("runs/*/stdout")))
        wait_for(lambda: server.job("1.0")["NumJobStarts"] == 1, "the job to start")

        assert "Another `poolweb up`" in server.cli("restore", "job.sub", check=False).stderr
        server.end("up")
        server.cli("backup", archive.name)
        assert archive.stat().st_mode & 0o777 == 0o600
        assert "exists" in server.cli("backup", archive.name, check=False).stderr

        old_key, server.data = (server.data / "secret-key").read_text(), tmp_path / "new"
        moved = {"DATABASE_URL": postgres.new_database(), "POOLWEB_DATA_DIR": str(server.data)}
        server.env = server.client_env = server.env | moved
        assert "Jobs running then: 1." in server.cli("restore", archive.name).stdout
        assert (server.data / "secret-key").read_text() == old_key
        server.start()
        os.kill(int(pid), signal.SIGUSR1)
        wait_for(lambda: server.job("1.0")["JobStatus"] == 4, "the old job to end")
        assert (server.job("1.0")["NumJobStarts"], server.output("1.0")) == (1, f"{pid}done\n")

        server.submit_script("echo new", ON_NODE, wait=True)
        assert server.output("2.0") == "new\n"
    finally:
        server.stop()
    assert "Traceback" not in server.logs(), server.logs()
