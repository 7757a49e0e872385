"""Turns the text of an expression into a tree."""

import math
import re
from typing import NoReturn

from matchmaking.classad.errors import MAX_LENGTH, MAX_NESTING, ClassAdSyntaxError
from matchmaking.classad.lexer import CONSTANTS, Token, tokenize
from matchmaking.classad.nodes import (
    CONDITIONAL,
    PRECEDENCE,
    SCOPES,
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
    Span,
    Subscript,
    Unary,
)
from matchmaking.classad.times import parse_length, parse_moment
from matchmaking.classad.values import MAX_INTEGER, MIN_INTEGER, from_bytes, to_bytes

TOO_DEEP = f"The expression is nested more than {MAX_NESTING} levels deep"

_NAMES = ("name", "quoted name")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_REAL = re.compile(r"-?(?:\d*+\.\d++(?:[eE][+-]?\d++)?|\d++[eE][+-]?\d++)")
_INTEGER = re.compile(r"-?(?:0|[1-9]\d*+)")
_WITH_UNIT = re.compile(r"-?[\d.]++[KMGT]i?B?", re.IGNORECASE)
_NON_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_TIME_READERS = {"abstime": parse_moment, "reltime": parse_length}
_HINTS = {
    "=": "A single = does not compare; write ==, or one of != <= >= =?= =!=",
    "and": "Write && for 'and'",
    "or": "Write || for 'or'",
    "in": "Write member(item, list) for 'in'",
}


def parse(text: str, *, old_syntax: bool = False) -> Expr:
    """Raises ClassAdSyntaxError. The two syntaxes differ only in a string's backslashes."""
    if len(text) > MAX_LENGTH:
        message = f"The expression is longer than {MAX_LENGTH:,} characters"
        raise ClassAdSyntaxError(message, text, MAX_LENGTH)
    return Parser(text, old_syntax=old_syntax).whole()


class Parser:
    def __init__(self, text: str, *, old_syntax: bool) -> None:
        self.text = text
        self.tokens = tokenize(text, old_syntax=old_syntax)
        self.position = 0
        self.next = self.tokens[0]
        self.nesting = 0

    def whole(self) -> Expr:
        if self.next.kind == "end":
            self._fail("The expression is empty", self.next.start)
        try:
            expr = self._expression()
        except RecursionError:  # The caller had already used most of the stack.
            raise ClassAdSyntaxError(TOO_DEEP, self.text, self.next.start) from None
        if self.next.kind in _CLOSERS.values():
            self._fail(f"This {self.next.kind} closes nothing", self.next.start)
        if self.next.kind != "end":
            self._unexpected("an operator")
        return expr

    def _expression(self, floor: int = CONDITIONAL) -> Expr:
        """Reads on while the operators bind tighter than `floor`."""
        start = self.next.start
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            self._fail(TOO_DEEP, start)
        expr = self._operand()
        while (precedence := PRECEDENCE.get(self.next.kind, CONDITIONAL)) > floor:
            op = self._take().kind
            expr = Binary(op, expr, self._expression(precedence), span=self._since(start))
        if floor == CONDITIONAL and self._accept("?"):
            if_true = self._expression()
            if not self._accept(":"):
                self._unexpected("the : that goes with ?")
            expr = Conditional(expr, if_true, self._expression(), span=self._since(start))
        self.nesting -= 1
        return self._bounded(expr)

    def _operand(self) -> Expr:
        signs = []
        while self.next.kind in ("!", "-", "+", "~") and not self._at_negative_number():
            signs.append(self._take())
        expr = self._postfix(self._primary())
        while self._accept_elvis():
            fallback = self._postfix(self._primary())
            expr = Binary("?:", expr, fallback, span=self._since(expr.span.start))
        for sign in reversed(signs):
            expr = self._bounded(Unary(sign.kind, expr, span=self._since(sign.start)))
        return expr

    def _postfix(self, expr: Expr) -> Expr:
        start = expr.span.start
        while self.next.kind in (".", "["):
            opener = self._take()
            if opener.kind == "[":
                index = self._expression()
                self._close(opener)
                expr = Subscript(expr, index, span=self._since(start))
            elif isinstance(expr, Attribute) and not expr.prefix and expr.key in SCOPES:
                expr = Attribute(self._name(), expr.name, span=self._since(start))
            else:
                expr = Select(expr, self._name(), span=self._since(start))
            self._bounded(expr)
        return expr

    def _primary(self) -> Expr:
        token = self.next
        if token.kind in _NAMES:
            name = self._name()
            if self.next.kind != "(":
                return Attribute(name, span=self._since(token.start))
            return self._call(name, self._sequence(self._take(), (",", ";")), token.start)
        if self._accept("("):
            inner = self._expression()
            self._close(token)
            return Parens(inner, span=self._since(token.start))
        if self._accept("{"):
            return ListExpr(self._sequence(token, (",",)), span=self._since(token.start))
        if self._accept("["):
            return self._record(token)
        if self._accept("."):
            root = Attribute("root", span=self._since(token.start))
            return Select(root, self._name(), span=self._since(token.start))
        return self._literal()

    def _literal(self) -> Literal:
        token = self.next
        if token.kind == "string":
            return Literal(self._joined("string"), span=self._since(token.start))
        if self._accept("constant"):
            return Literal(CONSTANTS[token.text.lower()], span=self._since(token.start))
        if self._at_negative_number():
            self._take()
        if not self._accept("number"):
            self._unexpected("a value")
        span = self._since(token.start)
        return Literal(self._number(self.text[span.start : span.end], span.start), span=span)

    def _number(self, text: str, start: int) -> int | float:
        if _INTEGER.fullmatch(text):
            if len(text) > 20 or not MIN_INTEGER <= int(text) <= MAX_INTEGER:
                self._fail("This integer does not fit in 64 bits; write it as a real", start)
            return int(text)
        if _REAL.fullmatch(text):
            return float(text)
        message = f"{_quoted(text)} is not a number"
        if _WITH_UNIT.fullmatch(text):
            message = "A number takes no unit here; multiply instead, as in 2 * 1024"
        elif text.lstrip("-").isdigit():
            message = "An integer cannot start with 0"
        raise ClassAdSyntaxError(message, self.text, start)

    def _call(self, name: str, args: tuple[Expr, ...], start: int) -> Expr:
        """A call, unless it is how a time or a real that is not finite is written."""
        span = self._since(start)
        match args:
            case (Literal(str(text)),) if name.lower() in _TIME_READERS:
                time = _TIME_READERS[name.lower()](text)
                if time is None:
                    self._fail(f"{name}() cannot read {_quoted(text)}", args[0].span.start)
                return Literal(time, span=span)
            case (Literal(str(text)),) if name == "real" and text in _NON_FINITE:
                return Literal(_NON_FINITE[text], span=span)
        return Call(name, args, span=span)

    def _sequence(self, opener: Token, separators: tuple[str, ...]) -> tuple[Expr, ...]:
        items = []
        if self.next.kind not in (_CLOSERS[opener.kind], "end"):
            items.append(self._expression())
            while self.next.kind in separators:
                self._take()
                items.append(self._expression())
        self._close(opener, "a comma or ")
        return tuple(items)

    def _record(self, opener: Token) -> Record:
        attributes = []
        while self.next.kind not in ("]", "end"):
            if self._accept(";"):
                continue
            name = self._name()
            if not self._accept("="):
                self._unexpected(f"= after {_quoted(name)}")
            attributes.append((name, self._expression()))
            if self.next.kind != ";":
                break
        self._close(opener, "a semicolon or ")
        return Record(tuple(attributes), span=self._since(opener.start))

    def _name(self) -> str:
        if self.next.kind not in _NAMES:
            self._unexpected("an attribute's name")
        return self._take().text if self.next.kind == "name" else self._joined("quoted name")

    def _joined(self, kind: str) -> str:
        """Quoted neighbours are one token."""
        parts = []
        while self.next.kind == kind:
            parts.append(self._take().text)
        return from_bytes(to_bytes("".join(parts)))

    def _at_negative_number(self) -> bool:
        if self.next.kind != "-":
            return False
        after = self.tokens[self.position + 1]
        return after.kind == "number" and after.start == self.next.end

    def _accept_elvis(self) -> bool:
        if self.next.kind == "?" and self.tokens[self.position + 1].kind == ":":
            self._take()
            return self._accept(":")
        return self._accept("?:")

    def _take(self) -> Token:
        token = self.next
        self.position += 1
        self.next = self.tokens[self.position]
        return token

    def _accept(self, kind: str) -> bool:
        if self.next.kind != kind:
            return False
        self._take()
        return True

    def _close(self, opener: Token, alternative: str = "") -> None:
        closer = _CLOSERS[opener.kind]
        if self.next.kind == "end":
            self._fail(f"This {opener.kind} has no closing {closer}", opener.start)
        if not self._accept(closer):
            self._unexpected(alternative + closer)

    def _since(self, start: int) -> Span:
        return Span(start, self.tokens[self.position - 1].end)

    def _bounded(self, expr: Expr) -> Expr:
        if expr.depth > MAX_NESTING:
            self._fail(TOO_DEEP, expr.span.start)
        return expr

    def _unexpected(self, wanted: str) -> NoReturn:
        token = self.next
        if token.kind == "end":
            self._fail(f"Expected {wanted}, but the expression ends here", token.start)
        found = self.text[token.start : token.end]
        message = _HINTS.get(found.lower(), f"Expected {wanted}, not {_quoted(found)}")
        self._fail(message, token.start)

    def _fail(self, message: str, offset: int) -> NoReturn:
        raise ClassAdSyntaxError(message, self.text, offset)


def _quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:37]}...")
