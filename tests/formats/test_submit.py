import contextlib
import hashlib
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from matchmaking.classad import UNDEFINED, ClassAd
from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit import (
    LocalWorkspace,
    Manifest,
    ManifestWorkspace,
    job_arguments,
    job_environment,
    literal,
    manifest_for,
    quote_arguments,
    read_submit,
)
from matchmaking.formats.submit.commands import SPELLINGS
from poolweb.cli.main import main

CASES = Path(__file__).parents[1] / "conformance/cases/submit"
seeded = settings(derandomize=True, max_examples=300, deadline=None)


def read(body, uploads=None, **options):
    """Reads as a browser's submit. `body` starts on line 2."""
    uploads = {"run.sh": b"#!/bin/sh\n", **(uploads or {})}
    blobs = {hashlib.sha256(data).hexdigest(): data for data in uploads.values()}
    workspace = ManifestWorkspace(Manifest.of_uploads(uploads), blobs.__getitem__)
    return read_submit(f"executable = run.sh\n{body}", workspace, **options)


def said(notices):
    return "\n".join(map(str, notices))


@pytest.fixture
def folder(tmp_path):
    for name in ("run.sh", "data/a.csv", "data/.hidden", "data/deep/b.csv", "other/a.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    return tmp_path


def read_in(folder, body):
    return read_submit(f"executable = run.sh\n{body}", LocalWorkspace(folder, {}))


def test_an_error_points_to_the_row_that_may_have_caused_it():
    with pytest.raises(FormatError, match=r"job.sub:2: .* rows:1: .*in quotes"):
        read('+Name = "$(a)"\nqueue a from rows', {"rows": b'"x"'})


def test_jobs_hold_only_what_differs():
    submission = read("arguments = $(Process)\nrequest_memory = 1GB\nqueue 3")
    assert [dict(job.own_items()) for job in submission.jobs] == [
        {"ProcId": 0},
        {"Args": "1", "ProcId": 1},
        {"Args": "2", "ProcId": 2},
    ]
    assert submission.jobs[2]["RequestMemory"] == 1024


def test_a_job_does_not_inherit_what_only_the_first_has():
    rows = 'true "a b"\nfalse c\nfalse'
    jobs = read(f"queue hold, arguments from (\n{rows}\n)").jobs
    assert [job_arguments(job) for job in jobs] == [["a", "b"], ["c"], []]
    assert [job["HoldReasonCode"] for job in jobs] == [15, UNDEFINED, UNDEFINED]


def test_random_values_are_drawn_for_each_job():
    jobs = read("+Seed = $RANDOM_INTEGER(0,1000000000)\nqueue 5").jobs
    assert len({job["Seed"] for job in jobs}) == 5


def test_a_custom_attribute_has_the_last_word_in_any_spelling():
    submission = read("+jobprio = 4\npriority = $(Process)\nqueue 2")
    assert [job["JobPrio"] for job in submission.jobs] == [4, 4]
    assert "job.sub:2: +jobprio overrides priority" in said(submission.warnings)


def test_requests_add_their_clauses_to_requirements():
    body = "request_cpus = 2\nrequest_gpus = 1\nrequest_fpgas = 1\nrequirements = A || B\nqueue"
    submission = read(body)
    assert submission.added_clauses == [
        "TARGET.Disk >= RequestDisk",
        "TARGET.Memory >= RequestMemory",
        "TARGET.Cpus >= RequestCpus",
        "TARGET.GPUs >= RequestGPUs",
        "TARGET.fpgas >= Requestfpgas",
        "TARGET.HasFileTransfer",
    ]
    slot = {"A": True, "Disk": 9, "Memory": 512, "Cpus": 2, "GPUs": 1, "HasFileTransfer": True}
    job = submission.jobs[0]
    assert job.evaluate("Requirements", ClassAd(slot | {"FPGAs": 1})) is True
    assert job.evaluate("Requirements", ClassAd(slot | {"FPGAs": 0})) is False


@pytest.mark.parametrize(
    ("code", "completions", "ends"), [(0, 1, True), (7, 1, True), (1, 2, False), (1, 3, True)]
)
def test_retries_end_on_success_on_the_named_code_or_when_used_up(code, completions, ends):
    job = read("max_retries = 2\nretry_until = 7\nqueue").jobs[0]
    ended = ClassAd({"ExitCode": code, "NumJobCompletions": completions}, job)
    assert ended.evaluate("OnExitRemove") is ends


def test_the_owner_completes_an_accounting_group():
    assert read("nice_user = true\nqueue", owner="ada").shared["AccountingGroup"] == "nice-user.ada"


def test_an_attribute_knows_its_line():
    submission = read('+Owner = "eve"\nrequest_cpus = 2\nRequestMemory = 5\nqueue')
    lines = [submission.place_of(name).line for name in ("owner", "RequestMemory", "QDate")]
    assert lines == [2, 4, 5]


def test_the_command_line_is_read_before_the_file():
    submission = read("b = 1\narguments = $(a) $(b)\nqueue", overrides={"a": "x", "b": "y"})
    assert job_arguments(submission.jobs[0]) == ["x", "1"]
    assert "replaces the b from the command line" in said(submission.warnings)


def test_an_included_file_is_read_in_place():
    submission = read("include : more\ninclude ifexist : none\nqueue", {"more": b"priority = 3"})
    assert submission.shared["JobPrio"] == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reqest_cpus = 8", "did you mean request_cpus?"),
        ("request_cpu = 8", "did you mean request_cpus?"),
        ("request_memroy = 8", "did you mean request_memory?"),
        ("colour = red", "nothing uses $(colour)"),
        ("arguments = 1 # steps", "# remark"),
        ("arguments = 'a b'", "single quotes group words only"),
        ("arguments = $(nope)", "$(nope) is not set"),
        ("arguments = $ENV(PATH)", "$ENV(PATH) is not set"),
        ("request_disk = 100", "means 100 KiB"),
        ('requirements = "OpSys" == "LINUX"', '"OpSys" in quotes'),
        ("+Project = “tides”", "typographic quotes"),
        ("+Project = tides", 'for text write "tides"'),
        ("notify_user = ann", "notify_user has no effect here"),
        ("require_gpus = Capability > 7", "no effect on any job"),
        ("queue x matching none*", "nothing matches none*"),
    ],
)
def test_nothing_is_silently_ignored(line, message):
    warnings = read(f"{line}\nqueue 2").warnings
    assert [w.place.line for w in warnings if message in w.message] == [2]


def test_a_sound_file_gets_no_notices():
    body = 'x = 1\narguments = "$(x) #1"\nnotification = never\nrequest_disk = 1GB\nqueue in (a)'
    submission = read(body)
    assert submission.warnings + submission.refusals == []


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,b\n1,2", "heading"),
        ("1;2", "semicolons"),
        ('"x y",2', "quotes do not group"),
        ("1,2,,", "ends in a separator"),
        ("# note\n1,2", "no comment"),
        ("1", "fewer than 2"),
        ("Total,", "fewer than 2"),
    ],
)
def test_doubtful_rows_are_named(rows, message):
    submission = read("arguments = x\nqueue a, b from rows", {"rows": rows.encode()})
    assert [str(w.place) for w in submission.warnings if message in w.message] == ["rows:1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("container_image = a.sif", "containers are not supported"),
        ("universe = local", "only vanilla"),
        ("input = none.txt", "not among the uploads"),
        ("transfer_input_files = https://example.org/a", "is a URL"),
        ('request_memory = "2GB"', "must be a number"),
    ],
)
def test_what_cannot_run_here_is_read_but_refused(line, message):
    (refusal,) = read(f"{line}\nqueue 2").refusals
    assert refusal.place.line == 2
    assert message in refusal.message


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("queue 1000001", "1,000,001 jobs"),
        ("queue x from ls |", "never run"),
        ("include command : ls", "never run"),
        ("queue x from /etc/passwd", "not among the uploads"),
        ("queue x in (a", "never closed"),
        ("queue 2 # two", "not a number of jobs"),
        ("hold = maybe", "true or false"),
        ("request_memory = 2GiB", "neither a size"),
        ("kill_sig = soft", "SIGTERM"),
        ('+Arguments = "\'a"', "never closed"),
        ("error : stop here", "stop here"),
    ],
)
def test_a_mistake_is_named_with_its_line(line, message):
    with pytest.raises(FormatError, match=f"job.sub:2: .*{message}"):
        read(f"{line}\nqueue")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("#" * 5_000_000, "4 MiB"),
        ("queue 600000\nqueue 600000", "1,200,000 jobs"),
        (f"output = {'x' * 9000}$(Process)\nqueue 1000000", "too much text"),
        ("include : again", "20 includes"),
    ],
    ids=["file", "jobs", "text", "includes"],
)
def test_limits_refuse_before_the_work_is_done(body, message):
    with pytest.raises(FormatError, match=message):
        read(body, {"again": b"include : again"})


@pytest.mark.parametrize(
    ("lines", "arrivals"),
    [
        ("data", ["data/.hidden", "data/a.csv", "data/deep/b.csv"]),
        ("data/", [".hidden", "a.csv", "deep/b.csv"]),
        ("data/deep/b.csv", ["b.csv"]),
        ("data/deep/b.csv\npreserve_relative_paths = true", ["data/deep/b.csv"]),
        ("a.csv, ../run.sh\ninitialdir = other", ["a.csv"]),
    ],
)
def test_inputs_arrive_where_htcondor_puts_them(folder, lines, arrivals):
    submission = read_in(folder, f"transfer_input_files = {lines}\nqueue")
    inputs = submission.inputs(submission.jobs[0])
    assert [file.path_in_scratch for file in inputs if file.role == "input"] == arrivals
    assert ("run.sh", f"{folder}/run.sh", "executable") in inputs


def test_two_files_of_one_name_are_refused(folder):
    body = "transfer_input_files = data/a.csv, other/a.csv\nqueue"
    assert "both arrive as a.csv" in said(read_in(folder, body).refusals)
    assert "cannot be both" in said(read(body, {"a.csv": b""}).refusals)


def test_uploads_answer_for_any_folder_and_system_programs_stay_behind():
    body = "executable = /bin/cat\nqueue input matching data/*.csv"
    submission = read(body, {"in.csv": b"1"})
    assert submission.shared["In"] == "data/in.csv"
    assert submission.inputs(submission.jobs[0]) == [("in.csv", "/uploads/in.csv", "stdin")]


def test_the_server_reads_the_same_jobs_from_the_manifest_alone(folder):
    (folder / "rows").write_text("1\n2\n")
    text = (
        "executable = run.sh\ngetenv = LANG\ntransfer_input_files = data/deep\n"
        "arguments = $ENV(HOME) $RANDOM_INTEGER(0,99999) $(SUBMIT_TIME) $(x)\n"
        "queue x from rows\nqueue x matching */*.csv"
    )
    local = LocalWorkspace(folder, {"HOME": "/h", "LANG": "C", "SECRET": "s"})
    here = read_submit(text, local)
    manifest, uploads = manifest_for(local, here)
    blobs = {digest: path.read_bytes() for digest, path in uploads.items()}
    folder.rename(folder.with_name("gone"))

    sent = Manifest.model_validate_json(manifest.model_dump_json())
    there = read_submit(text, ManifestWorkspace(sent, blobs.__getitem__))

    assert len(there.jobs) == 4
    assert there.jobs == here.jobs
    assert [file.path_in_scratch for file in there.inputs(there.jobs[3])] == [
        "deep/b.csv",
        "run.sh",
    ]
    assert sent.variables == {"HOME": "/h", "LANG": "C"}
    assert sorted(path.name for path in uploads.values()) == ["b.csv", "rows", "run.sh"]


def test_a_dry_run_shows_the_jobs_and_warns_on_standard_error(monkeypatch):
    monkeypatch.chdir(CASES / "tutorial-basic")
    plain = CliRunner().invoke(main, ["submit", "job.sub", "notify_user=ann", "--dry-run"])
    assert "show.sh table.csv 12" in plain.stdout
    assert "warning: notify_user has no effect here" in plain.stderr
    as_json = CliRunner().invoke(main, ["submit", "job.sub", "priority=2", "--dry-run", "--json"])
    assert json.loads(as_json.stdout)["jobs"][0]["JobPrio"] == 2


AWKWARD = st.lists(
    st.sampled_from([*"\"' \t\\#$;=“\u00a0", "$(x)", "$ENV(A)"])
    | st.characters(codec="utf-8", exclude_characters="\r\n\0")
).map("".join)


@seeded
@given(st.lists(AWKWARD))
def test_arguments_come_back_as_they_were_quoted(words):
    assert job_arguments(read(f"arguments = {quote_arguments(words)}\nqueue").jobs[0]) == words


@seeded
@given(st.dictionaries(st.from_regex(r"[A-Za-z_][A-Z0-9_]{0,5}", fullmatch=True), AWKWARD))
def test_the_environment_comes_back_as_it_was_quoted(variables):
    value = quote_arguments(f"{name}={text}" for name, text in variables.items())
    assert job_environment(read(f"environment = {value}\nqueue").jobs[0]) == variables


@seeded
@given(AWKWARD)
def test_literal_text_stays_text(text):
    job = read(f"description = {literal(f'a{text}')}\nqueue").jobs[0]
    assert job["JobDescription"] == f"a{text}".strip()


def test_literal_text_cannot_start_a_new_line():
    with pytest.raises(ValueError, match="line break"):
        literal("a\nqueue 9")


NAMES = [*SPELLINGS, "+A", "+Cmd", "+Args", "+RequestX", "request_true", "x", "MY."]
VALUES = [*"\"'()[]{},:*/\\#1 ²-", "$(x)", "$INT(x)", "1e999", "GB", "true", "run.sh", "9" * 30]
VALUE = st.lists(st.sampled_from(VALUES) | st.text(max_size=2), max_size=4).map("".join)
STARTS = ["queue ", "queue x in ", "queue x,y from ", "queue matching ", "if ", "include :", ""]
LINE = st.tuples(st.sampled_from([f"{n} = " for n in NAMES]) | st.sampled_from(STARTS), VALUE)


@seeded
@given(st.lists(LINE.map("".join), max_size=3))
def test_any_text_gives_runnable_jobs_or_a_format_error(lines):
    with contextlib.suppress(FormatError):
        for job in read("\n".join([*lines, "queue"])).jobs:
            assert all("\0" not in word for word in [*job_arguments(job), *job_environment(job)])
