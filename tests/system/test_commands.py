"""The commands, against real processes."""

import os
import signal
import stat

import httpx
import psutil
import pytest

from tests.support.backends import free_port
from tests.support.waiting import wait_for

# Ignores the soft signal, and leaves a grandchild in a session of its own.
STUBBORN = "trap '' TERM; (setsid sleep {0} &); sleep {0}"


def sleepers(marker):
    return [
        each for each in psutil.process_iter(["cmdline"]) if marker in (each.info["cmdline"] or [])
    ]


def unique_seconds():
    return f"600.{free_port()}"


def test_a_batch_runs_and_its_output_comes_back(server):
    (server.work / "in.txt").write_text("carried\n")
    lines = ["arguments = $(Process)", "output = $(Process).out", "error = $(Process).err"]
    script = 'echo "job $1"; cat in.txt; id -u >&2; exit $1'
    server.submit_script(script, *lines, "transfer_input_files = in.txt", count=3, wait=True)

    assert (server.work / "2.out").read_text() == "job 2\ncarried\n"
    assert int((server.work / "2.err").read_text()) != 0
    history = [
        (ad["JobStatus"], ad["ExitCode"], ad["NumJobStarts"]) for ad in server.ads("history")
    ]
    assert history == [(4, 0, 1), (4, 1, 1), (4, 2, 1)]
    assert server.ads("q") == []
    assert [slot["State"] for slot in server.ads("status")] == ["Unclaimed"] * 2
    assert " C " in server.cli("history", "1.2").stdout
    assert "slot2@" in server.cli("status").stdout
    assert "admin@local" in server.cli("userprio").stdout


def test_hold_and_rm_end_the_whole_process_tree(server):
    marker = unique_seconds()
    server.submit_script(STUBBORN.format(marker), count=2)
    wait_for(lambda: len(sleepers(marker)) == 4, "both jobs to start")
    server.cli("hold", "1.0")
    server.cli("rm", "1.1")
    wait_for(lambda: not sleepers(marker), "the processes to end")
    assert [ad["JobStatus"] for ad in server.ads("q") + server.ads("history")] == [5, 3]
    server.cli("release", "1")
    wait_for(lambda: server.job("1.0")["NumJobStarts"] == 2, "the second start")


def test_policy_set_previews_refuses_and_applies(up_server):
    server = up_server
    server.cli("policy", "set", "START=TARGET.ProcId > 99 || SlotID == 1")
    server.submit_script("sleep 600", "batch_name = a\x1b[2Jb", count=2)
    wait_for(lambda: "WaitReason" in server.job("1.1"), "a cycle")
    assert "\x1b" not in server.cli("q").stdout

    assert (
        "Would start: 1 job (1.1)" in server.cli("policy", "set", "START=true", "--dry-run").stdout
    )
    stranding = server.cli("policy", "set", "START=false", check=False)
    assert (stranding.returncode, "--yes" in stranding.stderr) == (1, True)
    broken = server.cli("policy", "set", "START=Cpus > > 1", check=False)
    assert broken.stderr.endswith("  Cpus > > 1\n         ^\n")

    server.cli("policy", "set", "START=true", "--machine", server.ads("status")[0]["Machine"])
    wait_for(lambda: server.job("1.1")["JobStatus"] == 2, "the job to start")
    assert "START = true" in server.cli("policy", "show").stdout


def test_refusals_name_their_cause(up_server):
    (up_server.work / "bad.sub").write_text('executable = /bin/true\n+Owner = "bob"\nqueue\n')
    for args, env, said in [
        (["submit", "bad.sub"], {}, "bad.sub:2: "),
        (["hold", "7.7"], {}, "no job 7.7"),
        (["q", "--pool", "x"], {}, "no pool named"),
        (["q"], {"POOLWEB_TOKEN": "wrong"}, "token"),
        (["q"], {"POOLWEB_URL": f"http://127.0.0.1:{free_port()}"}, "Set POOLWEB_TOKEN"),
        (["up", "--port=0"], {}, "Another `poolweb up`"),
        (["worker"], {}, "REDIS_URL"),
        (["up"], {"DATABASE_URL": "mysql://x"}, "DATABASE_URL must start with"),
    ]:
        done = up_server.cli(*args, env=env, check=False)
        assert (done.returncode, said in done.stderr) == (1, True), done.stderr


def test_a_command_recovers_admin_access(up_server):
    link = up_server.cli("recover-admin", "rescue").stdout.strip()
    assert "password" in httpx.get(link, trust_env=False, follow_redirects=True).text
    assert link.startswith(up_server.url)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_up_stops_cleanly_and_the_next_start_finds_everything(up_server, how):
    marker = unique_seconds()
    up_server.cli("policy", "set", "RANK=7")
    up_server.submit_script(f"sleep {marker}")
    wait_for(lambda: up_server.job("1.0")["NumJobStarts"] == 1, "the job to start")
    family = psutil.Process(up_server.processes["up"].pid).children(recursive=True)

    assert up_server.end("up", how) == 0
    assert psutil.wait_procs(family, timeout=30)[1] == []
    assert "No `poolweb up` is running" in up_server.cli("q", check=False).stderr

    up_server.start()
    wait_for(lambda: up_server.job("1.0")["NumJobStarts"] == 2, "the job to start again")
    assert [slot["Rank"] for slot in up_server.ads("status")] == [7, 7]


@pytest.mark.parametrize("verb", ["retire", "revoke"])
def test_the_machine_of_up_stays_out_until_its_credential_is_removed(up_server, verb):
    def present():
        return [slot for slot in up_server.ads("status") if not slot.get("Absent")]

    up_server.cli(verb, present()[0]["Machine"])
    wait_for(lambda: not present(), "the machine to leave")
    up_server.end("up")
    up_server.start()
    assert present() == []
    assert f"remove {up_server.data}/agent/credential and start again" in up_server.logs()

    up_server.end("up")
    (up_server.data / "agent" / "credential").unlink()
    up_server.start()
    assert len(present()) == 2


def test_a_job_outlives_a_crash_of_up(up_server):
    up_server.submit_script("sleep 5; echo survived")
    wait_for(lambda: up_server.job("1.0")["NumJobStarts"] == 1, "the job to start")
    up_server.end("up", signal.SIGKILL)
    up_server.start()
    wait_for(lambda: up_server.job("1.0")["JobStatus"] == 4, "the job to end")
    assert (up_server.job("1.0")["NumJobStarts"], up_server.output("1.0")) == (1, "survived\n")


def test_up_offers_this_machine_on_loopback_and_keeps_its_secrets_private(new_up_server):
    up_server = new_up_server
    up_server.end("up")
    up_server.start("--host=127.0.0.1")
    (slot,) = wait_for(lambda: up_server.ads("status"))
    assert 1 <= slot["Cpus"] <= os.cpu_count()
    assert slot["PartitionableSlot"]
    sockets = psutil.Process(up_server.processes["up"].pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    for name in (".", "secret-key", "connection.json", "agent/credential"):
        assert stat.S_IMODE((up_server.data / name).stat().st_mode) & 0o077 == 0


def test_a_chunked_body_is_refused_not_read_as_empty(up_server):
    response = up_server.api("PUT", f"uploads/{'0' * 64}", content=iter([b"data"]))
    assert response.status_code == 411


def test_a_submit_made_while_redis_is_down_runs_when_it_is_back(separate_server):
    separate_server.redis.stop()
    separate_server.submit_script("echo late")
    separate_server.redis.start()
    wait_for(lambda: separate_server.output("1.0") == "late\n", "the job to run")
    for part in ("worker", "beat"):  # Celery logs a lost connection with a traceback
        separate_server.end(part)
        (separate_server.folder / f"{part}.log").unlink()
