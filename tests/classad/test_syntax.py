import pickle

import pytest

from matchmaking.classad import (
    Attribute,
    Binary,
    ClassAdSyntaxError,
    Scope,
    Unary,
    evaluate,
    parse,
    parse_ad,
    references,
    unparse,
)


@pytest.mark.parametrize(
    ("text", "offset", "advice"),
    [
        ("", 0, "empty"),
        ("a && (b || c", 5, "no closing )"),
        ("member(x, {1, 2)", 15, "a comma or }"),
        ("a)", 1, "closes nothing"),
        ('Owner == "bob', 9, "no closing quote"),
        ('Owner = "bob"', 6, "write =="),
        ("Owner == \u201cbob\u201d", 9, "curly quote"),
        ("Memory > 2K", 9, "no unit"),
        ("x == 007", 5, "start with 0"),
        ("a and b", 2, "&&"),
        ("a ? 1", 5, "the : that goes with ?"),
        ("a &&", 4, "ends here"),
        ("$(START) && a", 0, "macro"),
        ("1 /* one", 2, "no closing */"),
        ('"é" + 99999999999999999999', 6, "64 bits"),
        ('absTime("soon")', 8, "cannot read"),
    ],
)
def test_a_syntax_error_points_at_its_character_and_advises(text, offset, advice):
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse(text)
    assert caught.value.offset == offset
    assert advice in caught.value.message


@pytest.mark.parametrize("text", ["A = 1\n\n  B = 2 @ 3\n", "[A = 1;\n\n  B = 2 @ 3]"])
def test_an_error_in_an_ad_has_its_line_and_column(text):
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse_ad(text)
    assert (caught.value.line, caught.value.column) == (3, 9)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (r'"C:\new\temp"', r"C:\new\temp"),
        (r'"a\\b"', r"a\\b"),
        (r'"say \"hi\""', 'say "hi"'),
        (r'"C:\dir\"', "C:\\dir\\"),
    ],
)
def test_in_old_syntax_a_backslash_escapes_only_a_quote(written, value):
    assert parse_ad(f"A = {written}\r\n")["A"] == value
    assert unparse(value, old_syntax=True) == written


def test_a_line_break_cannot_start_a_new_attribute_in_old_syntax():
    text = unparse("x\nOwner = 1", old_syntax=True)
    assert "\n" not in text
    assert evaluate(parse(text, old_syntax=True)) == "x\nOwner = 1"


def test_printing_keeps_brackets_and_tidies_spaces():
    assert unparse(parse("(a+1)*2.5 is f(x,{1,'b c'})")) == "(a + 1) * 2.5 =?= f(x, {1, 'b c'})"


def test_printing_brackets_a_tree_that_was_built_by_hand():
    either = parse("a || b")
    tree = Binary("&&", Binary("&&", either, either), Unary("!", either))
    assert unparse(tree) == "(a || b) && (a || b) && !(a || b)"


def test_trees_are_equal_by_structure_and_type_but_not_by_position():
    assert len({parse(text) for text in ("x+1", " x + 1 ", "x+1.0", "x+true", 'x+"1"')}) == 4
    assert parse("TARGET.Cpus") == Attribute("Cpus", "TARGET")


def test_a_tree_can_be_pickled_after_it_was_evaluated():
    expr = parse(" + ".join(["1"] * 3000))
    assert evaluate(expr) == 3000
    assert pickle.loads(pickle.dumps(expr)) == expr


def test_references_give_each_name_with_its_scope_and_place():
    text = "TARGET.Memory > need && [a = 1; b = a + MY.x].b"
    found = [(it.key, it.scope, text[slice(*it.span)]) for it in references(parse(text)).attributes]
    assert found[:2] == [("memory", Scope.TARGET, "TARGET.Memory"), ("need", None, "need")]
    assert {key for key, _, _ in found[2:]} == {"b", "x"}


@pytest.mark.parametrize(
    ("text", "unknown", "clock", "random"),
    [
        ("MY.a + formatTime(5)", False, False, False),
        ('eval("a")', True, False, False),
        ("TARGET[name]", True, False, False),
        ("time() > 5", False, True, False),
        ("CurrentTime", False, True, False),
        ("formatTime()", False, True, False),
        ("random(5)", False, False, True),
    ],
)
def test_references_say_what_cannot_be_cached(text, unknown, clock, random):
    found = references(parse(text))
    assert (found.reads_unknown, found.reads_clock, found.reads_random) == (unknown, clock, random)
