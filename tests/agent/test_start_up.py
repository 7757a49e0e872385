import os

import pytest

from tests.agent.fake_server import CREDENTIAL, JOIN_TOKEN
from tests.agent.machine import FIRST_UID, needs_root


def test_a_machine_joins_once_and_keeps_its_credential_private(machine):
    machine.credential.unlink()
    for _ in range(2):
        machine.start("--name", "node-1", env={"POOLWEB_JOIN_TOKEN": JOIN_TOKEN})
        machine.stop()
    assert machine.server.joined == ["node-1"]
    assert machine.credential.read_text() == CREDENTIAL
    assert machine.credential.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("options", "token", "words"),
    [
        ([], "", "Set POOLWEB_JOIN_TOKEN"),
        ([], "wrong", "refused to let this machine join (That secret is unknown)"),
        (["--name", "a b"], JOIN_TOKEN, "cannot name a machine"),
        (["--url", "no scheme"], JOIN_TOKEN, "is not a server's URL"),
    ],
)
def test_a_machine_that_cannot_join_says_why(machine, options, token, words):
    machine.credential.unlink()
    assert words in machine.refusal(*options, env={"POOLWEB_JOIN_TOKEN": token})


def test_a_revoked_credential_ends_the_agent(machine):
    machine.credential.write_text("revoked")
    assert "refused this machine's credential" in machine.refusal()


def test_two_agents_cannot_share_a_state_folder(machine):
    machine.start()
    assert "Another agent is using" in machine.refusal()


def test_scratch_cannot_be_inside_the_state_folder(machine):
    assert "outside the state folder" in machine.refusal("--scratch-dir", machine.state / "s")


@needs_root
@pytest.mark.parametrize("is_link", [False, True])
def test_a_scratch_parent_that_another_user_made_first_is_refused(machine, is_link):
    if is_link:
        machine.scratch.symlink_to(machine.folder)
    else:
        machine.scratch.mkdir()
    os.lchown(machine.scratch, FIRST_UID, FIRST_UID)
    assert "belongs to another user" in machine.refusal()


def test_a_scratch_parent_gone_bad_is_the_machines_fault_not_the_jobs(machine):
    machine.start()
    machine.scratch.chmod(0o777)
    result = machine.server.result(machine.launch("/bin/true"))
    assert (result.kind, result.hold_code) == ("failed", None)
    assert "other users can write to" in result.message


def test_a_loopback_server_is_reached_without_the_proxy(machine):
    # Through this proxy, the server would be asked for a whole URL, which it does not serve.
    proxy = dict.fromkeys(("http_proxy", "all_proxy"), machine.server.url)
    machine.start(env=proxy | {"no_proxy": "", "NO_PROXY": ""})
    assert "Cannot reach" not in machine.log()
