"""HTCondor's recorded answers, through `poolweb eval --jsonl`."""

import json
from pathlib import Path

from click.testing import CliRunner

from matchmaking.classad import ClassAd, parse, parse_ad, unparse
from poolweb.cli.main import main

CORPUS = (Path(__file__).parents[1] / "conformance/cases/classad.jsonl").read_bytes()
CASES = [json.loads(line) for line in CORPUS.splitlines()]


def outcome(line):
    """As text, in which 1, 1.0 and true differ."""
    return json.dumps([line["type"], line.get("value")], sort_keys=True)


def test_every_recorded_case_gets_htcondors_answer():
    result = CliRunner().invoke(main, ["eval", "--jsonl"], input=CORPUS)
    answers = map(json.loads, result.stdout.splitlines())
    pairs = zip(CASES, answers, strict=True)
    assert [(case, answer) for case, answer in pairs if outcome(case) != outcome(answer)] == []


def test_every_recorded_expression_and_ad_survives_printing_and_storing():
    for case in CASES:
        if case["type"] != "syntax-error":
            expr, ad = parse(case["expr"]), parse_ad(case.get("my", "[]"))
            assert parse(unparse(expr)) == expr
            assert ClassAd.from_json(json.loads(json.dumps(ad.to_json()))) == ad
