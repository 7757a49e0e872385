import copy
import json
import math
from http import HTTPMethod, HTTPStatus

import pytest

from matchmaking.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    ClassAd,
    RelTime,
    as_number,
    is_true,
    parse,
    parse_ad,
)


def test_an_ad_ignores_case_and_keeps_spelling_and_order():
    ad = ClassAd({"Owner": "ann", "Cpus": 1})
    ad["CPUS"] = 2
    ad["Memory"] = 3
    del ad["OWNER"]
    assert list(ad.items()) == [("Cpus", 2), ("Memory", 3)]
    assert list(ClassAd({"Owner": "bo", "Cpus": 1})) == ["Owner", "Cpus"]


def test_constants_are_held_as_plain_values():
    ad = parse_ad('[a = -1; b = "x + 1"; c = {1, [d = 2]}; e = {a}]')
    assert ad.own == {"a": -1, "b": "x + 1", "c": [1, ClassAd({"d": 2})], "e": parse("{a}")}


def test_an_enum_member_is_held_as_its_value():
    ad = ClassAd({"n": HTTPStatus.OK, "s": HTTPMethod.GET, "same": parse('n is 200 && s is "GET"')})
    assert ad.evaluate("same") is True


def test_a_parents_expression_reads_the_childs_attributes():
    shared = parse_ad("[ProcId = 0; Seed = ProcId * 10 + TARGET.Cpus]")
    job = ClassAd({"procid": 3}, shared)
    assert job.evaluate("seed", ClassAd({"Cpus": 4})) == 34
    assert job.to_json(own=True) == {"procid": 3}
    assert job.to_json() == {"procid": 3, "Seed": "/Expr(ProcId * 10 + TARGET.Cpus)/"}
    assert copy.deepcopy(job) == job


def test_the_given_time_is_the_only_clock():
    ad = parse_ad("[t = {time(), CurrentTime, int(absTime())}]")
    assert ad.evaluate("t", now=100.7) == [100, 100, 100]


@pytest.mark.parametrize(
    ("value", "matches", "rank"),
    [
        (True, True, 1.0),
        (-2, True, -2.0),
        (0.0, False, 0.0),
        ("3", False, None),
        ([1], False, None),
    ],
)
def test_only_numbers_count_in_a_match(value, matches, rank):
    assert (is_true(value), as_number(value)) == (matches, rank)


def as_jsonb_would(data):
    """PostgreSQL refuses NUL, surrogates and nan, and respells numbers without an exponent."""
    text = json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    assert b"\\u0000" not in text
    return json.loads(text, parse_float=lambda it: int(float(it)) if "e+" in it else float(it) + 0)


@pytest.mark.parametrize(
    "value",
    [
        *("/Expr(1 + 1)/", "/Expr(", "/Text(\\x00)/", "a\0b", "\udcff", "\ud800", "é\n"),
        *(1e20, -0.0, 1.0, 1e-7, math.inf, -math.inf, math.nan, 2**63 - 1, True),
        *(UNDEFINED, ERROR, AbsTime(5, 3600), RelTime(1.5), [1e20, ["/Expr(x)/"]]),
        parse("{a, [b = c; d = 1e20]}"),
    ],
    ids=ascii,
)
def test_an_awkward_value_survives_the_database(value):
    ad = ClassAd({"A": value})
    assert ClassAd.from_json(as_jsonb_would(ad.to_json())) == ad


def test_a_stored_expression_is_parsed_once():
    first, second = (ClassAd.from_json({"Rank": "/Expr(Mips * 2)/"}) for _ in range(2))
    assert first["Rank"] is second["Rank"]


def test_writing_to_an_ad_with_another_parent_leaves_the_first_as_it_was():
    first = ClassAd({"Cpus": 1, "Memory": 2})
    first["Disk"] = 3
    written, cut = first.over(ClassAd({"Arch": "ARM"})), first.over(None)
    written["CPUS"], written["Extra"] = 4, 5
    del cut["Memory"]
    assert dict(first) == {"Cpus": 1, "Memory": 2, "Disk": 3}
    assert dict(written) == {"Arch": "ARM", "Cpus": 4, "Memory": 2, "Disk": 3, "Extra": 5}
    assert dict(cut) == {"Cpus": 1, "Disk": 3}
