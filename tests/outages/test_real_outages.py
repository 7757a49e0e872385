"""Promises 3, 4 and 5, on real processes."""

import select
import signal
import socket
import time
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

import httpx
import pytest

from poolweb.api.long_poll import POLLS_TO_A_MACHINE
from tests.outages.rigs import (
    COMPLETED,
    IDLE,
    RUNNING,
    Cable,
    Rig,
    fill,
    open_folder,
    require,
    small_disk,
)
from tests.support.waiting import wait_for

OVERVIEW = "/pools/main/"
# Long enough for a machine under load to renew. Reports and rests shorten with it.
LEASE = 8
CUT_OFF = ("alive", "dead", "frozen")


def uptime():
    return float(Path("/proc/uptime").read_text().split()[0])


def test_no_outage_or_broken_machine_costs_a_job():
    """One test, since the server is slow to start."""
    require("mount", "ip", "nsenter", "unshare")
    with ExitStack() as stack:
        folder, cable = stack.enter_context(open_folder()), stack.enter_context(Cable())
        data, scratch, state = (
            stack.enter_context(small_disk(folder / name)) for name in ("data", "scratch", "node1")
        )
        rig = stack.enter_context(Rig(folder, host=cable.near))
        rig.start_agent("node1", f"--scratch-dir={scratch}", slots=3)
        browser = stack.enter_context(closing(rig.signed_in()))
        refuse_a_machine_more_polls_than_it_needs(rig)
        outlast_a_full_server(rig, browser, data)
        rig.set_lease(LEASE)
        outlast_a_full_machine(rig, browser, scratch, state)
        run_again_after_an_outage_longer_than_the_lease(rig)

        (folder / "tools").mkdir()
        (folder / "tools" / "needed").touch()
        hide = f'mount -t tmpfs tmpfs {folder}/tools && exec "$@"'
        without_tools = [*cable.prefix, "unshare", "--mount", "sh", "-c", hide, "sh"]
        for name in CUT_OFF:
            prefix = without_tools if name == "alive" else cable.prefix
            rig.start_agent(name, slots=1, prefix=prefix, wait=False)
        end_on_a_cut_off_machine_before_running_elsewhere(rig, cable)
        rig.end_together(["dead", "frozen"])
        outlast_a_machine_without_a_tool(rig, browser, "alive")
        rig.end("alive")
        outlast_restarts(rig, browser)
        assert "Traceback" not in (folder / "web.log").read_text()


def refuse_a_machine_more_polls_than_it_needs(rig):
    credential = (rig.folder / "node1" / "credential").read_text().strip()
    head = f"GET /api/agent/wait HTTP/1.1\r\nAuthorization: Bearer {credential}\r\n\r\n"

    def first_answer():
        with ExitStack() as stack:
            polls = [
                stack.enter_context(socket.create_connection((rig.host, rig.port)))
                for _ in range(POLLS_TO_A_MACHINE + 1)
            ]
            for poll in polls:
                poll.sendall(head.encode())
            return select.select(polls, [], [])[0][0].recv(12)

    # While the machine has orders, every poll is answered at once.
    wait_for(lambda: first_answer().endswith(b"429"), "a poll to be refused")


def outlast_restarts(rig, browser):
    rig.set_lease(3600)
    steady = rig.submit_recorder("steady")
    rig.wait_for_runs("steady")
    assert "1 of 1" in rig.cli("leases", "12h").stdout

    rig.redis.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: is_paused(rig, browser), "the banner")
    said = rig.submit_script("echo queued")
    assert "Matching is paused" in said.stderr
    queued = f"{said.stdout.split()[-1]}0"
    rig.kill("redis")
    assert is_paused(rig, browser)

    rig.kill("postgres")
    page = browser.get(OVERVIEW)
    assert (page.status_code, "cannot use its database" in page.text) == (503, True)
    rig.kill("web")
    seen = uptime()
    wait_for(lambda: rig.lives("steady")[-1][1] > seen, "the job to run on")
    rig.finish("steady")
    for part in ("postgres", "redis", "web"):
        rig.revive(part)
    assert rig.wait_for_status(steady, COMPLETED)["NumJobStarts"] == 1
    rig.wait_for_status(queued, COMPLETED)
    assert (rig.output(steady), rig.output(queued)) == ("done\n", "queued\n")


def is_paused(rig, browser):
    """Spares the test the half minute that the banner waits."""
    rig.sql("UPDATE matchmaking_pool SET ticked_at = now() - interval '1 minute'")
    return "Matching is paused" in browser.get(OVERVIEW).text


def run_again_after_an_outage_longer_than_the_lease(rig):
    long, short = rig.submit_recorder("long"), rig.submit_recorder("short")
    rig.wait_for_runs("long")
    rig.wait_for_runs("short")
    rig.kill("web")
    rig.finish("short")
    wait_for(lambda: not rig.is_running("long"), "the lease to end the job")
    before = {name: len(rig.lives(name)) for name in ("long", "short")}
    rig.revive("web")
    rig.wait_for_status(short, COMPLETED)
    assert (rig.output(short), len(rig.lives("short"))) == ("done\n", before["short"])
    rig.wait_for_runs("long", before["long"] + 1)
    rig.finish("long")
    assert rig.wait_for_status(long, COMPLETED)["NumJobStarts"] > before["long"]
    assert rig.job(short)["NumJobStarts"] == before["short"]
    assert all(old[1] < new[0] for old, new in pairwise(rig.lives("long")))


def outlast_a_full_server(rig, browser, data):
    job = rig.submit_recorder("writer", then="echo kept; head -c 900000 /dev/zero > result")
    rig.wait_for_runs("writer")
    filler = fill(data)
    assert "disk is full, so it refuses files" in browser.get(OVERVIEW).text
    rig.finish("writer")
    wait_for(lambda: rig.sql("SELECT refused_file_at FROM matchmaking_serverpulse")[0][0])
    (rig.work / "job.sh").write_text("#!/bin/sh\necho new\n")
    (rig.work / "job.sub").write_text("executable = job.sh\nqueue\n")
    refused = rig.cli("submit", "job.sub", check=False)
    assert (refused.returncode, "server's disk is full" in refused.stderr) == (1, True)
    assert rig.job(job)["JobStatus"] == RUNNING
    filler.unlink()
    assert rig.wait_for_status(job, COMPLETED)["NumJobStarts"] == 1
    assert rig.output(job) == "kept\n"


def outlast_a_full_machine(rig, browser, scratch, state):
    # Each job ignores that its write fails.
    for name, disk, write in (("files", scratch, "echo x > result"), ("streams", state, "echo x")):
        job = rig.submit_recorder(name, then=f"{write}; echo whole")
        rig.wait_for_runs(name)
        filler = fill(disk)
        rig.finish(name)
        rig.wait_for_status(job, IDLE)
        wait_for(lambda: "1 machine is out of disk space" in browser.get(OVERVIEW).text)
        filler.unlink()
        assert rig.wait_for_status(job, COMPLETED)["ExitCode"] == 0
        assert rig.output(job).endswith("whole\n")


def end_on_a_cut_off_machine_before_running_elsewhere(rig, cable):
    rig.sql("UPDATE matchmaking_machine SET drain = 'finish' WHERE name = 'node1'")
    jobs = {
        name: rig.submit_recorder(name, f'requirements = Machine == "{name}" || Machine == "node1"')
        for name in CUT_OFF
    }
    for name in CUT_OFF:
        rig.wait_for_runs(name)
    rig.api("POST", "pools/main/machines/node1/resume").raise_for_status()
    ((token,),) = rig.sql(
        "SELECT token FROM matchmaking_run WHERE slot_name LIKE '%@dead' AND ended_at IS NULL"
    )
    runs_before = {name: len(rig.lives(name)) for name in CUT_OFF}

    cable.cut()
    rig.kill("dead")
    rig.processes["frozen"].send_signal(signal.SIGSTOP)
    try:
        for name in CUT_OFF:
            rig.wait_for_runs(name, runs_before[name] + 1)
    finally:
        rig.processes["frozen"].send_signal(signal.SIGCONT)
        cable.mend()

    rig.revive("dead")
    credential = (rig.folder / "dead" / "credential").read_text().strip()
    late = httpx.put(
        f"{rig.url}/api/agent/runs/{token}/stdout",
        content=b"late",
        headers={"Authorization": f"Bearer {credential}"},
        trust_env=False,
    )
    assert (late.status_code, late.json()) == (404, {"error": "The run is over."})
    wait_for(lambda: not any((rig.folder / "dead" / "runs").iterdir()), "its late report")
    for name, job in jobs.items():
        assert rig.job(job)["RemoteHost"].endswith("@node1")
        rig.finish(name)
    for name, job in jobs.items():
        assert rig.wait_for_status(job, COMPLETED)["ExitCode"] == 0
        assert all(old[1] < new[0] for old, new in pairwise(rig.lives(name)))


def outlast_a_machine_without_a_tool(rig, browser, hole):
    """Jobs elsewhere wait for five to have failed there, however slow the machine is."""
    failures = rig.records / "failures"
    failures.touch()
    failures.chmod(0o666)
    script = (
        f"[ -e {rig.folder}/tools/needed ] || {{ echo >> {failures}; exit 127; }}\n"
        f"until [ $(wc -l < {failures}) -ge 5 ]; do sleep 0.1; done; echo well"
    )
    done = rig.submit_script(script, "output = $(Process).out", count=8, wait=True)
    assert "exited with code" not in done.stderr
    assert [path.read_text() for path in rig.work.glob("*.out")] == ["well\n"] * 8
    assert "1 machine is failing jobs" in browser.get(OVERVIEW).text
    assert rig.sql("SELECT name FROM matchmaking_machine WHERE fault <> ''") == [(hole,)]


@pytest.mark.long
@pytest.mark.parametrize("part", ["web", "postgres", "redis"])
def test_an_outage_on_each_side_of_the_lease(part):
    require()
    with open_folder() as folder, Rig(folder) as rig:
        rig.set_lease(30)
        rig.start_agent("node1")
        for name in ("long", "short"):
            rig.submit_recorder(name)
            rig.wait_for_runs(name)
        rig.kill(part)
        time.sleep(10)
        rig.revive(part)
        time.sleep(25)
        assert [len(rig.lives(name)) for name in ("long", "short")] == [1, 1]

        rig.kill(part)
        rig.finish("short")
        time.sleep(45)
        is_running = uptime() - rig.lives("long")[-1][1] < 5
        assert is_running == (part == "redis")
        rig.revive(part)
        assert rig.wait_for_status("2.0", COMPLETED)["NumJobStarts"] == 1
        rig.wait_for_runs("long", 1 if is_running else 2)
        rig.finish("long")
        assert rig.wait_for_status("1.0", COMPLETED)["NumJobStarts"] == len(rig.lives("long"))
        assert all(old[1] < new[0] for old, new in pairwise(rig.lives("long")))
