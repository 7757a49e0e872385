"""Finds the mistakes that HTCondor accepts without a word. See docs/lint.md."""

from matchmaking.engine.lint.findings import Finding, Fix
from matchmaking.engine.lint.vocabulary import Side, Term, Vocabulary

__all__ = ["Finding", "Fix", "Side", "Term", "Vocabulary"]
