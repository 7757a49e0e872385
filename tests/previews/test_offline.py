"""`poolweb negotiate --set`."""

import json

import pytest
from click.testing import CliRunner

from poolweb.cli.main import main

SLOT = """Name = "slot1@{0}"
Machine = "{0}"
Cpus = 1
Memory = {1}
State = "Unclaimed"
Start = TARGET.Size < 5
Rank = 0
Requirements = START
"""
JOB = """ClusterId = {0}
ProcId = 0
Owner = "{1}"
JobStatus = 1
Size = {2}
Requirements = true
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "slots.ads").write_text(f"{SLOT.format('a', 100)}\n{SLOT.format('b', 200)}")
    (tmp_path / "jobs.ads").write_text(f"{JOB.format(1, 'ann', 1)}\n{JOB.format(2, 'bob', 9)}")
    (tmp_path / "condor_config").write_text(
        "Most = 5\nSTART = TARGET.Size < $(Most)\nNEGOTIATOR.NEGOTIATOR_PRE_JOB_RANK = -Memory\n"
    )
    return lambda *words: CliRunner().invoke(
        main, ["negotiate", str(tmp_path), *words], catch_exceptions=False
    )


@pytest.mark.parametrize(
    ("assignment", "effect", "jobs"),
    [
        ("Most=$(Most) + 5", "rescued", ["2.0"]),
        ('START=$(START) && Owner != "ann"', "stranded", ["1.0"]),
        ("NEGOTIATOR_PRE_JOB_RANK=Memory", "moved", ["1.0"]),
    ],
)
def test_json_says_what_an_edit_changes(run, assignment, effect, jobs):
    assert json.loads(run("--set", assignment, "--json").stdout)["preview"][effect] == jobs


def test_tables_show_the_cycle_under_the_edit_and_then_the_difference(run):
    output = run("--set", "START=true", "--set", "RANK=TARGET.Size").stdout
    assert "2 jobs matched" in output
    assert "Would start: 1 job (2.0)" in output
    assert "bob@example.org: 0 -> 1 (+1)" in output
    assert "9  1 job, such as 2.0 of bob" in output


@pytest.mark.parametrize(
    ("assignment", "complaint"),
    [
        ("START", "Write --set NAME=EXPR"),
        ("START=1 +* 2", "1 +* 2\n     ^"),
        ("START=", "START: cannot be empty"),
        ("PREEMPTION_RANK=(", "PREEMPTION_RANK: "),
        ("Most=$(START)", "in a circle"),
        ("DEFAULT_PRIO_FACTOR=-1", "must be a number"),
    ],
)
def test_a_bad_edit_is_refused(run, assignment, complaint):
    result = run("--set", assignment)
    assert (result.exit_code, result.stdout) == (1, "")
    assert complaint in result.stderr


def test_a_setting_that_does_nothing_is_warned_of(run):
    assert "Did you mean START?" in run("--set", "STARTT=false").stderr
    assert "cannot be previewed on a dump" in run("--set", "NUM_SLOTS=4").stderr


def test_lint_knows_the_folders_attributes(run):
    result = run("--set", "START=TARGET.Sizee < 3", "--json")
    assert "Sizee" in result.stderr
    assert json.loads(result.stdout)["preview"]["stranded"] == ["1.0"]
    assert run("--set", "START=TARGET.Size < 3").stderr == ""


def test_why_explains_under_the_edit(run):
    assert "This cycle gives it" not in run("--why", "2.0").stdout
    assert "This cycle gives it" in run("--why", "2.0", "--set", "Most=10").stdout


def test_a_finding_is_underlined(run):
    assert "  1 < Memroy + 2\n      ^~~~~~\n" in run("--set", "START=1 < Memroy + 2").stderr
