"""Turns trees and values back into text."""

import math
import re

from matchmaking.classad.ad import Stored, as_expr
from matchmaking.classad.lexer import CONSTANTS, ESCAPES, WORD_OPERATORS
from matchmaking.classad.nodes import (
    CONDITIONAL,
    ELVIS,
    POSTFIX,
    PRECEDENCE,
    UNARY,
    Attribute,
    Binary,
    Call,
    Conditional,
    Expr,
    ListExpr,
    Literal,
    Parens,
    Record,
    Select,
    Subscript,
    Unary,
)
from matchmaking.classad.times import format_length, format_moment, parse_length, parse_moment
from matchmaking.classad.values import AbsTime, RelTime, Scalar, Special, fold, to_bytes

_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ESCAPED = {"\\": "\\\\"} | {character: f"\\{letter}" for letter, character in ESCAPES.items()}
_WORDS = {symbol: word for word, symbol in WORD_OPERATORS.items()}


def unparse(value: Stored, *, old_syntax: bool = False) -> str:
    """One line of text that parses back to the same thing."""
    expr = as_expr(value)
    if not old_syntax:
        return _Printer().text(expr)
    return _OldPrinter(expr).text(expr)


def unparse_as_htcondor(value: Stored) -> str:
    """With HTCondor's spacing and rounding, which functions such as string() reveal."""
    return _HTCondorPrinter().text(as_expr(value))


def _precedence(expr: Expr) -> int:
    if isinstance(expr, Binary):
        return PRECEDENCE[expr.op]
    if isinstance(expr, Conditional):
        return CONDITIONAL
    return UNARY if isinstance(expr, Unary) else POSTFIX


def _escape(found: re.Match[str]) -> str:
    return _ESCAPED.get(found[0]) or "".join(f"\\{byte:03o}" for byte in to_bytes(found[0]))


class _Printer:
    comma = ", "
    padding = ""
    unprintable = re.compile(r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

    def text(self, expr: Expr, floor: int = CONDITIONAL) -> str:
        """Adds brackets where a tree that was built by hand needs them."""
        text = self._chain(expr) if isinstance(expr, Binary) else self._single(expr)
        return f"({text})" if _precedence(expr) < floor else text

    def _single(self, expr: Expr) -> str:
        match expr:
            case Literal(value):
                return self.scalar(value)
            case Attribute(name, prefix):
                return f"{prefix}.{self.name(name)}" if prefix else self.name(name)
            case Parens(inner):
                return f"({self.text(inner)})"
            case Unary(op, operand):
                return self.unary(op, self.text(operand, UNARY))
            case Conditional(condition, if_true, if_false):
                test = self.text(condition, CONDITIONAL + 1)
                return f"{test} ? {self.text(if_true)} : {self.text(if_false)}"
            case Select(base, name):
                gap = " " if isinstance(base, Literal) else ""  # "1.a" would be a bad number.
                return f"{self.text(base, POSTFIX)}{gap}.{self.name(name)}"
            case Subscript(base, index):
                return f"{self.text(base, POSTFIX)}[{self.text(index)}]"
        return self._collection(expr, [self.text(child) for child in expr.children])

    def _collection(self, expr: Expr, items: list[str]) -> str:
        if isinstance(expr, Call):
            return f"{self.name(expr.name)}({self.comma.join(items)})"
        if isinstance(expr, Record):
            names = [name for name, _ in expr.attributes]
            pairs = self.ordered(list(zip(names, items, strict=True)))
            body = "; ".join(f"{self.name(name)} = {item}" for name, item in pairs)
            return f"[{self.padding}{body}{self.padding}]"
        assert isinstance(expr, ListExpr)
        return f"{{{self.padding}{self.comma.join(items)}{self.padding}}}"

    def _chain(self, expr: Binary) -> str:
        first, links = expr.chain()
        parts = [self.text(first, _precedence(links[0]))]
        brackets = 0
        previous = ELVIS
        for link in links:
            precedence = PRECEDENCE[link.op]
            if precedence > previous:
                brackets += 1
                parts.append(")")
            parts.append(f" {self.operator(link.op)} {self.text(link.right, precedence + 1)}")
            previous = precedence
        return "(" * brackets + "".join(parts)

    def scalar(self, value: Scalar) -> str:
        if isinstance(value, str):
            return self.string(value)
        if isinstance(value, Special):
            return value.value
        if isinstance(value, AbsTime | RelTime):
            return self.time(value)
        if isinstance(value, int):
            return str(value).lower()
        if math.isnan(value):
            return 'real("NaN")'
        if math.isinf(value):
            return 'real("INF")' if value > 0 else 'real("-INF")'
        return self.real(value)

    def time(self, value: AbsTime | RelTime) -> str:
        """In words, unless they would lose something."""
        if isinstance(value, AbsTime):
            words = format_moment(value)
            exact = words and parse_moment(words) == value
            return f'absTime("{words}")' if exact else f"absTime({value.seconds}, {value.offset})"
        for words in (format_length(value), repr(value.seconds)):
            if parse_length(words) == value:
                return f'relTime("{words}")'
        return f"relTime({self.scalar(value.seconds)})"

    def name(self, name: str) -> str:
        lower = name.lower()
        if _PLAIN_NAME.fullmatch(name) and lower not in CONSTANTS and lower not in WORD_OPERATORS:
            return name
        return self.quoted(name, "'")

    def quoted(self, text: str, quote: str) -> str:
        return quote + self.unprintable.sub(_escape, text).replace(quote, f"\\{quote}") + quote

    def string(self, text: str) -> str:
        return self.quoted(text, '"')

    def real(self, number: float) -> str:
        return repr(float(number))

    def unary(self, op: str, operand: str) -> str:
        # Without the gap, the minus would become part of the number.
        return f"- {operand}" if op == "-" and operand[0].isdigit() else op + operand

    def operator(self, op: str) -> str:
        return op

    def ordered(self, attributes: list[tuple[str, str]]) -> list[tuple[str, str]]:
        return attributes


class _OldPrinter(_Printer):
    def __init__(self, whole: Expr) -> None:
        self.ends_line = isinstance(whole, Literal)

    def string(self, text: str) -> str:
        """Old syntax has no way to write a line break, nor mid-line a final backslash."""
        if "\n" in text or "\r" in text or (text.endswith("\\") and not self.ends_line):
            return f"eval({self.string(super().string(text))})"
        return '"' + text.replace('"', '\\"') + '"'


class _HTCondorPrinter(_Printer):
    comma = ","
    padding = " "
    unprintable = re.compile(r"[^ -\[\]-~]")

    def real(self, number: float) -> str:
        return f"{number:.15E}" if number else repr(number)

    def unary(self, op: str, operand: str) -> str:
        return f" {op}{operand}"

    def operator(self, op: str) -> str:
        return _WORDS.get(op, op)

    def ordered(self, attributes: list[tuple[str, str]]) -> list[tuple[str, str]]:
        latest = {fold(name): (name, text) for name, text in attributes}
        return [latest[key] for key in sorted(latest, key=lambda key: (len(key), key))]
