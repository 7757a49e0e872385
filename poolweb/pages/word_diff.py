"""Two texts of a setting, with the words that differ marked."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher

from matchmaking.services.policy.history import Difference

WORD = re.compile(r"\s+|[\w.]+|[&|=!<>?]+|.", re.S)
MOST_WORDS_COMPARED = 600  # Comparing takes time in the square of this.
CONTEXT = 120

# A run of words, and whether it differs from the other text.
Piece = tuple[str, bool]


@dataclass(frozen=True)
class MarkedDifference:
    name: str
    old: list[Piece] | None
    new: list[Piece] | None


def marked(differences: Iterable[Difference]) -> list[MarkedDifference]:
    return [MarkedDifference(each.name, *_sides(each.old, each.new)) for each in differences]


def _sides(old: str | None, new: str | None) -> tuple[list[Piece] | None, list[Piece] | None]:
    if old is None or new is None:
        return None if old is None else [(old, False)], None if new is None else [(new, False)]
    before, after = WORD.findall(old), WORD.findall(new)
    head = _shared_start(before, after)
    tail = _shared_start(before[head:][::-1], after[head:][::-1])
    gone, come = before[head : len(before) - tail], after[head : len(after) - tail]
    runs = [(before[:head], after[:head]), *_runs(gone, come)]
    runs.append((before[len(before) - tail :], after[len(after) - tail :]))
    return (
        [_piece(was, was != now) for was, now in runs if was],
        [_piece(now, was != now) for was, now in runs if now],
    )


def _shared_start(one: list[str], other: list[str]) -> int:
    unlike = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unlike, min(len(one), len(other)))


def _runs(old: list[str], new: list[str]) -> list[tuple[list[str], list[str]]]:
    if max(len(old), len(new)) > MOST_WORDS_COMPARED:
        return [(old, new)]
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return [(old[start:end], new[first:last]) for _, start, end, first, last in steps]


def _piece(words: list[str], differs: bool) -> Piece:
    text = "".join(words)
    if not differs and len(text) > 3 * CONTEXT:
        text = f"{text[:CONTEXT]} … {text[-CONTEXT:]}"
    return text, differs
