import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matchmaking.formats.errors import FormatError
from matchmaking.formats.macros import Assignment, MacroError, Macros, StatementReader
from matchmaking.formats.text import decode


def table(**texts):
    macros = Macros({"Base": "1"}, environ={"HOME": "/home/ada"}, folder="/runs")
    for name, text in texts.items():
        macros.define(name, text)
    return macros


def assignments(text):
    macros, found = Macros(), {}
    for statement in StatementReader(text, "f", macros):
        assert isinstance(statement, Assignment)
        macros.define(statement.name, statement.text)
        found[statement.name] = (statement.place.line, statement.text)
    return found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(N) $(empty:d) $(nope:$(n)) $($(which)) x$(nope)y", "7 d 7 7 xy"),
        ("$(DOLLAR)(n) $$(Memory) $$([1+$(n)])", "$(n) $$(Memory) $$([1+7])"),
        ("$(a b) $int(n) $HOME $(n", "$(a b) $int(n) $HOME $(n"),
        ("$ENV(HOME) $ENV(PATH) $ENV(PATH:none)", "/home/ada UNDEFINED none"),
        ("$INT(3*4) $INT(n,v%03dx) $REAL(n) $REAL(n,%.1f)", "12 v007x 7 7.0"),
        ("$STRING(joined) $EVAL(joined) $EVAL(1+2) $STRING(list)", "ab ab 3 a, b, c"),
        ("$CHOICE(1,list) $CHOICE(0,x,y) $SUBSTR(path,2,-3)", "b x /b/c/d.tar"),
        ("$Fp(path) $Fdd(path) $Fdn(path) $Fxb(path)", "/a/b/c/ b/c/ c/d.tar gz"),
        ("$Fqa(n) $Ff(n) $BASENAME(path) $Fn(x/as-is.txt)", "'7' /runs/7 d.tar.gz as-is"),
    ],
)
def test_expansion_gives_what_htcondor_gives(text, expected):
    macros = table(
        n="7", empty="", which="n", list="a, b, c", path="/a/b/c/d.tar.gz", joined='strcat("a","b")'
    )
    assert macros.expand(text) == expected


def test_only_a_self_reference_binds_early():
    macros = table(base="$(BASE) $(later)", later="2")
    macros.define("later", "3")
    assert macros.raw("base") == "1 $(later)"
    assert macros.lookup("base") == "1 3"


def test_a_copy_changes_alone_and_draws_the_same_numbers():
    macros = table(a="1")
    twin = macros.copy()
    twin.define("B", "2")
    assert (macros.names(), twin.names()) == (["a"], ["a", "B"])
    assert macros.expand("$RANDOM_INTEGER(0,999999)") == twin.expand("$RANDOM_INTEGER(0,999999)")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"m0": "$(m1)", "m1": "$Fn(m0)"}, "m0 -> m1 -> m0"),
        ({f"m{n}": f"$(m{n + 1})" * 10 for n in range(12)}, "substitutions"),
        ({"m0": "$(m1)" * 2000, "m1": "x" * 2000}, "characters"),
        ({f"m{n}": f"$(m{n + 1})" for n in range(500)}, "deep"),
        ({"m0": "$INT(1,%999999999d)"}, "not a format"),
        ({"m0": "$CHOICE(2,a,b)"}, "no choice 2"),
    ],
)
def test_runaway_and_broken_macros_name_their_cause(texts, cause):
    with pytest.raises(MacroError, match=cause):
        table(**texts).lookup("m0")


def test_statements_keep_their_first_line():
    text = "# c \\\na = 1 \\\n# gone\n  2\nb @=end\n x\n y\n@end\nc = 3"
    assert assignments(text) == {"a": (2, "1 2"), "b": (5, "x\ny"), "c": (9, "3")}


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("defined a", True),
        ("! defined a", False),
        ("$(a)", True),
        ("$(nope)", False),
        ("version >= 9.1", True),
        ("version == 8", False),
        ("0", False),
    ],
)
def test_conditions_choose_one_branch(condition, holds):
    text = f"a = yes\nif {condition}\nb = 1\nelse if true\nif no\nc = 1\nendif\nd = 1\nendif"
    assert list(assignments(text)) == ["a", "b" if holds else "d"]


@pytest.mark.parametrize("text", ["if true", "else", "endif", "a @=x", "if 1 > 2\nendif"])
def test_a_broken_structure_is_refused(text):
    with pytest.raises(FormatError, match="f:1:"):
        assignments(text)


PIECES = ["$(", "$INT(", "$REAL(", "$SUBSTR(", "$CHOICE(", "$RANDOM_INTEGER(", "$Fdn(", "$EVAL("]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from([*PIECES, *"))),,:a1-%d. ²", "1e999"])).map("".join))
def test_any_text_fails_only_with_a_macro_error(text):
    with contextlib.suppress(MacroError):
        assert isinstance(table(a=text).expand(text), str)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_is_the_same_however_it_was_saved(encoding):
    assert decode("é = €\r\nb\rc".encode(encoding), "f") == "é = €\nb\nc"


def test_a_binary_file_is_refused_by_name():
    with pytest.raises(FormatError, match=r"runs\.xlsx:1: this is not a text file"):
        decode(b"PK\x03\x04\x00\x00", "runs.xlsx")
