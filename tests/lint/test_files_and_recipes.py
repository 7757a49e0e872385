"""Config files and submit files; and that what poolweb and HTCondor write raises nothing."""

import json
from itertools import product
from pathlib import Path

import pytest
from click.testing import CliRunner

from matchmaking.classad import unparse
from matchmaking.engine.lint import (
    STANDARD,
    lint_config,
    lint_expression,
    lint_settings,
    lint_submission,
)
from matchmaking.engine.recipes import RECIPES
from matchmaking.engine.recipes.editing import with_recipe
from matchmaking.engine.settings.scopes import BASE, Scopes
from matchmaking.formats.config.defaults import DEFAULTS, IMPLIED
from matchmaking.formats.config.reader import read_config
from matchmaking.formats.config.templates import TEMPLATES
from matchmaking.formats.macros import Macros
from matchmaking.formats.submit import LocalWorkspace, read_submit
from poolweb.cli.config import config_command
from poolweb.cli.submit import submit

OPTIONS = {
    "platforms": {"attributes": ["", 'HasMatlab = true\nRoom = "B12"\nBig = Memory > 9000']},
    "whole-machine": {"reservation_delay": [0, 600], "cores_per_socket": [None, 4]},
    "fill-order": {"order": ["width-first", "depth-first"]},
    "short-lane": {
        "slots": [1, 3],
        "memory_mb": [0, 16],
        "users": ["", "ann, bob"],
        "admits_whole_machine_jobs": [True, False],
    },
    "priority": {
        "by": ["priority", "tier"],
        "preempts": [True, False],
        "caps": ["", "user ann = LEVEL\ngroup physics = LEVEL", "everyone = LEVEL"],
    },
    "desktop": {"on_return": ["suspend", "evict", "finish"], "owner_load": [0, 0.3]},
}


def variants(name):
    for values in product(*OPTIONS[name].values()):
        options = dict(zip(OPTIONS[name], values, strict=True))
        if "caps" in options:
            options["caps"] = options["caps"].replace("LEVEL", "LOW" if "tier" in values else "-3")
        yield RECIPES[name](**options)


def config_of(text):
    return read_config(text, "c", Macros(BASE), lambda *_: None)


def submission(*lines):
    text = "\n".join(["executable = /bin/true", *lines, "queue 2"])
    return read_submit(text, LocalWorkspace(Path.cwd(), {}))


def places(findings):
    return [(str(it.place), it.finding.code) for it in findings]


@pytest.mark.parametrize("name", RECIPES)
def test_no_recipe_raises_a_finding_alone_or_beside_the_others(name):
    bare = others = Scopes({"GROUP_NAMES": "physics"})
    for other in RECIPES:
        others = Scopes(with_recipe(next(variants(other)), others, None))
    for recipe, scopes in product(variants(name), (bare, others)):
        assert lint_settings([], with_recipe(recipe, scopes, None)) == {}, recipe


def test_htcondors_defaults_raise_nothing():
    assert lint_settings([], DEFAULTS | IMPLIED) == {}


@pytest.mark.parametrize("first", ["", "use POLICY : Always_Run_Jobs", "use POLICY : Desktop"])
def test_no_template_raises_a_finding_in_a_file_or_once_imported(first):
    for category, name in ((it, name) for it in TEMPLATES for name in TEMPLATES[it]):
        arguments = "(LATE, 7, late)" if name.endswith("_If") else ""
        config = config_of(f"LATE = $(StateTimer) > 9\n{first}\nuse {category} : {name}{arguments}")
        assert lint_config(config) == []
        imported = {each: config.typed.raw(each) for each in config.typed.names()}
        assert lint_settings([], imported) == {}, name


@pytest.mark.parametrize(
    "lines",
    [
        [],
        ["request_cpus = 4", "request_memory = 2GB", "request_disk = 1GB", "request_gpus = 1"],
        ["request_gpus = 1", "gpus_minimum_memory = 8GB", "should_transfer_files = NO"],
        ["request_scope = machine", "max_retries = 3", "retry_until = 7"],
    ],
)
def test_what_submit_generates_raises_nothing(lines):
    read = submission(*lines)
    assert lint_submission(read) == []
    for name in {"Requirements", "OnExitRemove"}.intersection(read.jobs[0]):
        assert lint_expression(unparse(read.jobs[0][name]), "job", STANDARD) == []


def test_a_config_files_findings_have_their_line_and_column():
    config = config_of(
        "START = Cpus > 1 && \\\n"
        "# a remark\n"
        "    $(HOUR) < Memroy\n"
        "START = $(START) && $(OWNED)\n"
        "OWNED @=end\n"
        "  Cpus > 1 ||\n"
        '  Activity == "Owner"\n'
        "@end\n"
        "STARTD.RANK = 7 - VirtualMachineID\n"
        "PREEMPT = Cpsu > 1\n"
        "PREEMPT = false\n"
    )
    assert places(lint_config(config)) == [
        ("c:3:15", "unknown-attribute"),
        ("c:7:3", "wrong-value"),
        ("c:9:15", "rank-ignores-job"),
    ]


def test_a_submit_files_findings_have_their_line_and_column():
    read = submission(
        "wanted = OpSys == 'LINUX'",
        "requirements = $(wanted) && HasMatlab && MY.Memory > 2048",
        "rank = RequestCpus",
        "request_memory = 4",
        "queue",
        "periodic_remove = JobStatsu == 5",
    )
    assert places(lint_submission(read)) == [
        ("job.sub:2:19", "single-quotes"),
        ("job.sub:3:42", "wrong-side"),
        ("job.sub:4:8", "rank-ignores-slot"),
        ("job.sub:5:18", "wrong-unit"),
        ("job.sub:7:19", "unknown-attribute"),
    ]


def test_sound_submit_files_raise_nothing():
    read = submission(
        '+Project = "a"',
        "+Need = Memory > 1024",
        'requirements = HasCVMFS == true && Site != "b" && Need && SlotID > $(Process)',
        "rank = Memory + KFlops",
        "request_memory = ifThenElse(MemoryUsage =!= undefined, MemoryUsage * 2, 2048)",
        "periodic_release = HoldReasonCode == 34 && NumJobStarts < 3",
        'on_exit_hold = ExitBySignal == true || ExitCode != 0 && Project == "a"',
    )
    assert lint_submission(read) == []


@pytest.mark.parametrize(
    ("command", "options", "text"),
    [
        (config_command, [], "A = 1\nSTART        = Memroy > 100"),
        (submit, ["--dry-run"], "executable = /bin/true\nrequirements = Memroy > 100\nqueue"),
    ],
)
def test_the_commands_print_findings(tmp_path, command, options, text):
    (tmp_path / "file").write_text(text)
    result = CliRunner().invoke(command, [str(tmp_path / "file"), "--json", *options])
    assert f"{tmp_path}/file:2:16: " in result.stderr
    assert "Write Memory." in result.stderr
    [finding] = json.loads(result.stdout)["findings"]
    assert (finding["line"], finding["column"], finding["fix"]["replacement"]) == (2, 16, "Memory")


def test_config_names_a_syntax_error_once(tmp_path):
    (tmp_path / "file").write_text('START = Owner = "ann"')
    [line] = CliRunner().invoke(config_command, [str(tmp_path / "file")]).stderr.splitlines()
    assert line.startswith(f"{tmp_path}/file:1:15: A single = does not compare")
