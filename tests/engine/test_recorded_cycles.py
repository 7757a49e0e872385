"""`poolweb negotiate`, on cycles recorded from HTCondor and on bad folders."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
from click.testing import CliRunner

from poolweb.cli.main import main

CASES = Path(__file__).parents[1] / "conformance" / "cases" / "negotiation"
COMPARED = {
    "exact": ("job", "user", "slot", "preempts"),
    "slots-per-user": ("user", "slot", "preempts"),
    "count-per-user": ("user",),
}


def run(folder, *options):
    return CliRunner().invoke(main, ["negotiate", str(folder), *options], catch_exceptions=False)


@pytest.mark.parametrize("folder", sorted(CASES.iterdir()), ids=lambda folder: folder.name)
def test_the_matches_are_htcondors(folder):
    recorded = json.loads((folder / "expected.json").read_text())
    ours = json.loads(run(folder, "--json").stdout)
    wanted, made = (
        Counter(
            tuple(match[field] for field in COMPARED[recorded["compare"]])
            for match in it["matches"]
        )
        for it in (recorded, ours)
    )
    assert made == wanted


def test_the_table_shows_matches_and_why_the_rest_wait():
    lines = run(CASES / "ceiling").stdout.splitlines()
    assert lines[1].split() == ["2.0", "alice@example.org", "slot2@a.example.org"]
    assert any("alice@example.org over the ceiling of 3" in line for line in lines)
    assert lines[-1].startswith("11 jobs matched and 19 waiting")


def test_a_real_config_is_read_with_its_templates_macros_and_other_limits(tmp_path):
    folder = shutil.copytree(CASES / "ceiling", tmp_path / "pool")
    (folder / "more").write_text("NEGOTIATOR.DB_LIMIT = 2 + ($(DETECTED_CPUS) > 0)\n")
    (folder / "condor_config").write_text(
        "CGROUP_MEMORY_LIMIT = none\nDETECTED_CPUS_LIMIT = $(DETECTED_CPUS)\nDB_LIMIT = 1\n"
        "use POLICY : UWCS_Desktop\ninclude : more\n"
    )
    queue = folder / "jobs.ads"
    queue.write_text(queue.read_text().replace("ProcId =", 'ConcurrencyLimits = "db"\nProcId ='))
    result = run(folder, "--json")
    assert len(json.loads(result.stdout)["matches"]) == 3
    assert "condor_config:1: " in result.stderr
    assert "CGROUP_MEMORY_LIMIT is no concurrency limit" in result.stderr


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("slots.ads", "Cpus = 1\n\nMemory = (2\n", "slots.ads:3: "),
        ("jobs.ads", "# Mine\nOwner == 1\n", "jobs.ads:2: Expected Name = expression"),
        ("jobs.ads", None, "jobs.ads:1: there is no such file"),
        ("condor_config", "A = 1\nPREEMPTION_RANK = 1 +\n", "condor_config:2: PREEMPTION_RANK: "),
    ],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, name, text, complaint):
    folder = shutil.copytree(CASES / "ceiling", tmp_path / "pool")
    (folder / name).unlink()
    if text:
        (folder / name).write_text(text)
    result = run(folder, "--json")
    assert (result.exit_code, result.stdout) == (1, "")
    assert complaint in result.stderr
