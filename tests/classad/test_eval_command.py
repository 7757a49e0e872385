import subprocess
import sys

import pytest
from click.testing import CliRunner

from poolweb.cli.main import main


def run(*args, stdin=None):
    return CliRunner().invoke(main, ["eval", *map(str, args)], input=stdin)


@pytest.mark.parametrize(
    ("expr", "printed"),
    [("-3 + 1", "-2"), ("--3", "3"), ("-hours", "undefined"), ('"a\\033[0m"', '"a\\033[0m"')],
)
def test_the_value_is_printed(expr, printed):
    result = run(expr)
    assert (result.exit_code, result.stdout) == (0, f"{printed}\n")


def test_ads_are_read_in_either_syntax(tmp_path):
    (tmp_path / "job").write_text("# a job\nRequestMemory = 2 * 1024\n")
    (tmp_path / "slot").write_text("[Memory = 4096]")
    result = run("Memory - RequestMemory", "--my", tmp_path / "job", "--target", tmp_path / "slot")
    assert result.stdout == "2048\n"


def test_a_syntax_error_is_marked():
    result = run("Memory > 2K")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("<expression>:1: A number takes no unit")
    assert result.stderr.endswith("  Memory > 2K\n           ^\n")


@pytest.mark.parametrize(("content", "line"), [("A = 1\nB = (\n", 2), (None, 1)])
def test_a_bad_file_is_refused_by_name_and_line(tmp_path, content, line):
    path = tmp_path / "ad"
    if content:
        path.write_text(content)
    result = run("A", "--my", path)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"{path}:{line}: ")


@pytest.mark.parametrize("bad", ["{", "[]", '{"expr": 1}', '{"expr": "1", "my": {}}'])
def test_a_bad_line_is_refused_after_the_good_ones_are_answered(bad):
    result = run("--jsonl", stdin=f'{{"expr": "1"}}\n{bad}\n')
    assert (result.exit_code, result.stdout) == (1, '{"type": "integer", "value": 1}\n')
    assert result.stderr.startswith("<stdin>:2: ")


def test_reaching_a_limit_is_explained():
    result = run(f'regexp("(e+)+$", "{"e" * 40}!")')
    assert result.stdout == "error\n"
    assert "takes too long" in result.stderr


def test_the_command_loads_neither_django_nor_numpy():
    code = "import sys, poolweb.cli.evaluate; print({'django', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
