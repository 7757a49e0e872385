import contextlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from matchmaking.classad import (
    FUNCTIONS,
    ClassAd,
    ClassAdSyntaxError,
    evaluate,
    parse,
    parse_ad,
    unparse,
)
from matchmaking.classad.operators import BINARY_OPERATORS

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)

AWKWARD = [
    *("0", "-1", "9223372036854775807", "-9223372036854775808", "-0.0", "2.5", "1e308", "1e999"),
    *('real("NaN")', "true", "undefined", "error", '""', '"a,b"', '"é\\377\\n"', '"%s%"', '"("'),
    *("{}", '{1, "a"}', "{[a = 1]}", "[a = b]", "MY", "a", "TARGET.b", "'x y'"),
    *("absTime(1e18, 5)", 'absTime("2020-02-03")', "relTime(1e999)", 'relTime("1.5")'),
]
MY, TARGET = parse_ad("[a = b; c = MY]"), parse_ad("[b = {a, 2}]")


def larger(texts):
    return st.one_of(
        st.builds("{} {} ({})".format, texts, st.sampled_from(sorted(BINARY_OPERATORS)), texts),
        st.builds("{} {}".format, st.sampled_from("-+!~"), texts),
        st.builds("{} ? {} : {}".format, texts, texts, texts),
        st.builds("({})[{}]".format, texts, texts),
        st.builds("[a = {}; b = {{{}}}].b".format, texts, texts),
        st.builds(
            "{}({})".format,
            st.sampled_from(sorted(FUNCTIONS)),
            st.lists(texts, max_size=4).map(", ".join),
        ),
    )


expressions = st.recursive(st.sampled_from(AWKWARD), larger, max_leaves=8).map(parse)
any_text = st.text(
    st.characters(exclude_categories=()) | st.sampled_from("\"'\\()[]{}.=?:-1e /*\n")
)
constants = st.recursive(
    st.one_of(st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(), any_text), st.lists
)


@seeded
@given(expressions)
def test_a_printed_expression_parses_back(expr):
    assert parse(unparse(expr)) == expr


@seeded
@given(expressions)
def test_any_expression_has_a_value_that_prints_as_itself(expr):
    printed = unparse(evaluate(expr, MY, TARGET, now=0))
    assert unparse(evaluate(parse(printed))) == printed


def test_no_function_raises_on_awkward_arguments():
    values = [evaluate(parse(text), MY, TARGET) for text in AWKWARD]
    for function in FUNCTIONS.values():
        for count in filter(function.accepts, (1, 2, 3)):
            call = parse(f"{function.name}({', '.join('xyx'[:count])})")
            for x in values:
                for y in values if count > 1 else values[:1]:
                    assert unparse(evaluate(call, ClassAd({"x": x, "y": y})))


@seeded
@given(any_text, st.booleans())
def test_any_text_parses_or_is_refused_at_a_place_within_it(text, old_syntax):
    offset = 0
    with contextlib.suppress(ClassAdSyntaxError):
        parse_ad(text)
    try:
        parse(text, old_syntax=old_syntax)
    except ClassAdSyntaxError as error:
        offset = error.offset
    assert 0 <= offset <= len(text)


@seeded
@given(st.text(st.sampled_from('a\\"\n é')), st.booleans())
def test_any_string_can_be_written_in_either_syntax(text, old_syntax):
    for value in (text, [text, text]):
        assert (
            evaluate(parse(unparse(value, old_syntax=old_syntax), old_syntax=old_syntax)) == value
        )


@seeded
@given(st.dictionaries(any_text, constants | expressions, max_size=3))
def test_any_ad_survives_strict_json(attributes):
    ad = ClassAd(attributes)
    stored = json.dumps(ad.to_json(), ensure_ascii=False, allow_nan=False).encode()
    assert ClassAd.from_json(json.loads(stored)) == ad
