"""Which known name a mistyped one was meant to be."""

from collections.abc import Iterable
from difflib import get_close_matches


def slip_of(word: str, known: Iterable[str]) -> str | None:
    """The name that is a slip of the finger away. It is strict, since `Rack` is no `Rank`."""
    plain = _plain(word)
    allowed = 2 if len(plain) >= 10 else 1
    near = []
    for name in known:
        other = _plain(name)
        if abs(len(other) - len(plain)) > allowed or len(set(plain) ^ set(other)) > 2 * allowed:
            continue
        is_other_word = len(plain) == len(other) <= 5 and sorted(plain) != sorted(other)
        if not is_other_word and (distance := _distance(plain, other)) <= allowed:
            near.append((distance, name))
    return min(near, key=lambda each: each[0])[1] if near else None


def nearest(word: str, known: Iterable[str]) -> str | None:
    """A suggestion for a word that is already known to be wrong."""
    names = {name.lower(): name for name in known}
    near = get_close_matches(word.lower()[:100], names, 1, 0.8)
    return slip_of(word, names.values()) or (names[near[0]] if near else None)


def _plain(word: str) -> str:
    return word.lower().replace("_", "").replace("-", "")


def _distance(a: str, b: str) -> int:
    """Letters added, dropped, changed, or swapped with the next."""
    before: list[int] = []
    last = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        row = [i]
        for j, y in enumerate(b, 1):
            row.append(min(last[j] + 1, row[-1] + 1, last[j - 1] + (x != y)))
            if i > 1 and j > 1 and (x, y) == (b[j - 2], a[i - 2]):
                row[-1] = min(row[-1], before[j - 2] + 1)
        before, last = last, row
    return last[-1]
