"""Promises 3, 4 and 5, on real processes."""

import signal
import time
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

import httpx
import pytest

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
# Long enough for a machine under load to renew.
LEASE = 8


def uptime():
    return float(Path("/proc/uptime").read_text().split()[0])


def test_jobs_outlast_short_outages_and_full_disks():
    require("mount")
    with ExitStack() as stack:
        folder = stack.enter_context(open_folder())
        data, scratch, state = (
            stack.enter_context(small_disk(folder / name)) for name in ("data", "scratch", "node1")
        )
        rig = stack.enter_context(Rig(folder))
        rig.start_agent("node1", f"--scratch-dir={scratch}")
        browser = stack.enter_context(closing(rig.signed_in()))
        outlast_restarts(rig, browser)
        outlast_a_full_server(rig, browser, data)
        outlast_a_full_machine(rig, browser, scratch, state)
        assert "Traceback" not in (folder / "web.log").read_text()


def outlast_restarts(rig, browser):
    rig.submit_recorder("steady")
    rig.wait_for_runs("steady")
    assert "1 of 1" in rig.cli("leases", "12h").stdout

    rig.redis.process.send_signal(signal.SIGSTOP)
    rig.sql("UPDATE matchmaking_pool SET ticked_at = now() - interval '1 minute'")
    wait_for(lambda: is_paused(rig, browser), "the banner")
    assert "Matching is paused" in rig.submit_script("echo queued").stderr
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
    assert rig.wait_for_status("1.0", COMPLETED)["NumJobStarts"] == 1
    rig.wait_for_status("2.0", COMPLETED)
    assert (rig.output("1.0"), rig.output("2.0")) == ("done\n", "queued\n")


def is_paused(rig, browser):
    """Spares the test the half minute that the banner waits."""
    rig.sql("UPDATE matchmaking_pool SET ticked_at = now() - interval '1 minute'")
    return "Matching is paused" in browser.get(OVERVIEW).text


def outlast_a_full_server(rig, browser, data):
    rig.submit_recorder("writer", then="echo kept; head -c 900000 /dev/zero > result")
    rig.wait_for_runs("writer")
    filler = fill(data)
    assert "disk is full, so it refuses files" in browser.get(OVERVIEW).text
    rig.finish("writer")
    wait_for(lambda: rig.sql("SELECT refused_file_at FROM matchmaking_serverpulse")[0][0])
    (rig.work / "job.sh").write_text("#!/bin/sh\necho new\n")
    refused = rig.cli("submit", "job.sub", check=False)
    assert (refused.returncode, "server's disk is full" in refused.stderr) == (1, True)
    assert rig.job("3.0")["JobStatus"] == RUNNING
    filler.unlink()
    assert rig.wait_for_status("3.0", COMPLETED)["NumJobStarts"] == 1
    assert rig.output("3.0") == "kept\n"


def outlast_a_full_machine(rig, browser, scratch, state):
    # Each job ignores that its write fails.
    for job, disk, write in (("4.0", scratch, "echo x > result"), ("5.0", state, "echo x")):
        rig.submit_recorder(job, then=f"{write}; echo whole")
        rig.wait_for_runs(job)
        filler = fill(disk)
        rig.finish(job)
        rig.wait_for_status(job, IDLE)
        wait_for(lambda: "1 machine is out of disk space" in browser.get(OVERVIEW).text)
        filler.unlink()
        assert rig.wait_for_status(job, COMPLETED)["ExitCode"] == 0
        assert rig.output(job).endswith("whole\n")


def test_a_cut_off_machine_ends_its_jobs_before_they_run_elsewhere(postgres):
    require("ip", "nsenter")
    with open_folder() as folder, Cable() as cable, Rig(folder, postgres, host=cable.near) as rig:
        rig.set_lease(LEASE)
        names = ["alive", "dead", "frozen"]
        for name in names:
            rig.start_agent(name, slots=1, prefix=cable.prefix, wait=False)
        for name in names:
            rig.submit_recorder(name, f'requirements = Machine == "{name}" || Machine == "spare"')
        for name in names:
            rig.wait_for_runs(name)
        rig.start_agent("spare", slots=3)
        ((token,),) = rig.sql(
            "SELECT token FROM matchmaking_run WHERE slot_name LIKE '%@dead' AND ended_at IS NULL"
        )
        runs_before = {name: len(rig.lives(name)) for name in names}

        cable.cut()
        rig.kill("dead")
        rig.processes["frozen"].send_signal(signal.SIGSTOP)
        try:
            for name in names:
                rig.wait_for_runs(name, runs_before[name] + 1)
        finally:
            rig.processes["frozen"].send_signal(signal.SIGCONT)
            cable.mend()

        rig.revive("dead")
        credential = (folder / "dead" / "credential").read_text().strip()
        late = httpx.put(
            f"{rig.url}/api/agent/runs/{token}/stdout",
            content=b"late",
            headers={"Authorization": f"Bearer {credential}"},
            trust_env=False,
        )
        assert (late.status_code, late.json()) == (404, {"error": "The run is over."})
        wait_for(lambda: not any((folder / "dead" / "runs").iterdir()), "its late report")
        for number, name in enumerate(names, 1):
            assert rig.job(f"{number}.0")["RemoteHost"].endswith("@spare")
            rig.finish(name)
            assert rig.wait_for_status(f"{number}.0", COMPLETED)["ExitCode"] == 0
            assert all(old[1] < new[0] for old, new in pairwise(rig.lives(name)))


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


@pytest.mark.long
def test_a_machine_without_a_tool_costs_a_waiting_submit_no_job(postgres):
    require("unshare", "mount")
    with open_folder() as folder, Rig(folder, postgres) as rig:
        (folder / "tools").mkdir()
        (folder / "tools" / "needed").touch()
        hide = f'mount -t tmpfs tmpfs {folder}/tools && exec "$@"'
        rig.start_agent("hole", prefix=["unshare", "--mount", "sh", "-c", hide, "sh"])
        rig.start_agent("good")
        script = f"[ -e {folder}/tools/needed ] || exit 127; sleep 1; echo well"
        done = rig.submit_script(script, "output = $(Process).out", count=20, wait=True)
        assert "exited with code" not in done.stderr
        assert [path.read_text() for path in rig.work.glob("*.out")] == ["well\n"] * 20
        with closing(rig.signed_in()) as browser:
            assert "1 machine is failing jobs" in browser.get(OVERVIEW).text
