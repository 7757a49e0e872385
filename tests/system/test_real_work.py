"""A researcher's batches, from submit file to results."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.proxy import CountingProxy
from tests.support.waiting import wait_for

SYSTEM_PYTHON = "/usr/bin/python3"

ANALYSE = """\
#!/bin/sh
# Sums the rows of one group, and says where it ran.
sleep 0.5
mkdir results
awk -F, -v group="$1" '$1 == group { sum += $2 } END { print sum }' data/table.csv > results/sum
cat - > results/note
echo "group $1 on $2"
"""
BATCH = """\
executable = analyse.sh
arguments = $(Process) $$(Machine)
input = note.txt
transfer_input_files = data
transfer_output_files = results/sum, results/note
transfer_output_remaps = "sum = sums/$(Process).txt; note = notes/$(Process).txt"
output = out/$(Process).txt
log = batch.log
queue 20
"""


def test_a_batch_comes_back_from_two_agents_that_each_fetched_its_input_once(separate_server):
    server, work = separate_server, separate_server.work
    server.end("node1")
    with CountingProxy(server.port) as proxy:
        for name in ("left", "right"):
            server.start_agent(name, f"--url={proxy.url}")
        (work / "data").mkdir()
        rows = (f"{number % 20},{number}\n" for number in range(100_000))
        (work / "data/table.csv").write_text("".join(rows))
        for name, text in {"analyse.sh": ANALYSE, "job.sub": BATCH, "note.txt": "hello\n"}.items():
            (work / name).write_text(text)
        server.cli("submit", "job.sub", "--wait")
        for name in ("left", "right"):
            server.end(name)

    machines = set()
    for group in range(20):
        assert int((work / f"sums/{group}.txt").read_text()) == sum(range(group, 100_000, 20))
        assert (work / f"notes/{group}.txt").read_text() == "hello\n"
        machines.add((work / f"out/{group}.txt").read_text().removeprefix(f"group {group} on "))
    assert machines == {"left\n", "right\n"}
    assert sorted(proxy.downloads.values()) == [2, 2, 2]  # the script, the table and the note

    htcondor = pytest.importorskip("htcondor2")
    events = list(htcondor.JobEventLog(str(work / "batch.log")).events(0))
    ended = [each for each in events if each.type == htcondor.JobEventType.JOB_TERMINATED]
    assert sorted((each.proc, each["ReturnValue"]) for each in ended) == [(n, 0) for n in range(20)]


@pytest.fixture
def shared_folder():
    """A folder that only its account can use: another one than ours, if we are root."""
    account = pwd.getpwnam("daemon") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
    if not Path(SYSTEM_PYTHON).exists():
        pytest.skip(f"{SYSTEM_PYTHON} is not installed")
    folder = Path(tempfile.mkdtemp(prefix="poolweb-shared-"))
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    os.chown(folder, account.pw_uid, account.pw_gid)
    yield folder, account
    shutil.rmtree(folder)


def test_a_batch_runs_from_a_virtual_environment_on_a_shared_folder(up_server, shared_folder):
    folder, account = shared_folder
    (next(folder.glob("venv/lib/*/site-packages")) / "lab.py").write_text("ANSWER = 42\n")
    script = "import lab, os, pathlib, sys\n"
    script += (
        "pathlib.Path(f'result{sys.argv[1]}').write_text(f'{lab.ANSWER} {os.environ[\"LAB\"]}')\n"
    )
    (folder / "work.py").write_text(script + "print(sys.prefix)\n")
    lines = [f"executable = {folder}/venv/bin/python", "transfer_executable = false"]
    lines += ["should_transfer_files = NO", f"initialdir = {folder}", "getenv = LAB"]
    lines += ["arguments = work.py $(Process)", "output = $(Process).out", "queue 3"]
    (up_server.work / "job.sub").write_text("\n".join(lines))
    assert "an admin must" in up_server.cli("submit", "job.sub", check=False).stderr

    up_server.manage(f"User.objects.update(unix_account={account.pw_name!r})")
    up_server.cli("policy", "set", "FILESYSTEM_DOMAIN=lab.example.org")
    up_server.cli("submit", "job.sub", "--wait", env={"LAB": "tides"})

    for number in range(3):
        result, output = folder / f"result{number}", folder / f"{number}.out"
        assert (result.read_text(), output.read_text()) == ("42 tides", f"{folder}/venv\n")
        assert result.stat().st_uid == output.stat().st_uid == account.pw_uid
    assert up_server.output("1.0") == f"{folder}/venv\n"


def test_failures_hold_the_job_with_htcondors_code_and_a_sentence(up_server):
    server = up_server
    hog = "x=$(head -c 150000000 /dev/zero | tr '\\0' x); sleep {}"
    server.submit_script("echo forgot", "transfer_output_files = result.csv")
    server.submit_script("ln -s /etc/passwd secret", "transfer_output_files = secret")
    server.submit_script(hog.format(600), "request_memory = 40 MB")
    server.cli("policy", "set", "JOB_DEFAULT_REQUESTMEMORY=40")
    server.submit_script(hog.format(2))
    (server.work / "job.sh").write_bytes(b"#!/bin/sh\r\necho hi\r\n")
    server.cli("submit", "job.sub")

    wait_for(lambda: all(ad["JobStatus"] == 5 for ad in server.ads("q")), "the jobs to fail")
    held = server.ads("q")
    assert [ad["HoldReasonCode"] for ad in held] == [12, 12, 34, 6]
    for ad, said in zip(held, ["result.csv", "secret", "Raise its memory", "CRLF"], strict=True):
        assert said in ad["HoldReason"]
    (unlimited,) = server.ads("history")
    assert (unlimited["ExitCode"], unlimited["MemoryUsage"] > 100) == (0, True)
