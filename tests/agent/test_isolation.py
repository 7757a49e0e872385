"""An agent that is root keeps each user's jobs from its secrets and from other users' jobs."""

import os
from contextlib import closing

import psutil
import pytest

from tests.agent.fake_server import CREDENTIAL, JOIN_TOKEN
from tests.agent.machine import (
    AWAIT_RELEASE,
    FIRST_UID,
    Machine,
    needs_root,
    processes_in,
    release,
    survivors,
)

pytestmark = needs_root
ANN, BOB = 11, 12
PRIVATE = "ann-private"


@pytest.fixture(scope="module")
def shared():
    """Started as carelessly as may be: open folders, no umask, a group, and a file left open."""
    with closing(Machine()) as machine, (machine.folder / "held").open("w") as held:
        machine.credential.unlink()
        for folder in (machine.state, machine.state / "runs", machine.state / "cache"):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        env = {"POOLWEB_JOIN_TOKEN": JOIN_TOKEN}
        machine.start(env=env, umask=0, extra_groups=[0], pass_fds=[held.fileno()])
        yield machine


@pytest.fixture
def anns(shared):
    """The scratch folder of a running job with a private input, variable and output."""
    token, scratch = shared.running(
        f"echo $MINE; echo $MINE > made; touch ready; {AWAIT_RELEASE}",
        user_number=ANN,
        environment={"MINE": PRIVATE},
        files=[shared.server.offer("data", PRIVATE.encode())],
    )
    yield scratch
    release(scratch)
    assert shared.server.result(token).exit_code == 0


def as_user(machine, number, script):
    return machine.server.output(machine.shell(script, user_number=number))


def pids_of(machine, scratch):
    return [machine.agent.pid, *(it.pid for it in machine.helpers() + processes_in(scratch))]


def search(machine, scratch):
    """A script that prints whatever it may read of this agent, its helpers and that job."""
    parts = ("environ", "cmdline", "cwd/made")
    paths = [f"/proc/{pid}/{part}" for pid in pids_of(machine, scratch) for part in parts]
    for folder in (machine.state, scratch):
        paths += [str(path) for path in folder.rglob("*") if path.is_file()]
    return f"cat {' '.join(paths)} | tr '\\0' ' '"


def test_a_job_has_nothing_of_roots(shared):
    wanted = "^(Uid|Gid|Groups|CapPrm|CapEff|CapAmb|NoNewPrivs):"
    script = f"grep -E '{wanted}' /proc/$$/status; ls /proc/$$/fd; umask"
    ids, none = " ".join([str(FIRST_UID + BOB)] * 4), "0" * 16
    assert " ".join(as_user(shared, BOB, script).split()) == (
        f"Uid: {ids} Gid: {ids} Groups: CapPrm: {none} CapEff: {none} CapAmb: {none} "
        "NoNewPrivs: 1 0 1 2 0022"
    )


def test_a_job_can_read_no_secret_of_the_agents_or_of_another_users(shared, anns):
    assert any((shared.state / "cache").iterdir())
    assert shared.credential.read_text() == CREDENTIAL
    found = as_user(shared, BOB, f"env; {search(shared, anns)}")
    assert "--state-dir" in found  # Command lines are public.
    assert not any(secret in found for secret in (PRIVATE, CREDENTIAL, JOIN_TOKEN))
    found = as_user(shared, ANN, search(shared, anns))
    assert PRIVATE in found
    assert not any(secret in found for secret in (CREDENTIAL, JOIN_TOKEN))


def test_a_job_can_signal_and_write_nothing_of_others(shared, anns):
    pids = pids_of(shared, anns)
    places = [anns, shared.scratch, shared.state, *shared.state.rglob("*")]
    places += [f"/proc/{pid}/{part}" for pid in pids for part in ("fd/1", "mem")]
    script = [f"kill -0 {pid} && echo {pid}" for pid in (*pids, "$PPID")]
    script += [f"test -w {place} && echo {place}" for place in places]
    assert as_user(shared, BOB, "; ".join([*script, "echo done"])) == "done\n"


def test_a_job_cannot_spoil_the_cached_input_of_the_next(shared):
    files = [shared.server.offer("data", b"sound")]
    shared.server.result(shared.shell("echo spoilt > data", user_number=BOB, files=files))
    assert shared.server.output(shared.shell("cat data", user_number=ANN, files=files)) == "sound"
    assert shared.server.count(files[0].sha256) == 1


def test_no_process_of_a_job_is_left_to_meet_a_later_one(shared):
    daemon = "(env -i setsid sh -c 'echo $$ > pid; : > ready; exec sleep 60' &)"
    token, scratch = shared.running(f"{daemon}; {AWAIT_RELEASE}", user_number=BOB)
    left_over = psutil.Process(int((scratch / "pid").read_text()))
    release(scratch)
    shared.server.result(token)
    assert not survivors([left_over])


@pytest.mark.parametrize("spoilt", ["", "credential"])
def test_state_that_another_account_controls_is_refused(machine, spoilt):
    os.chown(machine.state / spoilt, FIRST_UID + BOB, -1)
    assert "belongs to another user" in machine.refusal()
