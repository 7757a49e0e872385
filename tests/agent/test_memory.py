import re
import shutil

import pytest

from tests.agent.machine import AWAIT_RELEASE, eventually, processes_in, release

# Unlike the tests' own Python, this one is within reach of jobs' accounts.
PYTHON = shutil.which("python3", path="/usr/local/bin:/usr/bin")
needs_python = pytest.mark.skipif(PYTHON is None, reason="the system has no python3")


def hog(megabytes):
    """dd keeps its full buffer, because nothing reads it."""
    return f"dd if=/dev/zero bs={megabytes}M count=1 | sleep 100"


def test_processes_that_together_pass_the_limit_are_killed_and_told_why(busy):
    token = busy.shell(f"echo begun; {hog(40)} & (setsid {hog(40)} &); wait", memory_limit_mb=60)
    run = busy.server.reaches(token, "ended")
    assert (run.result.kind, run.result.hold_code, run.result.hold_subcode) == ("failed", 34, 102)
    used, requested = map(int, re.findall(r"(\d+) MB", run.result.message))
    assert requested == 60 < used <= run.memory_mb
    assert "Raise its memory" in run.result.message
    assert busy.server.output(token) == "begun\n"


def test_the_limit_holds_with_the_agent_dead(machine):
    machine.start()
    script = f"touch ready; {AWAIT_RELEASE}; {hog(80)}"
    token, scratch = machine.running(script, memory_limit_mb=40)
    machine.crash()
    release(scratch)
    eventually(lambda: not machine.helpers())
    assert processes_in(scratch) == []
    machine.start()
    assert machine.server.result(token).hold_code == 34


def test_the_supervisors_own_size_is_not_the_jobs(busy):
    run = busy.server.reaches(busy.shell("sleep 0.3", memory_limit_mb=3), "ended")
    assert (run.result.kind, run.result.exit_code) == ("exited", 0)
    assert run.memory_mb <= 3


FORKING_POOL = """
import multiprocessing, time
data = b"x" * (60 << 20)
for _ in range(3):
    with multiprocessing.get_context("fork").Pool(6) as pool:
        pool.map(time.sleep, [0.2] * 6)
"""
MAPPED_FILE = """
import mmap, time
with open("big", "w+b") as file:
    file.truncate(200 << 20)
    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    pages.find(b"x")
    time.sleep(0.5)
open("big", "w")
"""


@needs_python
@pytest.mark.parametrize("script", [FORKING_POOL, MAPPED_FILE], ids=["forks", "mapped file"])
def test_shared_pages_count_once_and_cached_files_not_at_all(busy, script):
    result = busy.server.result(busy.launch(PYTHON, arguments=["-c", script], memory_limit_mb=130))
    assert (result.kind, result.exit_code) == ("exited", 0), result.message
