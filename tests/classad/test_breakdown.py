import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from matchmaking.classad import ClassAd, evaluate, parse, parse_ad, unparse
from matchmaking.classad.breakdown import MAX_LEVELS, MAX_PARTS, breakdown
from matchmaking.classad.operators import BINARY_OPERATORS
from poolweb.cli.main import main

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)

CONSTANTS = ["0", "1", "2.5", "true", "false", "undefined", "error", '"a"', "CurrentTime"]
OPERATORS = ["&&", "||", "?:"] * 5 + sorted(BINARY_OPERATORS)


def larger(texts):
    return st.one_of(
        st.builds("{} {} ({})".format, texts, st.sampled_from(OPERATORS), texts),
        st.builds("({}) ? ({}) : ({})".format, texts, texts, texts),
        st.builds("ifThenElse({}, {}, {})".format, texts, texts, texts),
        st.builds(
            str.format,
            st.sampled_from(
                ["!({})", "isUndefined({})", "{{{}}}[0]", "[z = {}].z", "size({{{}}})"]
            ),
            texts,
        ),
    )


def expressions(*names):
    leaves = [scope + name for name in names for scope in ("", "MY.", "TARGET.")]
    leaves += [f'eval("{name}")' for name in names]
    return st.recursive(st.sampled_from(CONSTANTS + leaves), larger, max_leaves=6).map(parse)


def ads(**definitions):
    return st.fixed_dictionaries({}, optional=definitions).map(ClassAd)


def all_parts(part):
    yield part
    for each in part.parts:
        yield from all_parts(each)


def lines(text, my="[]", target="[]"):
    root = breakdown(parse(text), parse_ad(my), parse_ad(target), now=7)
    return [(each.text, each.value, each.found) for each in all_parts(root)]


layered = ads(a=expressions("b", "c"), b=expressions("c"), c=expressions())
tangled = ads(a=expressions("a", "b"), b=expressions("a", "b"))


@seeded
@given(expressions("a", "b", "c"), layered, layered)
def test_every_part_has_the_value_that_the_evaluator_gives_it(expr, my, target):
    def check(part, mine, other):
        assert part.value == unparse(evaluate(parse(part.text), mine, other, now=7))
        home = {"my": (my, target), "target": (target, my)}.get(part.found)
        if home:
            assert part.value == unparse(home[0].evaluate(parse(part.text).name, home[1], now=7))
        for each in part.parts:
            check(each, *home or (mine, other))

    check(breakdown(expr, my, target, now=7), my, target)


@seeded
@given(expressions("a", "b"), tangled, tangled)
def test_the_parts_that_are_not_skipped_give_the_whole_even_in_a_loop(expr, my, target):
    root = breakdown(expr, my, target, now=7)
    assert root.value == unparse(evaluate(expr, my, target, now=7))
    for part in all_parts(root):
        op = getattr(parse(part.definition or part.text), "op", None)
        if op in ("&&", "||") and not part.cut:
            used = [f"({each.value})" for each in part.parts if not each.skipped]
            neutral = "true" if op == "&&" else "false"
            assert unparse(evaluate(parse(f" {op} ".join([*used, neutral])))) == part.value


def test_names_open_to_their_definitions_and_say_where_they_were_found():
    my, target = "[Alias = Wanted; Memory = 4]", "[Wanted = Base * TARGET.Memory; Base = 2]"
    assert lines("{Alias, MY.Base, CurrentTime}", my, target)[1:] == [
        ("Alias", "8", "my"),
        ("Wanted", "8", "target"),
        ("Base", "2", "target"),
        ("TARGET.Memory", "4", "my"),
        ("MY.Base", "undefined", "nowhere"),
        ("CurrentTime", "7", "built-in"),
    ]


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        ("true && false && a && b", [False, False, True, True]),
        ("undefined && false", [False, False]),
        ('"text" || a', [False, True]),
        ("1 ?: a", [False, True]),
        ("0 ? a : b", [False, True, False]),
        ("ifThenElse(1, a, b)", [False, False, True]),
        ("undefined ? a : b", [False, True, True]),
    ],
)
def test_short_circuited_parts_are_marked(text, skipped):
    assert [each.skipped for each in breakdown(parse(text)).parts] == skipped


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("loop", "needs its own value"),
        ("nope(1)", "no function named nope"),
        ("size()", "number of arguments"),
        ("random(9)", "drawn anew"),
        ("TARGET.x", "hides the ad"),
    ],
)
def test_a_surprising_value_has_a_note(text, note):
    root = breakdown(parse(text), parse_ad("[loop = loop + 1; target = 3]"))
    assert note in list(all_parts(root))[-1].note


def test_size_depth_and_work_are_bounded():
    wide = breakdown(parse(" || ".join(["a"] * 3000)))
    assert (len(wide.parts), wide.cut) == (MAX_PARTS - 1, True)
    assert len(wide.text) < 1100

    deep = list(all_parts(breakdown(parse("!" * 100 + "a"))))
    assert (len(deep), deep[-1].cut) == (MAX_LEVELS, True)

    doubling = ClassAd({f"a{n}": parse(f"a{n + 1} + a{n + 1}") for n in range(40)})
    costly = breakdown(parse("a0"), doubling)
    assert (costly.value, costly.cut) == ("error", True)
    assert "500,000 steps" in costly.note


def test_the_command_prints_the_tree(tmp_path):
    (tmp_path / "slot").write_text("Memory = 4\nStart = RequestMemory <= Memory && Typo\n")
    (tmp_path / "job").write_text("RequestMemory = 8\n")
    ads = ["--my", str(tmp_path / "slot"), "--target", str(tmp_path / "job")]
    assert CliRunner().invoke(main, ["eval", "--explain", "Start", *ads]).stdout.splitlines() == [
        "Start  ->  false  (in MY)",
        "  = RequestMemory <= Memory && Typo",
        "  RequestMemory <= Memory  ->  false",
        "    RequestMemory  ->  8  (in TARGET)",
        "    Memory  ->  4  (in MY)",
        "  Typo  ->  undefined  (not found, skipped)",
    ]
