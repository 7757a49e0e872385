from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matchmaking.formats.submit.simple import read_simple, write_simple

CASES = Path(__file__).parents[1] / "conformance/cases/submit"
FILE = """\
# Tides, by the hour
Executable     = run.sh
RequestCpus    = 2
requirements   = HasAvx && \\
# not on the old ones
   Memory > 5
+Project = "tides"

# Go
queue 3
"""


def test_the_form_shows_what_it_has_fields_for_and_names_the_rest():
    reading = read_simple(FILE)
    names = ("executable", "cores", "requirements", "count", "memory")
    expected = ["program:run.sh", "2", "HasAvx && Memory > 5", "3", ""]
    assert [reading.values[name] for name in names] == expected
    assert (reading.others, reading.locked) == ({7: '+Project = "tides"'}, {})


@pytest.mark.parametrize(
    ("changes", "old", "new"),
    [
        ({"cores": "8"}, "RequestCpus    = 2", "RequestCpus    = 8"),
        ({"cores": ""}, "RequestCpus    = 2\n", ""),
        ({"count": "10"}, "queue 3", "queue 10"),
        ({"memory": "2 GB"}, '"tides"\n', '"tides"\nrequest_memory = 2 GB\n'),
        (
            {"requirements": "true"},
            "HasAvx && \\\n# not on the old ones\n   Memory > 5",
            "true\n# not on the old ones",
        ),
    ],
)
def test_an_edit_changes_only_its_own_lines(changes, old, new):
    assert write_simple(FILE, changes) == FILE.replace(old, new)


@pytest.mark.parametrize(
    ("text", "field", "why"),
    [
        ("request_cpus = $(n)\nqueue", "cores", "macro"),
        ("request_memory = 2 * MemoryUsage\nqueue", "memory", "plain amount"),
        ("if defined big\nrequest_cpus = 8\nendif\nqueue", "cores", "an if"),
        ("args = a\nqueue\narguments = b\nqueue", "arguments", "more than once"),
        ("queue\npriority = 1", "priority", "after a queue"),
        ("requirements @=end\ntrue\n@end\nqueue", "requirements", "block"),
        ("+RequestCpus = 4\nqueue", "cores", "overrides"),
        ("queue x from (\npriority = 5\n)", "count", "plain number"),
    ],
)
def test_what_a_field_cannot_show_is_said_and_never_rewritten(text, field, why):
    assert why in read_simple(text).locked[field]
    assert write_simple(text, {field: "7"}) == text


@pytest.mark.parametrize(
    ("before", "after"),
    [("", "queue x from (\npriority = 5\n)\n"), ("a = 1\n", "if true\nb = 2\nqueue\nendif\n")],
)
def test_a_new_line_stays_out_of_lists_and_conditions(before, after):
    assert write_simple(before + after, {"priority": "7"}) == f"{before}priority = 7\n{after}"


def test_real_files_get_back_every_line_that_they_had():
    for path in CASES.glob("*/job.sub"):
        text = path.read_bytes().decode(errors="replace").replace("\r\n", "\n")
        if (
            read_simple(text).values.get("notification") == ""
            and "notification" not in text.lower()
        ):
            edited = write_simple(text, {"notification": "error"})
            assert read_simple(edited).values["notification"] == "error", path
            assert edited.replace("notification = error\n", "") == text, path


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("a $(){}\\\"'#=", min_size=1).map(str.strip))
def test_a_name_comes_back_as_it_was_typed(name):
    assert read_simple(write_simple(FILE, {"batch_name": name})).values["batch_name"] == name
