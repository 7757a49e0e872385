import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from matchmaking.engine.settings.checks import check_scopes
from matchmaking.engine.settings.config_import import sort_config
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.scopes import BASE, Scopes
from matchmaking.formats.config.reader import read_config
from matchmaking.formats.config.writer import write_config
from matchmaking.formats.errors import FormatError
from matchmaking.formats.macros import Macros
from poolweb.cli.main import main

CONFORMANCE = Path(__file__).parents[1] / "conformance"


def read(text):
    return read_config(text, "config", Macros(BASE), lambda *_: None)


@pytest.fixture
def run(tmp_path):
    def config(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "config").write_bytes(data)
        options = ["--json", "--cpus=8", "--memory=16000"]
        return CliRunner().invoke(main, ["config", str(tmp_path / "config"), *options])

    return lambda content: json.loads(config(content).stdout)


def test_the_recorded_answers_of_htcondor():
    poolweb = Path(sys.executable).with_name("poolweb")
    check = [sys.executable, CONFORMANCE / "check", "config", f"--poolweb={poolweb}"]
    done = subprocess.run([*check, f"--cases={CONFORMANCE / 'cases'}"], capture_output=True)
    assert done.returncode == 0, done.stdout


# As a startd of HTCondor 23.9.6 divided 8 cores and 16,000 MB.
@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("NUM_SLOTS = 3", [(2, 5333, "Partitionable")] * 3),
        ("use FEATURE : StaticSlots\nNUM_SLOTS = 2", [(1, 2000, "Static")] * 8),
        ("SLOT_TYPE_1 = cpus=2", [(8, 16000, "Partitionable")]),
        ("NUM_SLOTS_TYPE_1 = 3\nSLOT_TYPE_1 = mem=1000", [(2, 1000, "Static")] * 3),
        ("NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = cpus=1,25%", [(1, 4000, "Static")] * 2),
        ("NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = 5%", [(1, 800, "Static")] * 2),
        ("NUM_SLOTS_TYPE_2 = 2\nSLOT_TYPE_2 = c=1\nNUM_SLOTS = 4", [(1, 8000, "Static")] * 2),
    ],
)
def test_layouts(run, text, slots):
    assert [(ad["Cpus"], ad["Memory"], ad["SlotType"]) for ad in run(text)["slots"]] == slots


def test_odd_devices_go_to_the_first_slots(run):
    text = "MACHINE_RESOURCE_Cogs = 5\nMACHINE_RESOURCE_GPUs = CUDA0, CUDA1\nNUM_SLOTS_TYPE_1 = 1\n"
    text += "SLOT_TYPE_1 = cpus=1,gpus=1\nNUM_SLOTS_TYPE_2 = 3\nSLOT_TYPE_2 = cpus=2"
    assert [(ad["Cogs"], ad["GPUs"]) for ad in run(text)["slots"]] == [
        (2, 1),
        (1, 1),
        (1, 0),
        (1, 0),
    ]


def test_attributes_by_slot_and_type_as_a_startd_sets_them(run):
    lines = ["NUM_SLOTS_TYPE_1=2", "NUM_SLOTS_TYPE_2=1", "SLOT_TYPE_2_NAME_PREFIX=gpu"]
    lines += ["STARTD_ATTRS=B F", "B=2", "SLOT1_B=7", "SLOT_TYPE_1_B=8", "F=1", "STARTD.F=6"]
    lines += ["SLOT2_STARTD_ATTRS=C", "C=3", "SLOT_TYPE_2_RANK=3", "SLOT1_RANK=4"]
    slots = run("\n".join(lines))["slots"]
    assert [(ad["Name"][:4], ad["B"], ad.get("C"), ad["F"], ad["Rank"]) for ad in slots] == [
        ("slot", 7, None, 6, 0),
        ("slot", 8, 3, 6, 0),
        ("gpu3", 2, None, 6, 3),
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("NUM_SLOTS = 16", "config:1: NUM_SLOTS: the slots need 16 Cpus of 8"),
        ("NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = m=2G", "config:2: SLOT_TYPE_1: '2G' must be"),
        ("\nSTART = true # always", "config:2:14: A comment starts with"),
        ("use POLICY : Dekstop", "Did you mean Desktop?"),
        ("use SECURITY : Strong", "has no effect here"),
        ("START = VirtualMachineID < 3", "it is read as SlotID"),
        ("START = Owner == \u201cann\u201d", "curly quotes"),
    ],
)
def test_warnings(run, text, said):
    assert said in "\n".join(run(text)["warnings"])


@pytest.mark.parametrize("form", ["include command : touch {}", "include : touch {} |"])
def test_a_command_is_never_run(run, tmp_path, form):
    assert "never run" in run(form.format(tmp_path / "ran"))["warnings"][0]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(run, encoding):
    text = 'Room = "caf\u00e9"\r\n\r\nSTART\t=\tPlace == $(Room)\r\n'
    assert run(text.encode(encoding))["knobs"]["START"] == 'Place == "caf\u00e9"'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("A = 1\nwhat is this", "config:2: expected NAME = value"),
        ("{% if gpu %}", "render it first"),
        ("use COLOUR : Red", "after `use`"),
        ("use POLICY : Preempt_If", "needs the name of a setting"),
        ("include : gone", "not there"),
        ("error : stop here", "stop here"),
        ("A = $(B)\nB = $(A)", "circle"),
        ("A = x\n" + "A = $(A)$(A)\n" * 40, "grows beyond"),
        ("A0 = x\n" + "".join(f"A{n + 1} = $(A{n})$(A{n})\n" for n in range(40)), "substitutions"),
        ("#" * 4_000_001, "at most 4,000,000"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, said):
    with pytest.raises(FormatError, match=said):
        read(text).knobs()


def test_a_file_that_includes_itself_is_refused():
    with pytest.raises(FormatError, match="include itself"):
        read_config("include : me", "me", Macros(), lambda *_: "include : me")


LINES = st.text("ab =@#\\\"'end:if", min_size=1).map(str.strip)
VALUES = st.lists(LINES.filter(lambda line: line and line[0] != "#"), max_size=3).map("\n".join)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.from_regex(r"[A-Z]_[A-Z.]{0,5}", fullmatch=True), VALUES))
def test_what_is_written_reads_back(knobs):
    assert read(write_config(knobs, "A\nheading")).knobs() == knobs


PIECES = [
    *["START", "RANK", "NUM_SLOTS", "NUM_SLOTS_TYPE_1", "SLOT_TYPE_1", "STARTD_ATTRS", "STARTD."],
    *["MACHINE_RESOURCE_", "GROUP_NAMES", "use ", "POLICY", "FEATURE", "StaticSlots", "Preempt_If"],
    *["if ", "else", "endif", "defined ", "include ", "$(", "$INT(", "@=e", "@e", "cpus=", "1/0"],
    *[
        "=",
        "=",
        "=",
        ":",
        ",",
        "(",
        ")",
        "\n",
        "\n",
        "\n",
        "\n",
        "a",
        "1",
        "2",
        "%",
        "\\",
        "#",
        '"',
        "é",
    ],
    " ",
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join) | st.text())
def test_any_text_fails_only_with_our_own_errors(text):
    with contextlib.suppress(FormatError, SettingError):
        taken = sort_config(read(text), Scopes(), None).taken
        assert all(isinstance(value, str) for value in taken.values())
        check_scopes(Scopes(taken), {})
