"""Rules that the recorded cases do not reach."""

import pytest

from matchmaking.classad import evaluate, parse, parse_ad, unparse

# Each answer is that of HTCondor 25.14.
AS_IN_HTCONDOR = {
    'anyCompare(">", {undefined, 14}, 0)': "false",
    'join("-", "", "", "a", "")': '"a-"',
    'split("a , b , c")': '{"a", "b", "", "c"}',
    'split("a;:b", ":;")': '{"a", "b"}',
    'stringListMember("b", "a\\nb")': "true",
    'stringListMax("-1,-2")': "0",
    'stringListSubsetMatch(",", "a")': "false",
    'stringListsIntersect("a b", "c; a b ", ";")': "false",
    'replaceAll("x*", "abc", "-")': "error",
    'regexps("a", "xaya", "b", "g")': '"bb"',
    'regexps("(a)(x)?", "a", "\\\\2")': "error",
    'regexp("a b", "ab", "x")': "true",
    'versionLT("1.01", "1.1")': "true",
    "sum({true})": "true",
    'quantize("5", 2)': "6.0",
    "interval(-100000)": '"-1+03:46:40"',
    "relTime(90) / 4 == relTime(22.5)": "true",
    "splitTime(absTime(1600000000, 3600)).Hours": "13",
    "splitTime(relTime(-100000)).Days": "-1",
    "formatTime(5)": '"Thu Jan  1 00:00:05 1970"',
    'envV1ToV2("B=1;A=2;B=4")': '"A=2 B=4"',
    "argsToList(\"a 'b c' ''\")": '{"a", "b c", ""}',
    'listToArgs({"a b", ""})': "\"a' 'b ''\"",
    'userMap("map", "ann", "x", "none")': '"none"',
    "[a = 5; r = evalInEachContext(a + 0, {[a = 1], [b = 1]})].r": "{1, 5}",
    "{[a = 1], 2, [b = 1]}.a": "{1, error, undefined}",
}
OUR_CHOICES = {
    "pow(-17, 3)": "-4913",
    "quantize(-16, 4)": "-16",
    "int(1e30)": "error",
    "random(0)": "error",
    "[a = a + 1].a": "undefined",
    'userHome("root")': "undefined",
    'string(absTime(strcat("2020-01-02")))': '"2020-01-02T00:00:00-00:00"',
    'strcat(substr("é", 0, 1), substr("é", 1))': '"é"',
}


@pytest.mark.parametrize(("text", "answer"), (AS_IN_HTCONDOR | OUR_CHOICES).items())
def test_an_expression_has_its_value(text, answer):
    assert unparse(evaluate(parse(text))) == answer


def test_a_gpu_requirement_can_read_both_the_machine_and_the_job():
    job = parse_ad("[Need = 8; RequireGPUs = Capability >= Need && Cuda]")
    slot = parse_ad("[Cuda = true; GPUs = {[Capability = 9], [Capability = 7]}]")
    assert evaluate(parse("countMatches(MY.RequireGPUs, TARGET.GPUs)"), job, slot) == 1


def test_random_stays_below_its_limit():
    assert {evaluate(parse("random(2)")) for _ in range(200)} == {0, 1}
