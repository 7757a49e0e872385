"""`submit --wait`, `fetch`, `discard` and `tail`, against `poolweb up`."""

import os
import pty
import signal
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.servers import POOLWEB
from tests.support.waiting import PATIENCE_SECONDS, wait_for


@contextmanager
def started(server, *args, stdout=subprocess.PIPE):
    options = {"env": server.client_env, "cwd": server.work, "stderr": subprocess.PIPE}
    with subprocess.Popen([POOLWEB, *args], stdout=stdout, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {
        path.relative_to(folder).as_posix(): (path.read_text(), os.access(path, os.X_OK))
        for path in files
        if path.stem != "job"
    }


def test_wait_and_fetch_write_the_same_files_and_log(up_server):
    work = up_server.work
    for name in ("run0", "run1"):
        (work / name).mkdir()
    script = (
        "echo out$1; echo err$1 >&2; echo $1 > result; echo tool > tool; chmod +x tool; exit $1"
    )
    lines = ["arguments = $(Process)", "initialdir = run$(Process)", "log = ../all.log"]
    lines += [
        "output = both",
        "error = both",
        'transfer_output_remaps = "result = ../r/$(Process)"',
    ]
    done = up_server.submit_script(script, *lines, count=2, wait=True)

    assert "1 job exited with code 1: 1.1." in done.stderr
    waited = tree(work)
    log, _ = waited.pop("all.log")
    assert waited == {
        **{f"run{n}/both": (f"out{n}\nerr{n}\n", False) for n in (0, 1)},
        **{f"run{n}/tool": ("tool\n", True) for n in (0, 1)},
        **{f"r/{n}": (f"{n}\n", False) for n in (0, 1)},
    }
    copy = up_server.folder / "copy"
    for _ in range(2):
        assert up_server.cli("fetch", "1", "1.0", "--to", str(copy)).stderr == ""
        assert tree(copy) == tree(work)
    assert (work / "all.log").read_text() == log

    assert "2 jobs" in up_server.cli("discard", "1").stdout
    gone = up_server.cli("fetch", "1", check=False)
    assert (gone.returncode, "discarded" in gone.stderr) == (1, True)
    assert tree(copy) == tree(work)

    events = pytest.importorskip("htcondor2").JobEventLog(str(work / "all.log")).events(0)
    ends = {each.proc: each["ReturnValue"] for each in events if "ReturnValue" in each}
    assert ends == {0: 0, 1: 1}


def test_fetch_stays_in_its_folder_and_keeps_jobs_apart(up_server):
    work, outside = up_server.work, up_server.folder / "outside"
    outside.mkdir()
    script = "echo out$1; echo $1 > r.csv; echo far > far; echo linked > linked"
    remaps = f'transfer_output_remaps = "far = {outside}/away; linked = link/linked"'
    done = up_server.submit_script(script, "arguments = $(Process)", remaps, count=2)
    assert "`poolweb fetch 1`" in done.stderr
    wait_for(lambda: up_server.job("1.0")["JobStatus"] == up_server.job("1.1")["JobStatus"] == 4)
    (work / "link").symlink_to(outside)

    done = up_server.cli("fetch", "1", check=False)
    assert (done.returncode, list(outside.iterdir())) == (1, [])
    assert {name: text for name, (text, _) in tree(work).items()} == {
        "1.0.out": "out0\n",
        "1.1.out": "out1\n",
        "r.csv": "0\n",
        "r.1.1.csv": "1\n",
        "away": "far\n",
    }
    for said in ("link is a symbolic link", "is not in the submit folder", "r.1.1.csv"):
        assert said in done.stderr
    assert "Replaced r.csv" in up_server.cli("fetch", "1.1", check=False).stderr


def test_wait_brings_a_held_jobs_streams_and_ctrl_c_leaves_it(up_server):
    work = up_server.work
    (work / "job.sh").write_text("#!/bin/sh\necho oops >&2\n")
    lines = "executable = job.sh\nerror = err\nlog = log\ntransfer_output_files = absent\nqueue\n"
    (work / "job.sub").write_text(lines)
    with started(up_server, "submit", "job.sub", "--wait") as waiting:
        wait_for((work / "err").exists, "the held job's standard error")
        waiting.send_signal(signal.SIGINT)
        said = waiting.communicate(timeout=PATIENCE_SECONDS)[1].decode()
    assert (waiting.returncode, (work / "err").read_text()) == (130, "oops\n")
    assert "absent" in said.partition("Job 1.0 is held: ")[2]
    assert "The jobs go on. `poolweb fetch 1`" in said
    assert "Job was held." in (work / "log").read_text()
    assert up_server.job("1.0")["JobStatus"] == 5


def test_tail_follows_every_run_and_is_exact_only_in_a_pipe(up_server):
    up_server.submit_script(r"printf 'a\033[2J\377\n'; echo e >&2; sleep 600", "hold = true")
    line = b"a\x1b[2J\xff\n"
    assert "has not started" in up_server.cli("tail", "1.0", check=False).stderr
    with started(up_server, "tail", "-f", "1") as following:
        up_server.cli("release", "1")
        assert following.stdout.readline() == line
        assert up_server.cli("tail", "1.0", "--stderr").stdout == "e\n"
        up_server.cli("hold", "1")
        up_server.cli("release", "1")
        assert following.stdout.readline() == line
        up_server.cli("rm", "1")
        rest, said = following.communicate(timeout=PATIENCE_SECONDS)
    assert (following.returncode, rest, b"started again" in said) == (0, b"", True)

    screen, terminal = pty.openpty()
    with started(up_server, "tail", "1.0", stdout=terminal) as shown:
        assert shown.wait(PATIENCE_SECONDS) == 0
    assert os.read(screen, 100).decode() == "a?[2J\N{REPLACEMENT CHARACTER}\r\n"
    os.close(screen)
    os.close(terminal)
