import errno
import os
import pwd
import tempfile
from pathlib import Path

import pytest

from matchmaking.formats.protocol import InPlace, Launch
from poolweb.agent import accounts
from poolweb.agent.errors import StartError
from poolweb.agent.run_folder import Account, Plan, RunFolder
from poolweb.agent.supervisor.capture import open_captures
from poolweb.agent.supervisor.job_files import OwnFile
from tests.agent.machine import FIRST_UID, IS_ROOT, needs_root

OWNER = pwd.getpwnam("daemon") if IS_ROOT else pwd.getpwuid(os.geteuid())


@pytest.fixture
def shared(busy):
    folder = Path(tempfile.mkdtemp(dir=busy.folder))
    os.chown(folder, OWNER.pw_uid, OWNER.pw_gid)
    return folder


def run_in(machine, shared, script, folder=".", **streams):
    paths = {name: str(shared / path) for name, path in streams.items()}
    place = InPlace(folder=str(shared / folder), **paths)
    return machine.shell(script, account=OWNER.pw_name, in_place=place)


def test_a_job_runs_in_its_owners_folder_as_its_owner(busy, shared):
    (shared / "in").write_text("typed\n")
    script = "cat; pwd; echo $HOME; id -un; echo oops >&2; touch made"
    token = run_in(busy, shared, script, stdin="in", stdout="out", stderr="err")
    expected = f"typed\n{shared}\n{OWNER.pw_dir}\n{OWNER.pw_name}\n"
    assert busy.server.output(token) == (shared / "out").read_text() == expected
    assert busy.server.output(token, "stderr") == (shared / "err").read_text() == "oops\n"
    assert {(shared / name).stat().st_uid for name in ("out", "err", "made")} == {OWNER.pw_uid}


def test_one_file_takes_both_streams_in_order_and_starts_empty(busy, shared):
    script = "for n in 1 2 3; do echo o$n; echo e$n >&2; done"
    for _ in range(2):
        token = run_in(busy, shared, script, stdout="log", stderr="log")
        assert busy.server.output(token).split() == ["o1", "e1", "o2", "e2", "o3", "e3"]
        assert (shared / "log").read_text() == busy.server.output(token)


@pytest.mark.parametrize(
    ("paths", "code", "subcode", "words"),
    [
        ({"folder": "gone"}, 14, errno.ENOENT, "shared storage"),
        ({"stdin": "gone"}, 8, errno.ENOENT, "may read it"),
        ({"stdin": "."}, 8, errno.EISDIR, "may read it"),
        ({"stdout": "gone/out"}, 7, errno.ENOENT, "its folder exists"),
        ({"stderr": "."}, 7, errno.EISDIR, "may write there"),
        ({"stdout": "/dev/full"}, 7, errno.ENOSPC, "Make room"),
    ],
)
def test_a_path_that_cannot_be_used_holds_the_job(busy, shared, paths, code, subcode, words):
    result = busy.server.result(run_in(busy, shared, "echo hello", **paths))
    assert (result.kind, result.hold_code, result.hold_subcode) == ("failed", code, subcode)
    assert words in result.message


@needs_root
@pytest.mark.parametrize(("use", "code"), [("folder", 14), ("stdin", 8), ("stdout", 7)])
def test_roots_rights_open_nothing_for_a_job(busy, shared, use, code):
    (shared / "private").mkdir(mode=0o770)
    secret = shared / "private" / "file"
    secret.write_text("root's")
    (shared / "link").symlink_to(secret.parent if use == "folder" else secret)
    result = busy.server.result(run_in(busy, shared, "cat", **{use: "link"}))
    assert (result.hold_code, result.hold_subcode) == (code, errno.EACCES)
    assert secret.read_text() == "root's"


@needs_root
def test_a_supplementary_group_opens_a_shared_folder(shared):
    shared.chmod(0o770)
    with pytest.raises(StartError, match="Permission denied"):
        OwnFile(str(shared / "out"), Account(FIRST_UID, FIRST_UID, []))
    OwnFile(str(shared / "out"), Account(FIRST_UID, FIRST_UID, [OWNER.pw_gid])).close()
    assert (shared / "out").stat().st_uid == FIRST_UID


def test_the_users_own_file_is_not_cut_at_the_stream_limit(tmp_path):
    own = tmp_path / "own"
    plan = Plan([], {}, "", os.devnull, None, 15, max_stream_bytes=1000, stdout=str(own))
    out, _ = open_captures(RunFolder(tmp_path), plan)
    for _ in range(3):
        out.copy()
        os.write(out.writer, b"x" * 2000)
    out.finish()
    assert own.stat().st_size == 6000
    assert (tmp_path / "stdout").stat().st_size == 1000


def test_an_agent_that_cannot_switch_runs_in_place_only_its_own_accounts_jobs(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: OWNER.pw_uid)
    launch = Launch(job="1.0", user_number=1, executable="/a", in_place=InPlace(folder="/"))
    assert accounts.account_for(launch.model_copy(update={"account": OWNER.pw_name}), 1) is None
    with pytest.raises(StartError, match="cannot switch") as refusal:
        accounts.account_for(launch.model_copy(update={"account": "another"}), 1)
    assert refusal.value.hold_code is None
