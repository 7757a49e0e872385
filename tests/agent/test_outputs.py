import errno
import hashlib
import itertools
import os

import pytest

from matchmaking.formats.protocol import MAX_OUTPUT_FILES, OutputRule
from poolweb.agent.fence import Fence
from tests.agent.fake_server import HANG_UP, refusal
from tests.agent.machine import AWAIT_RELEASE, needs_root, release

TREE = "mkdir -p d/e; printf A > a; printf B > d/b; printf C > d/e/c"


def digest(content):
    return hashlib.sha256(content).hexdigest()


def named(*names, **fields):
    return OutputRule(names=list(names), **fields)


def test_by_default_new_and_changed_files_at_the_top_come_back_but_not_the_executable(busy):
    script = f"#!/bin/sh\n{TREE}; printf 2 > changed; printf H > .hidden; touch $0; chmod +x a"
    files = [
        busy.server.offer("job", script.encode()),
        busy.server.offer("same", b"1"),
        busy.server.offer("changed", b"1"),
        busy.server.offer("saved", b"S", restored=True),
    ]
    token = busy.launch("job", files=files)
    assert busy.server.outputs(token) == {
        "a": b"A",
        "changed": b"2",
        ".hidden": b"H",
        "saved": b"S",
    }
    assert [file.path for file in busy.server.result(token).outputs if file.executable] == ["a"]
    assert busy.server.output(token, "stderr") == ""


@pytest.mark.parametrize(
    ("rule", "paths"),
    [
        (named(), set()),
        (named("./a", "d/e/c"), {"a", "c"}),
        (named("d"), {"d/b", "d/e/c"}),
        (named("d/"), {"b", "e/c"}),
        (named("d/e"), {"e/c"}),
        (named("."), {"a", "d/b", "d/e/c"}),
        (named("d/b", "d/e/", keeps_folders=True), {"d/b", "d/e/c"}),
    ],
)
def test_named_files_and_folders_come_back_where_htcondor_puts_them(busy, rule, paths):
    token = busy.shell(TREE, outputs=rule)
    assert busy.server.result(token).kind == "exited"
    assert busy.server.outputs(token) == {path: path[-1].upper().encode() for path in paths}


@pytest.mark.parametrize(
    ("fields", "ending", "paths"),
    [
        ({}, "exit 1", {"a"}),
        ({}, "kill $$", {"a"}),
        ({"when": "ON_SUCCESS"}, "exit 1", set()),
        ({"when": "ON_SUCCESS"}, "kill $$", set()),
        ({"when": "ON_SUCCESS", "success_exit_code": 1}, "exit 1", {"a"}),
    ],
)
def test_a_failed_job_returns_outputs_unless_they_are_for_success(busy, fields, ending, paths):
    token = busy.shell(f"touch a; {ending}", outputs=named("a", **fields))
    assert busy.server.outputs(token).keys() == paths
    assert busy.server.result(token).kind == "exited"


@pytest.mark.parametrize(("when", "paths"), [("ON_EXIT", set()), ("ON_EXIT_OR_EVICT", {"ready"})])
def test_a_stopped_job_returns_outputs_only_if_it_asked_to(busy, when, paths):
    token, _ = busy.running("touch ready; sleep 100", outputs=OutputRule(when=when))
    busy.server.want(token, "vacate")
    assert busy.server.outputs(token).keys() == paths
    assert busy.server.result(token).kind == "stopped"


def test_a_job_stopped_before_it_started_lacks_no_output(busy):
    token = busy.shell("true", want="vacate", outputs=named("a", when="ON_EXIT_OR_EVICT"))
    assert busy.server.result(token).kind == "stopped"


def test_a_missing_output_holds_the_job_and_keeps_all_else(busy):
    token = busy.shell(f"{TREE}; echo out; echo err >&2; exit 3", outputs=named("nope", "a"))
    result = busy.server.result(token)
    assert (result.kind, result.hold_code, result.hold_subcode) == ("failed", 12, errno.ENOENT)
    assert "'nope'" in result.message
    assert "transfer_output_files" in result.message
    assert (result.exit_code, busy.server.outputs(token)) == (3, {"a": b"A"})
    assert (busy.server.output(token), busy.server.output(token, "stderr")) == ("out\n", "err\n")


@pytest.mark.parametrize(
    ("script", "name", "subcode"),
    [
        ("true", "{folder}/secret", errno.EPERM),
        ("true", "../../secret", errno.EPERM),
        ("true", "a\0", errno.EPERM),
        ("ln -s {folder}/secret out", "out", errno.EPERM),
        ("ln -s ../.. out", "out", errno.EPERM),
        ("ln -s {folder} out", "out/secret", errno.EPERM),
        ("ln -s out out", "out", errno.EPERM),
        ("mkfifo out", "out", errno.EPERM),
        ("touch c:out", "c:out", errno.EPERM),
        ("ln -s nothing out", "out", errno.ENOENT),
        ("touch out", "out/", errno.ENOTDIR),
    ],
)
def test_a_named_output_that_is_no_file_of_the_scratch_folder_holds_the_job(
    busy, script, name, subcode
):
    (busy.folder / "secret").write_text("secret")
    rule = named(name.format(folder=busy.folder))
    result = busy.server.result(busy.shell(script.format(folder=busy.folder), outputs=rule))
    assert (result.hold_code, result.hold_subcode, result.outputs) == (12, subcode, [])


@pytest.mark.parametrize("rule", [OutputRule(), named("./")])
def test_unnamed_strays_are_skipped_with_a_note_and_inner_links_are_followed(busy, rule):
    (busy.folder / "secret").write_text("secret")
    script = (
        f"printf A > a; ln -s $PWD/a inner; ln a hard; ln -s {busy.folder}/secret outer; "
        r"""mkfifo pipe; touch "$(printf 'bad\377\nname')"; printf unfinished >&2"""
    )
    token = busy.shell(script, outputs=rule)
    assert busy.server.outputs(token) == {"a": b"A", "inner": b"A", "hard": b"A"}
    assert busy.server.result(token).kind == "exited"
    first, *notes = busy.server.output(token, "stderr").splitlines()
    assert first == "unfinished"
    assert [note.split("'")[1] for note in notes] == [r"bad\udcff\nname", "outer", "pipe"]


def test_a_link_to_a_folder_inside_is_followed_but_not_in_a_circle(busy):
    token = busy.shell(f"{TREE}; ln -s d/e link; ln -s . d/e/again", outputs=named("link"))
    assert busy.server.outputs(token) == {"link/c": b"C"}
    assert "again' was not returned" in busy.server.output(token, "stderr")


@needs_root
def test_a_hard_link_to_another_accounts_file_is_not_read(busy):
    token, scratch = busy.running(f"touch ready; {AWAIT_RELEASE}", outputs=named("out"))
    (busy.folder / "roots").write_text("secret")
    os.link(busy.folder / "roots", scratch / "out")
    release(scratch)
    assert busy.server.outputs(token) == {}
    assert "belongs to another account" in busy.server.result(token).message


def test_a_folder_swapped_for_a_link_after_it_was_checked_is_not_entered(tmp_path):
    for folder in ("scratch/d", "outside"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "file").touch()
    fence = Fence(tmp_path / "scratch")
    real, _ = fence.inspect(tmp_path / "scratch/d/file")
    (tmp_path / "scratch/d").rename(tmp_path / "scratch/away")
    (tmp_path / "scratch/d").symlink_to(tmp_path / "outside")
    with pytest.raises(OSError, match="symbolic links"):
        fence.open(real)


def test_too_many_files_hold_the_job_and_the_first_are_kept(busy):
    result = busy.server.result(busy.shell(f"seq 0 {MAX_OUTPUT_FILES} | xargs touch"))
    assert (result.hold_code, len(result.outputs)) == (12, MAX_OUTPUT_FILES)
    assert "tar or zip" in result.message


def test_full_storage_holds_the_job_and_keeps_what_fits(busy):
    full = refusal(413, "Your storage is full.")
    busy.server.faults[digest(b"too big")] = itertools.repeat(full)
    token = busy.shell("printf 'too big' > a; printf 'bigger yet' > b; printf fits > c")
    result = busy.server.result(token)
    assert (result.hold_code, result.hold_subcode, result.exit_code) == (12, errno.EDQUOT, 0)
    assert "'a' could not be returned. Your storage is full. Then release" in result.message
    assert busy.server.outputs(token) == {"c": b"fits"}
    assert busy.server.count(digest(b"bigger yet")) == 0


def test_an_upload_is_retried(busy):
    faults = [refusal(503, Retry_After="0"), HANG_UP, refusal(400)]
    busy.server.faults[digest(b"retried")] = iter(faults)
    assert busy.server.outputs(busy.shell("printf retried > a")) == {"a": b"retried"}


@pytest.mark.parametrize("status", [400, 403, 404])
def test_an_upload_refused_for_good_does_not_withhold_the_result(busy, status):
    busy.server.faults[digest(b"refused")] = itertools.repeat(refusal(status))
    result = busy.server.result(busy.shell("printf refused > a"))
    assert (result.kind, result.hold_code, result.exit_code) == ("failed", 12, 0)


def test_an_agent_killed_while_uploading_is_followed_by_one_that_delivers_all(machine):
    machine.start()
    gate = machine.server.gate(digest(b"B"))
    same = machine.server.offer("same", b"1")
    token = machine.shell("printf A > a; printf B > b; mkfifo pipe", files=[same])
    machine.server.wait_for(lambda: machine.server.count(digest(b"B")))
    machine.crash()
    gate.set()
    machine.start()
    assert machine.server.outputs(token) == {"a": b"A", "b": b"B"}
    assert machine.server.output(token, "stderr").count("was not returned") == 1


def test_results_too_big_for_one_report_come_in_several(machine):
    machine.start()
    deep = "/".join(["d" * 245] * 4)
    script = (
        f"mkdir -p files {deep}; (cd files; seq 450 | xargs touch); "
        f"for n in $(seq 9); do ln -s $PWD/files {deep}/$n; done"
    )
    # This server goes on listing ended runs, so their results add up to more than it takes.
    tokens = {machine.shell(script, outputs=named(deep[:245])) for _ in range(8)}
    machine.server.wait_for(lambda: machine.server.uploads_at_end.keys() == tokens)
    results = [run.result for report in machine.server.reports for run in report.runs]
    assert {len(result.outputs) for result in results if result} == {9 * 450}
