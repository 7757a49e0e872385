"""PCRE2, kept from running away.

PCRE2's own limit starts afresh at each position in the subject, so it bounds the time only for
a short one. Anything longer or harder is searched again, with a look at the clock at each position.
"""

import re
from functools import lru_cache
from time import thread_time

import pcre2

from matchmaking.classad.errors import MAX_REGEX_SECONDS, SLOW_REGEX, BudgetExceeded
from matchmaking.classad.values import to_bytes

_FLAGS = {"i": pcre2.I, "m": pcre2.M, "s": pcre2.S, "x": pcre2.X}
# `(?>`, since Python before 3.11.5 loses its place in a possessive repeat of `(?:`.
_SETTINGS = re.compile(rb"(?>\(\*(?!F\)|FAIL|ACCEPT|COMMIT|PRUNE|SKIP|THEN)[A-Z_]++(?:=\d++)?\))*+")
_SHORT_SUBJECT = 512
_QUICK_STEPS = 1000
_PATIENT_STEPS = 2_000_000
_SCANNED_BYTES = 2**28  # One step may scan the whole subject.
_HEAP_KIB = 65536


class Regex:
    def __init__(self, pattern: bytes, flags: int) -> None:
        settings = _SETTINGS.match(pattern)
        cut = settings.end() if settings else 0
        self._settings, self._body, self._flags = pattern[:cut], pattern[cut:], flags
        self._quick = self._compile(_QUICK_STEPS, b"")
        self._ran_away_at: int | None = None

    def search(self, subject: bytes, start: int = 0) -> pcre2.Match | None:
        """Once the pattern has run away, it gets no second try on so long a subject."""
        if len(subject) <= _SHORT_SUBJECT:
            try:
                return self._quick.search(subject, start)
            except pcre2.LibraryError:
                pass
        if self._ran_away_at is None or len(subject) < self._ran_away_at:
            try:
                return self._search_patiently(subject, start)
            except pcre2.LibraryError:
                self._ran_away_at = len(subject)
        raise BudgetExceeded(SLOW_REGEX)

    def _search_patiently(self, subject: bytes, start: int) -> pcre2.Match | None:
        deadline = thread_time() + MAX_REGEX_SECONDS

        def watch(_: object) -> int:
            late = thread_time() > deadline
            return int(pcre2.CalloutReturn.ABORT if late else pcre2.CalloutReturn.PASS)

        steps = min(_PATIENT_STEPS, _SCANNED_BYTES // (len(subject) + 1))
        pattern = self._compile(steps, b"(?C)(*F)|" if b"|" in self._body else b"(?C)")
        pattern.callout = watch
        found = pattern.search(subject, start)
        if thread_time() > deadline:
            self._ran_away_at = len(subject)
            raise BudgetExceeded(SLOW_REGEX)
        return found

    def _compile(self, steps: int, prefix: bytes) -> pcre2.Pattern:
        # Ours follow the pattern's own settings, since the last one counts.
        limits = b"(*LIMIT_MATCH=%d)(*LIMIT_HEAP=%d)" % (steps, _HEAP_KIB)
        return pcre2.compile(self._settings + limits + prefix + self._body, self._flags, jit=False)


@lru_cache(maxsize=512)
def compile_regex(pattern: str, options: str) -> Regex | None:
    """None if the pattern is not valid. Unknown options are ignored."""
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in options)
    try:
        return Regex(to_bytes(pattern), flags)
    except pcre2.LibraryError:
        return None
