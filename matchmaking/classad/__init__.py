"""HTCondor's ClassAd language: parse, print and evaluate. See docs/reference/classad.md."""

from matchmaking.classad.ad import ClassAd, as_expr, as_stored
from matchmaking.classad.ad_text import parse_ad
from matchmaking.classad.analysis import References, references
from matchmaking.classad.errors import BudgetExceeded, ClassAdSyntaxError
from matchmaking.classad.evaluator import evaluate, evaluate_or_raise
from matchmaking.classad.functions import FUNCTIONS, Function
from matchmaking.classad.nodes import (
    Attribute,
    Binary,
    Call,
    Conditional,
    Expr,
    ListExpr,
    Literal,
    Parens,
    Record,
    Scope,
    Select,
    Span,
    Subscript,
    Unary,
    walk,
    without_parens,
)
from matchmaking.classad.parser import parse
from matchmaking.classad.printer import unparse
from matchmaking.classad.values import (
    ERROR,
    UNDEFINED,
    AbsTime,
    RelTime,
    Special,
    Value,
    as_number,
    is_true,
)

__all__ = [
    "ERROR",
    "FUNCTIONS",
    "UNDEFINED",
    "AbsTime",
    "Attribute",
    "Binary",
    "BudgetExceeded",
    "Call",
    "ClassAd",
    "ClassAdSyntaxError",
    "Conditional",
    "Expr",
    "Function",
    "ListExpr",
    "Literal",
    "Parens",
    "Record",
    "References",
    "RelTime",
    "Scope",
    "Select",
    "Span",
    "Special",
    "Subscript",
    "Unary",
    "Value",
    "as_expr",
    "as_number",
    "as_stored",
    "evaluate",
    "evaluate_or_raise",
    "is_true",
    "parse",
    "parse_ad",
    "references",
    "unparse",
    "walk",
    "without_parens",
]
