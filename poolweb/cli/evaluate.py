"""`poolweb eval`: the value of a ClassAd expression."""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from matchmaking.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    BudgetExceeded,
    ClassAd,
    ClassAdSyntaxError,
    Expr,
    RelTime,
    Special,
    Value,
    evaluate,
    evaluate_or_raise,
    parse,
    parse_ad,
    unparse,
)
from matchmaking.classad.breakdown import Part, breakdown
from matchmaking.formats.errors import FormatError, Place
from poolweb.cli.terminal import print_verbatim, printable

_AD_FILE = click.Path(path_type=Path)
_FOUND = {"my": "in MY", "target": "in TARGET", "nowhere": "not found", "built-in": "built in"}
_TYPE_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "real",
    str: "string",
    list: "list",
    ClassAd: "classad",
    AbsTime: "abstime",
    RelTime: "reltime",
}


# An expression may start with "-", so an unknown option is taken as the expression, and there
# is no -h for "-hours" to be mistaken for.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@click.argument("expr", required=False)
@click.option("--my", type=_AD_FILE, help="A file with the ad that is MY, in old or new syntax.")
@click.option("--target", type=_AD_FILE, help="A file with the ad that is TARGET.")
@click.option(
    "--jsonl",
    is_flag=True,
    help='Answer each {"expr", "my", "target"} line of standard input with {"type", "value"}.',
)
@click.option("--explain", is_flag=True, help="Print each part's value, as a tree.")
def evaluate_command(
    expr: str | None, my: Path | None, target: Path | None, jsonl: bool, explain: bool
) -> None:
    """Print the value of a ClassAd expression."""
    if jsonl == (expr is not None):
        raise click.UsageError("Give either an expression or --jsonl.")
    if jsonl and explain:
        raise click.UsageError("--explain takes an expression, not --jsonl.")
    ads = {"my": _read_ad(my), "target": _read_ad(target)}
    if expr is not None and explain:
        for row in _tree(breakdown(_parsed(expr), ads["my"], ads["target"])):
            click.echo(printable(row))
        return
    if expr is not None:
        print_verbatim(unparse(_value(_parsed(expr), ads)) + "\n")
        return
    for number, line in enumerate(sys.stdin.buffer, 1):
        if line.strip():
            click.echo(json.dumps(_answer(_question(line, Place("<stdin>", number)), ads)))


def _read_ad(path: Path | None) -> ClassAd:
    if path is None:
        return ClassAd()
    try:
        return parse_ad(path.read_text("utf-8-sig", errors="surrogateescape"))
    except OSError as error:
        raise FormatError(Place(str(path)), f"Cannot be read: {error.strerror}") from None
    except ClassAdSyntaxError as error:
        raise _refusal(str(path), error) from None


def _parsed(text: str) -> Expr:
    try:
        return parse(text)
    except ClassAdSyntaxError as error:
        raise _refusal("<expression>", error) from None


def _tree(part: Part, indent: str = "") -> Iterator[str]:
    remarks = [_FOUND[part.found]] if part.found else []
    if part.skipped:
        remarks.append("skipped")
    yield f"{indent}{part.text}  ->  {part.value}" + (
        f"  ({', '.join(remarks)})" if remarks else ""
    )
    indent += "  "
    if part.definition:
        yield f"{indent}= {part.definition}"
    if part.note:
        yield f"{indent}{part.note}"
    for each in part.parts:
        yield from _tree(each, indent)
    if part.cut:
        yield f"{indent}Further parts are left out."


def _value(expr: Expr, ads: dict[str, ClassAd]) -> Value:
    try:
        return evaluate_or_raise(expr, ads["my"], ads["target"])
    except BudgetExceeded as limit:
        click.echo(limit, err=True)
        return ERROR


def _refusal(source: str, error: ClassAdSyntaxError) -> FormatError:
    """Shows the part of the line around the fault, with a mark under it."""
    line = error.text.split("\n")[error.line - 1]
    skipped = max(0, error.column - 60)
    shown = "".join(it if it.isprintable() else " " for it in line[skipped : skipped + 90])
    mark = "^".rjust(error.column - skipped)
    message = f"{error.message} (column {error.column})\n  {shown}\n  {mark}"
    return FormatError(Place(source, error.line), message)


def _question(line: bytes, place: Place) -> dict[str, str]:
    try:
        data = json.loads(line)
    except (ValueError, RecursionError):
        raise FormatError(place, "This line is not JSON") from None
    if isinstance(data, dict) and data.get("expr") is not None:
        question = {key: data[key] for key in ("expr", "my", "target") if data.get(key) is not None}
        if all(isinstance(text, str) for text in question.values()):
            return question
    raise FormatError(place, 'Expected an object of strings: "expr", and perhaps "my" and "target"')


def _answer(question: dict[str, str], ads: dict[str, ClassAd]) -> dict[str, object]:
    try:
        expr = parse(question["expr"])
        my, target = (parse_ad(question[it]) if it in question else ads[it] for it in ads)
    except ClassAdSyntaxError:
        return {"type": "syntax-error"}
    value = evaluate(expr, my, target)
    if isinstance(value, Special):
        return {"type": value.value}
    return {"type": _TYPE_NAMES[type(value)], "value": _as_json(value)}


def _as_json(value: object) -> object:
    if isinstance(value, Special):
        return None if value is UNDEFINED else {"error": True}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, ClassAd):
        return {name: _as_json(item) for name, item in value.items()}
    if isinstance(value, AbsTime | RelTime):
        return _as_json(value.seconds)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
