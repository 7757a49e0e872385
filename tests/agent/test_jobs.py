import errno
import os
import pwd
import signal
from pathlib import Path

import pytest

from matchmaking.formats.protocol import MAX_STREAM_BYTES, RunOrder
from tests.agent.machine import (
    AWAIT_RELEASE,
    FIRST_UID,
    IS_ROOT,
    eventually,
    needs_root,
    release,
)


def test_a_job_returns_its_exit_code_after_its_output(busy):
    token = busy.shell("echo out; echo err >&2; echo again > /dev/stderr; exit 3")
    result = busy.server.result(token)
    assert (result.kind, result.exit_code, result.exit_signal) == ("exited", 3, None)
    assert busy.server.output(token) == "out\n"
    assert busy.server.output(token, "stderr") == "err\nagain\n"


def test_a_job_that_dies_of_a_signal_says_which_and_uploads_no_empty_streams(busy):
    token = busy.shell("kill -USR1 $$")
    result = busy.server.result(token)
    assert (result.kind, result.exit_code, result.exit_signal) == ("exited", None, signal.SIGUSR1)
    assert token not in busy.server.streams


def test_a_job_gets_its_files_arguments_and_input_and_may_change_them(busy):
    script = b'#!/bin/sh\nset -e; printf "[%s]" "$@"; cat - a/b/data; rm a/b/data; ./tool'
    files = [
        busy.server.offer("job.sh", script),
        busy.server.offer("in", b"typed "),
        busy.server.offer("a/b/data", b"stored "),
        busy.server.offer("tool", b"#!/bin/sh\necho tool", executable=True),
    ]
    token = busy.launch("job.sh", arguments=["a b", "$HOME", "é"], stdin="in", files=files)
    assert busy.server.output(token) == "[a b][$HOME][é]typed stored tool\n"


def test_a_job_sees_only_its_own_environment(busy):
    token = busy.launch("/usr/bin/env", environment={"MINE": "1", "_CONDOR_SCRATCH_DIR": "/"})
    seen = dict(line.split("=", 1) for line in busy.server.output(token).splitlines())
    scratch = seen["_CONDOR_SCRATCH_DIR"]
    assert Path(scratch).parent == busy.scratch
    assert seen == {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "HOME": scratch,
        "TMPDIR": scratch,
        "_CONDOR_SCRATCH_DIR": scratch,
        "MINE": "1",
    }


def test_supervisors_have_neither_the_jobs_variables_nor_the_agents(busy):
    _, scratch = busy.running(f"touch ready; {AWAIT_RELEASE}", environment={"MINE": "1"})
    names = {name for helper in busy.helpers() for name in helper.environ()}
    assert len(busy.helpers()) >= 2
    assert not names & {"MINE", "AGENT_SECRET"}
    release(scratch)


def test_a_job_inherits_no_open_files_and_cannot_gain_privileges(busy):
    token = busy.shell("ls /proc/$$/fd; grep NoNewPrivs /proc/self/status")
    assert busy.server.output(token).split() == ["0", "1", "2", "NoNewPrivs:", "1"]


def test_a_job_has_a_private_folder_and_is_not_root(busy):
    token = busy.shell("id -u; stat -c '%u %a' .", user_number=7)
    uid = str(FIRST_UID + 7 if IS_ROOT else os.geteuid())
    assert busy.server.output(token).split() == [uid, uid, "700"]


@needs_root
def test_a_job_has_no_group_of_roots_and_cannot_read_the_credential(busy):
    token = busy.shell(f"id -G; cat {busy.credential}")
    assert busy.server.output(token) == f"{FIRST_UID + 1}\n"
    assert "Permission denied" in busy.server.output(token, "stderr")


@needs_root
def test_a_mapped_user_runs_as_that_account(busy):
    assert busy.server.output(busy.shell("id -un", account="nobody")) == "nobody\n"


@needs_root
@pytest.mark.parametrize(
    ("fields", "hold_code", "words"),
    [
        ({"account": "root"}, 23, "never run as root"),
        ({"account": "no-such-account"}, 23, "has no account"),
        ({"user_number": -FIRST_UID}, None, "uid would be 0"),
        ({"user_number": 2**32 - FIRST_UID}, None, "no job can have"),
        ({"user_number": pwd.getpwnam("nobody").pw_uid - FIRST_UID}, None, "account 'nobody'"),
    ],
)
def test_root_and_other_peoples_uids_are_refused(busy, fields, hold_code, words):
    result = busy.server.result(busy.launch("/bin/true", **fields))
    assert (result.kind, result.hold_code) == ("failed", hold_code)
    assert words in result.message


@pytest.mark.parametrize(
    ("content", "subcode", "words"),
    [
        (b"#!/no/such/python -u\n", errno.ENOENT, "interpreter '/no/such/python' is not on"),
        (b"#!/bin/sh\r\necho\r\n", errno.ENOENT, "dos2unix"),
        (b"#!/usr/bin/env sh\r\necho\r\n", errno.ENOENT, "dos2unix"),
        (b"#!/usr/bin/env nopy\n", errno.ENOENT, "'nopy' is not on the job's PATH"),
        (b"echo no first line\n", errno.ENOEXEC, "#!/bin/sh"),
        (b"MZ\x90\x00", errno.ENOEXEC, "this kind of machine"),
    ],
)
def test_a_program_that_cannot_run_is_held_with_advice(busy, content, subcode, words):
    result = busy.server.result(busy.launch("job", files=[busy.server.offer("job", content)]))
    assert (result.kind, result.hold_code, result.hold_subcode) == ("failed", 6, subcode)
    assert result.message.startswith("Cannot run 'job'. ")
    assert words in result.message


@pytest.mark.parametrize(
    ("executable", "fields", "hold_code", "words"),
    [
        ("/no/such/program", {}, 6, "not on this machine"),
        ("/etc/passwd", {}, 6, "may not run it"),
        ("/" + "x" * 5000, {}, 6, "too long"),
        ("/bin/true", {"arguments": ["x" * 3_000_000]}, 6, "too long"),
        ("/bin/true", {"arguments": ["a\0b"]}, 6, "null byte"),
        ("/bin/true", {"environment": {"A=B": "c"}}, 6, "environment variable name"),
        ("/bin/true", {"vacate_signal": "SIGNOPE"}, 6, "no signal 'SIGNOPE'"),
        ("/bin/true", {"stdin": "absent"}, 8, "was not sent"),
        ("/bin/true", {"stdin": "/etc/passwd"}, 13, "inside the job's folder"),
        ("../../../../bin/true", {}, 13, "inside the job's folder"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_launch_is_held_with_advice(busy, executable, fields, hold_code, words):
    result = busy.server.result(busy.launch(executable, **fields))
    assert (result.kind, result.hold_code) == ("failed", hold_code)
    assert words in result.message


@pytest.mark.parametrize("path", ["../out", "a/../../out", "{scratch}/out", "", "a\0", "taken/out"])
def test_an_input_file_cannot_land_outside_its_place(busy, path):
    files = [busy.server.offer(name, b"x") for name in ("taken", path.format(scratch=busy.scratch))]
    result = busy.server.result(busy.launch("/bin/true", files=files))
    assert (result.kind, result.hold_code) == ("failed", 13)
    assert not (busy.scratch / "out").exists()


@pytest.mark.parametrize("served", [b"wrong", b"right and more", b"", None])
def test_a_damaged_or_missing_input_file_holds_the_job(busy, served):
    file = busy.server.offer("data", b"right")
    busy.server.files[file.sha256] = served
    if served is None:
        del busy.server.files[file.sha256]
    result = busy.server.result(busy.launch("/bin/true", files=[file]))
    assert (result.kind, result.hold_code) == ("failed", 13)
    assert "'data' could not be fetched" in result.message


def test_endless_output_is_cut_with_a_note(busy):
    token = busy.shell(f"head -c {MAX_STREAM_BYTES + 1_000_000} /dev/zero")
    assert busy.server.result(token).exit_code == 0
    del busy.server.streams_at_end[token]
    output = busy.server.streams.pop(token)["stdout"]
    assert len(output) == MAX_STREAM_BYTES
    assert output.endswith(b"\0\n[poolweb kept only the first 256 MB of this output.]\n")


def test_a_forgotten_run_leaves_nothing_behind_and_its_links_are_not_followed(machine):
    machine.start()
    kept = machine.folder / "kept"
    kept.mkdir(mode=0o500)
    deep = "d/" * 1200
    token = machine.shell(f"mkdir -p a/b {deep} && ln -s {kept} a/link && chmod 0 a/b a .")
    assert machine.server.result(token).exit_code == 0
    machine.server.forget(token)
    eventually(lambda: not [*machine.scratch.iterdir(), *(machine.state / "runs").iterdir()])
    assert kept.stat().st_mode & 0o777 == 0o500
    assert machine.server.next_report().runs == []


def test_a_run_is_never_started_twice(machine):
    machine.server.repeats_launches = True
    machine.start()
    token = machine.shell("echo $$")
    first = machine.server.output(token)
    order = machine.server.orders[token]
    machine.crash()
    del machine.server.runs[token]
    machine.start()
    assert machine.server.result(token).kind == "exited"
    machine.server.forget(token)
    eventually(lambda: not any((machine.state / "runs").iterdir()))
    del machine.server.runs[token]
    machine.server.order(order)
    assert machine.server.result(token).kind == "lost"
    assert machine.server.streams[token]["stdout"].decode() == first


def test_an_unknown_run_without_a_launch_is_lost(busy):
    busy.server.order(RunOrder(token="../unknown", want="run"))
    assert busy.server.result("../unknown").kind == "lost"


def test_many_jobs_at_once_each_get_their_own_result(busy):
    tokens = [busy.shell(f"echo {number}") for number in range(40)]
    assert [int(busy.server.output(token)) for token in tokens] == list(range(40))


@pytest.mark.parametrize("line", [b"#!/usr/bin/env sh", b"#!/usr/bin/env -S LAB=1 sh -e"])
def test_a_script_finds_its_interpreter_through_env(busy, line):
    script = busy.server.offer("job", line + b"\necho found\n")
    assert busy.server.output(busy.launch("job", files=[script])) == "found\n"
