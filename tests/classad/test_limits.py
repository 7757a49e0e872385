import pytest

from matchmaking.classad import (
    ERROR,
    BudgetExceeded,
    ClassAd,
    ClassAdSyntaxError,
    evaluate,
    evaluate_or_raise,
    parse,
    parse_ad,
    references,
    unparse,
)

NESTINGS = [
    ("(", ")"),
    ("{", "}"),
    ("[a = ", "]"),
    ("!", ""),
    ("debug(", ")"),
    ("false ? 0 : ", ""),
    ("", ".a"),
    ("", "[0]"),
]


def chain(template, links, last):
    """An ad in which a0 reads a1, and so on."""
    attributes = {f"a{n}": parse(template.replace("@", f"a{n + 1}")) for n in range(links)}
    return ClassAd({**attributes, f"a{links}": last})


def test_a_chain_of_thousands_of_clauses_works():
    text = " || ".join(f'Machine == "node{n}"' for n in range(5000))
    expr = parse(text)
    assert evaluate(expr, ClassAd({"Machine": "node4999"})) is True
    assert unparse(expr) == text
    assert expr in {parse(text)}
    assert len(references(expr).attributes) == 5000


@pytest.mark.parametrize(("before", "after"), NESTINGS)
def test_the_deepest_nesting_can_be_evaluated_printed_and_stored(before, after):
    expr = parse(before * 159 + "x" + after * 159)
    evaluate_or_raise(expr)
    assert parse(unparse(expr)) == expr
    ad = ClassAd({"a": expr})
    assert ClassAd.from_json(ad.to_json()) == ad


@pytest.mark.parametrize(("before", "after"), NESTINGS)
def test_deeper_nesting_is_refused(before, after):
    with pytest.raises(ClassAdSyntaxError, match="nested"):
        parse(before * 5000 + "x" + after * 5000)


def test_deep_json_is_refused():
    data = []
    for _ in range(5000):
        data = [data]
    with pytest.raises(ClassAdSyntaxError, match="nested"):
        ClassAd.from_json({"a": data})


@pytest.mark.parametrize("text", ['"' + "x" * 1_000_000 + '"', "1+" * 150_000 + "1"], ids=len)
def test_too_long_an_expression_is_refused(text):
    with pytest.raises(ClassAdSyntaxError, match=r"longer than|more than"):
        parse(text)


def test_attributes_may_read_each_other_a_hundred_deep():
    assert chain("@ + 1", 100, 0).evaluate("a0") == 100


@pytest.mark.parametrize(
    ("ad", "reason"),
    [
        (chain("@ + @", 60, 1), "steps"),
        (chain("{@, @}", 60, 1), "steps"),
        (chain("strcat(@, @)", 2, "x" * 300_000), "string of over"),
        (chain('replaceAll("x", @, @)', 3, "x" * 200), "string of over"),
        (chain("isError(@)", 5000, 1), "too deeply"),
        (parse_ad('[a0 = eval(s); s = "eval(s) ' + " " * 200 + '"]'), "too deeply"),
        (ClassAd({"a0": parse('regexp("(b+)+$", s)'), "s": "b" * 40 + "!"}), "regular"),
        (ClassAd({"a0": parse('regexp("(c+)+$", s)'), "s": ("c" * 12 + "!") * 3000}), "regular"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_runaway_evaluation_is_an_error_with_a_reason(ad, reason):
    assert ad.evaluate("a0") is ERROR
    with pytest.raises(BudgetExceeded, match=reason):
        evaluate_or_raise(ad["a0"], ad)


def test_a_pattern_that_ran_away_still_answers_for_easy_subjects():
    expr = parse('regexp("^(d+)+$", s)')
    assert evaluate(expr, ClassAd({"s": "d" * 40 + "!"})) is ERROR
    assert evaluate(expr, ClassAd({"s": "d" * 50})) is True


@pytest.mark.parametrize("pattern", ["end$", "nothing|end$", "^(a|b)*end", "(*UTF)(?i)END"])
def test_a_long_subject_is_searched(pattern):
    ad = ClassAd({"p": pattern, "s": "ab" * 2000 + "end"})
    assert evaluate(parse("regexp(p, s)"), ad) is True
