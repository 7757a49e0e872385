"""Evaluates an expression for many ads at once. The plain evaluator defines every answer.

column      one value for each row, in NumPy arrays
operations  the language's operators, over columns
sheet       what the ads hold under one name
compiler    turns the rows' expressions into one tree of terms
terms       the nodes of that tree, which remember their results
circuit     the term for many different conditions at once
rowwise     hands what does not vectorise to the plain evaluator
probe       the one ad that the rows are evaluated against
table       the way in
"""

from matchmaking.classad.columns.column import Codes, Column, Floats, Mask, Rows, filled, spread
from matchmaking.classad.columns.probe import EVERY_NAME, Probe, Side, Variant
from matchmaking.classad.columns.sheet import Added, Sheet, by_identity, fingerprint
from matchmaking.classad.columns.table import Table

__all__ = [
    "EVERY_NAME",
    "Added",
    "Codes",
    "Column",
    "Floats",
    "Mask",
    "Probe",
    "Rows",
    "Sheet",
    "Side",
    "Table",
    "Variant",
    "by_identity",
    "filled",
    "fingerprint",
    "spread",
]
