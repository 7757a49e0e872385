"""Whatever the expression and the ads, a column holds what the plain evaluator says."""

from random import Random

import numpy as np
import pytest

from matchmaking.classad import UNDEFINED, ClassAd, as_number, evaluate, is_true, parse, parse_ad
from matchmaking.classad.columns import Column, Sheet, Side, Table, Variant, filled
from matchmaking.classad.operators import BINARY_OPERATORS, UNARY_OPERATORS

NOW = 1_750_000_000
NAMES = "abcdef"
COMMON = ["0", "1", "2", "-3", "7", "0.0", "2.5", "1.0", "true", "false", "undefined", '"x"']
ODD = [
    *("error", '"X"', '""', '"x,y"', '"é"', '"É"', "-0.0", "1e308", "-1e308", "0.0/0", "-1.0/0"),
    *("9223372036854775807", "4503599627370495", "9007199254740993", "{1, 2}", "[k = 1]"),
    *("relTime(5)", "CurrentTime", "time()"),
]
FORMS = [
    *("({} ? {} : {})", "ifThenElse({}, {}, {})", "isUndefined({})", "isError({})", "int({})"),
    *(
        "strcat({}, {})",
        "stringListMember({}, {})",
        "quantize({}, {{2}})",
        "size({})",
        "string({})",
    ),
    *("nosuch({})", "floor({}, {})", "{{{}, {}}}[1]", "member({}, {{{}, 1}})", "[k = {}].k"),
    *(f"({op} {{}})" for op in UNARY_OPERATORS),
]


def expression(random, depth, names):
    if depth == 0 or random.random() < 0.15:
        if names and random.random() < 0.6:
            return random.choice(["", "", "MY.", "TARGET."]) + random.choice(names)
        return f"({random.choice(ODD if random.random() < 0.2 else COMMON)})"
    if random.random() < 0.3:
        form = random.choice(FORMS)
    else:
        form = f"({{}} {random.choice([*BINARY_OPERATORS, *['&&', '||'] * 5, *'+-*<'])} {{}})"
    return form.format(*(expression(random, depth - 1, names) for _ in range(3)))


def ads(random, count):
    """An attribute reads only those after it. Each name has its own mixture of contents."""
    parents = [None, ClassAd({"f": 3}), ClassAd({"e": "x"}, ClassAd({"f": 0.5}))]
    result = [ClassAd(parent=random.choice(parents)) for _ in range(count)]
    for place, name in enumerate(NAMES):
        depth, absent = random.choice([0, 0, 1, 3]), random.choice([0, 0, 0.3, 1])
        texts = [
            expression(random, depth, NAMES[place + 1 :]) for _ in range(random.choice([1, 3, 60]))
        ]
        for ad in result:
            if random.random() >= absent:
                ad[name] = parse(random.choice(texts))
    return result


def assert_same(column, expr, side, rows, other):
    pairs = [(row, other) if side is Side.ROW else (other, row) for row in rows]
    wanted = [evaluate(expr, my, target, now=NOW) for my, target in pairs]
    assert [repr(column.value(row)) for row in range(len(rows))] == list(map(repr, wanted)), expr
    assert filled(column.holds, len(rows)).tolist() == list(map(is_true, wanted))
    numbers = np.array([as_number(value) for value in wanted], float)
    np.testing.assert_array_equal(filled(column.numbers(np.nan), len(rows)), numbers)


@pytest.mark.parametrize("seed", range(60))
def test_random_expressions_agree_with_the_plain_evaluator(seed):
    random = Random(seed)
    rows = ads(random, 40)
    table = Table(Sheet(rows), NOW)
    texts = [*NAMES, *(expression(random, 3, NAMES) for _ in range(8))]
    for other in ads(random, 3):
        probe = table.probe(other)
        for expr in map(parse, texts):
            side = random.choice(list(Side))
            assert_same(table.evaluate(expr, side, probe), expr, side, rows, other)


@pytest.mark.parametrize("seed", range(40))
def test_a_variant_agrees_with_ads_that_hold_its_values(seed):
    random = Random(seed)
    rows = ads(random, 40)
    table = Table(Sheet(rows), NOW, variable="ef")
    chosen = random.choices(range(len(rows)), k=25)
    values = {name: random.choices([0, 4, 1.5, UNDEFINED], k=len(chosen)) for name in "ef"}
    variant = Variant(np.array(chosen), {name: Column.of(it) for name, it in values.items()})
    changed = [
        ClassAd(
            {name: it[lane] for name, it in values.items() if it[lane] is not UNDEFINED}, rows[row]
        )
        for lane, row in enumerate(chosen)
    ]
    for other in ads(random, 2):
        probe = table.probe(other)
        for expr in map(parse, [*NAMES, *(expression(random, 2, NAMES) for _ in range(6))]):
            side = random.choice(list(Side))
            assert_same(table.evaluate(expr, side, probe, variant), expr, side, changed, other)
            assert_same(table.evaluate(expr, side, probe), expr, side, rows, other)


@pytest.mark.parametrize("op", BINARY_OPERATORS)
def test_each_operator_agrees_on_every_pair_of_odd_values(op):
    values = [evaluate(parse(text), now=NOW) for text in COMMON + ODD]
    rows = [ClassAd({"a": a, "b": b}) for a in values for b in values]
    table, expr = Table(Sheet(rows), NOW), parse(f"a {op} b")
    column = table.evaluate(expr, Side.ROW, table.probe(ClassAd()))
    assert_same(column, expr, Side.ROW, rows, ClassAd())


@pytest.mark.parametrize(
    ("row", "other", "text"),
    [
        ("[a = b ?: 1; b = a + n]", "[]", "a"),
        ("[a = TARGET.b ?: n]", "[b = TARGET.a + 1]", "a"),
        ('[a = eval(strcat("x", n))]', "[x1 = 5; x2 = 6]", "a"),
        ("[a = TARGET.x]", '[x = 1; Target = "moon"]', "a"),
        ("[a = TARGET.x; Target = [x = 9]]", "[x = 1]", "a"),
        ("[a = {n, TARGET.x}]", "[x = 1]", "sum(a)"),
        ("[a = size(MY)]", "[]", "a"),
        ("[]", "[]", " || ".join(f"n == {number}" for number in range(2, 3000))),
        ("[]", "[]", " + ".join(["n"] * 3000)),
    ],
    ids=[
        "circle",
        "circle-across",
        "eval",
        "named-target",
        "row-target",
        "list",
        "ad",
        "or",
        "sum",
    ],
)
def test_what_does_not_vectorise_still_agrees(row, other, text):
    rows = [ClassAd({"n": n}, parse_ad(row)) for n in range(4)]
    table, other, expr = Table(Sheet(rows), NOW), parse_ad(other), parse(text)
    assert_same(table.evaluate(expr, Side.ROW, table.probe(other)), expr, Side.ROW, rows, other)


def test_an_answer_is_not_reused_for_a_probe_whose_value_differs_only_in_type():
    table, expr = Table(Sheet([ClassAd({"a": 1})]), NOW), parse("a =?= TARGET.b")
    probes = [table.probe(ClassAd({"b": value})) for value in (1, 1.0, True)]
    assert [table.evaluate(expr, Side.ROW, it).value(0) for it in probes] == [True, False, False]
