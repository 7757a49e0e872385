"""The Windows agent, under Wine.

Run with `-m wine`, and set WINE_PYTHON to a Windows python.exe that has the agent's dependencies.
"""

import errno
import os
from contextlib import closing

import psutil
import pytest

from matchmaking.formats.protocol import InPlace
from tests.agent.machine import Machine, eventually, release

PYTHON = os.environ.get("WINE_PYTHON", "")
pytestmark = pytest.mark.wine
# Under Wine, Python starts only if its standard streams are pipes or devices.
WINE = ("bash", "-c", 'exec wine "$@" </dev/null >/dev/null 2> >(cat >&2)', "-", PYTHON)

PRELUDE = """
import os, subprocess, sys, time
def wait():
    open("ready", "w").close()
    while not os.path.exists("release"):
        time.sleep(0.02)
def child(code):
    return subprocess.Popen([sys.executable, "-c", code + "; import time; time.sleep(60)"])
"""


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture(scope="module")
def windows():
    with closing(Machine(python=WINE)) as machine:
        machine.start()
        yield machine
        assert (machine.state / "supervisors.log").read_text() == ""


def script(machine, code, **fields):
    return machine.launch(windows_path(PYTHON), arguments=["-c", PRELUDE + code], **fields)


def running(machine, code):
    earlier = set(machine.scratch.glob("*/ready"))
    token = script(machine, code)
    [ready] = eventually(lambda: set(machine.scratch.glob("*/ready")) - earlier)
    machine.server.reaches(token, "running")
    return token, ready.parent


def processes_with(words):
    found = psutil.process_iter(["cmdline"])
    return [p for p in found if all(w in " ".join(p.info["cmdline"] or []) for w in words)]


def test_it_says_what_it_cannot_do(windows):
    hardware = windows.server.reports[0].hardware
    assert (hardware.opsys, hardware.arch) == ("WINDOWS", "X86_64")
    assert not any([hardware.can_switch_accounts, hardware.can_suspend, hardware.can_pin])


def test_files_and_streams_travel_unchanged_and_the_scratch_folder_is_removed(windows):
    content = b"a\r\nb\n\x1a\xff" * 400_000
    code = """
sys.stdout.buffer.write(data := sys.stdin.buffer.read())
os.mkdir("d"); open("d/kept", "w").close(); os.chmod("d/kept", 0o444)
open("made", "wb").write(data)
sys.exit(3)
"""
    token = script(windows, code, stdin="in", files=[windows.server.offer("in", content)])
    run = windows.server.reaches(token, "ended")
    assert (run.result.kind, run.result.exit_code) == ("exited", 3), run.result.message
    assert windows.server.streams[token]["stdout"] == content
    [made] = run.result.outputs
    assert (made.path, made.sha256) == ("made", windows.server.offer("", content).sha256)
    assert run.disk_kb >= 2 * len(content) >> 10
    windows.server.forget(token)
    eventually(lambda: not any(windows.scratch.glob("*/d")))


def test_a_job_runs_in_place(windows):
    place = InPlace(folder=windows_path(windows.folder), stdout=windows_path(windows.folder / "o"))
    token = script(windows, "print(os.getcwd(), end='')", in_place=place)
    assert windows.server.output(token) == (windows.folder / "o").read_text() == place.folder


def test_a_missing_program_holds_the_job(windows):
    result = windows.server.result(windows.launch("C:\\absent.exe"))
    assert (result.hold_code, result.hold_subcode) == (6, errno.ENOENT)


def test_children_that_together_pass_the_memory_limit_are_killed(windows):
    code = "for _ in 'ab': child('data = b\"x\" * (80 << 20)')\nwait()"
    assert windows.server.result(script(windows, code, memory_limit_mb=150)).hold_code == 34


@pytest.mark.parametrize("ending", ["exited", "stopped", "lost"])
def test_no_process_outlives_its_job_or_its_supervisor(windows, ending):
    mark = f"mark = {windows.folder.name!r}"
    token, scratch = running(windows, f"child({mark!r})\nwait()")
    eventually(lambda: len(processes_with([mark])) == 2)
    if ending == "exited":
        release(scratch)
    elif ending == "stopped":
        for want in ("suspend", "vacate", "kill"):
            windows.server.want(token, want)
            windows.server.next_report()
    else:
        [supervisor] = processes_with(["__main__.py", windows.folder.name])
        supervisor.kill()
    assert windows.server.result(token).kind == ending
    eventually(lambda: not processes_with([mark]))


def test_the_next_agent_adopts_a_running_job(windows):
    token, scratch = running(windows, "wait(); print('done', end='')")
    windows.crash()
    windows.start()
    release(scratch)
    assert windows.server.output(token) == "done"
