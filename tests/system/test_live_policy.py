"""Slot policy, with real signals to real processes."""

import os
import time

import psutil

from tests.support.waiting import wait_for


def started(server, name, times=1):
    wait_for(lambda: server.job(name)["NumJobStarts"] == times, f"job {name} to start")


def test_the_keyboard_suspends_continues_and_evicts_a_job(separate_server, tmp_path):
    server, keyboard = separate_server, tmp_path / "keyboard"
    keyboard.touch()

    def last_typed(seconds_ago):
        os.utime(keyboard, (time.time() - seconds_ago,) * 2)

    last_typed(9000)
    server.end("node1")
    server.start_agent("desk", f"--console-device={keyboard}")
    policy = ["POLLING_INTERVAL=1", "START=KeyboardIdle > 5000", "IS_OWNER=START =?= false"]
    policy += ["WANT_SUSPEND=true", "SUSPEND=KeyboardIdle < 5000", "CONTINUE=KeyboardIdle > 5000"]
    server.cli("policy", "set", *policy, "PREEMPT=KeyboardIdle < 1000")
    server.submit_script("trap 'echo checkpoint; exit' TERM; while :; do sleep 0.2; done")
    started(server, "1.0")
    family = psutil.Process(server.processes["desk"].pid).children(recursive=True)
    script = next(each for each in family if each.name() == "job.sh")

    last_typed(3000)
    wait_for(lambda: server.job("1.0")["JobStatus"] == 7, "the job to be suspended")
    assert script.status() == psutil.STATUS_STOPPED
    last_typed(9000)
    wait_for(lambda: server.job("1.0")["JobStatus"] == 2, "the job to continue")
    assert script.status() != psutil.STATUS_STOPPED

    last_typed(0)
    wait_for(lambda: server.job("1.0")["JobStatus"] == 1, "the job to be evicted")
    assert server.output("1.0") == "checkpoint\n"
    assert [slot["State"] for slot in server.ads("status")] == ["Owner"] * 2


def test_rank_preempts_stubborn_jobs_which_run_again_afterwards(up_server):
    server = up_server
    server.cli("policy", "set", "RANK=TARGET.JobPrio", "MachineMaxVacateTime=1")
    server.submit_script("trap '' TERM; sleep 600", count=2)
    started(server, "1.1")
    started(server, "1.0")
    server.submit_script("echo urgent", "priority = 10", count=2, wait=True)
    assert [ad["NumJobStarts"] for ad in server.ads("history")] == [1, 1]
    wait_for(lambda: sum(ad["NumJobStarts"] for ad in server.ads("q")) >= 3, "a victim to restart")


def test_rules_drains_priorities_and_config_files_from_the_command_line(up_server):
    server, machine = up_server, up_server.ads("status")[0]["Machine"]
    (server.work / "more").write_text("SYSTEM_PERIODIC_HOLD = NumJobStarts > 0\n")
    (server.work / "config").write_text("include : more\nPERIODIC_EXPR_INTERVAL = 1\nLOG = /x\n")
    assert "config:3: LOG is about" in server.cli("policy", "import", "config").stderr
    assert "SYSTEM_PERIODIC_HOLD = NumJobStarts > 0" in server.cli("policy", "export").stdout
    assert server.ads("userprio", "admin", "--factor=10")[0]["PriorityFactor"] == 10

    server.cli("drain", machine)
    wait_for(lambda: server.ads("status")[0]["State"] == "Drained", "the drain")
    server.submit_script("sleep 600")
    server.cli("resume", machine)
    wait_for(lambda: server.job("1.0").get("HoldReasonCode") == 26, "the pool's rule")
