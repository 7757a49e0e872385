"""Finds the mistakes that HTCondor accepts without a word. See docs/reference/explanations.md."""

from matchmaking.engine.lint.checking import lint_expression
from matchmaking.engine.lint.demand import Demand
from matchmaking.engine.lint.files import FileFinding
from matchmaking.engine.lint.findings import Finding, Fix
from matchmaking.engine.lint.jobs import lint_submission
from matchmaking.engine.lint.settings import lint_config, lint_settings
from matchmaking.engine.lint.standard import STANDARD
from matchmaking.engine.lint.vocabulary import Side, Term, Vocabulary

__all__ = [
    "STANDARD",
    "Demand",
    "FileFinding",
    "Finding",
    "Fix",
    "Side",
    "Term",
    "Vocabulary",
    "lint_config",
    "lint_expression",
    "lint_settings",
    "lint_submission",
]
