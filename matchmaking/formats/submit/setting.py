"""One command's value, and the ways to read it."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from matchmaking.classad import ClassAdSyntaxError, as_stored, parse
from matchmaking.classad.ad import Stored
from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.macros import constant

PLAIN_QUOTES = str.maketrans("\u201c\u201d\u201e\u2018\u2019\u00a0", '"""\'\' ')

_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{0,18})?|\.[0-9]{1,18})\s*(?:([KMGT])B?)?", re.I | re.A)
_UNITS = "KMGT"
# Linux's numbers, whatever system reads the file.
_SIGNALS = (
    "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT "
    "STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS"
)
_SIGNAL_NAMES = {str(number): f"SIG{name}" for number, name in enumerate(_SIGNALS.split(), 1)}
_NOTIFICATIONS = ("never", "always", "complete", "error")


class Setting(NamedTuple):
    """`text` is expanded and not empty."""

    name: str
    text: str
    place: Place

    def error(self, problem: str) -> FormatError:
        hint = " (a # starts a comment only at the start of a line)" if "#" in self.text else ""
        shown = self.text if len(self.text) <= 80 else f"{self.text[:77]}..."
        return FormatError(self.place, f"{self.name} = {shown}: {problem}{hint}")

    def string(self) -> str:
        return self.text

    def unquoted(self) -> str:
        quoted = len(self.text) > 1 and self.text[0] == self.text[-1] == '"'
        return self.text[1:-1] if quoted else self.text

    def file_list(self) -> str:
        if self.text == '""':
            return ""
        return ",".join(filter(None, (name.strip() for name in self.text.split(","))))

    def expression(self, problem: str = "this is not a valid expression") -> Stored:
        try:
            return _parsed(self.text)
        except ClassAdSyntaxError as error:
            raise self.error(
                f"{problem}{'' if problem.endswith('?') else '.'} {error.message}"
            ) from None

    def boolean(self) -> bool:
        value = constant(self.text)
        if not isinstance(value, int | float):
            raise self.error("write true or false")
        return bool(value)

    def integer(self) -> int:
        value = constant(self.text)
        if not isinstance(value, int | float) or not abs(value) < 2**31:
            raise self.error("write a whole number between -2147483647 and 2147483647")
        return int(value)

    def choice(self, *choices: str) -> str:
        if self.text.lower() not in choices:
            raise self.error(f"write one of {', '.join(choices)}")
        return self.text.lower()

    def kibibytes(self) -> Stored:
        return self._size("K")

    def mebibytes(self) -> Stored:
        return self._size("M")

    def _size(self, unit: str) -> Stored:
        match = _SIZE.fullmatch(self.text)
        if not match:
            return self.expression(
                "this is neither a size, such as 512MB or 2GB, nor an expression"
            )
        power = _UNITS.index((match[2] or unit).upper()) - _UNITS.index(unit)
        size = math.ceil(Fraction(match[1]) * Fraction(1024) ** power)
        if size >= 2**63:
            raise self.error("this size is too large")
        return size

    def signal(self) -> str:
        name = _SIGNAL_NAMES.get(self.text, self.text.upper())
        if name not in _SIGNAL_NAMES.values():
            raise self.error("write a signal's number or its name, such as SIGTERM")
        return name

    def notification(self) -> int:
        return _NOTIFICATIONS.index(self.choice(*_NOTIFICATIONS))

    def transfer_mode(self) -> str:
        mode = {"true": "yes", "false": "no"}.get(self.text.lower())
        return (mode or self.choice("yes", "no", "if_needed")).upper()

    def transfer_time(self) -> str:
        return self.choice("on_exit", "on_exit_or_evict", "on_success").upper()

    def cuda_version(self) -> int:
        match = re.fullmatch(r"([0-9]{1,6})(?:\.([0-9]{1,2}))?", self.text)
        if not match:
            raise self.error("write a version such as 12.1")
        major = int(match[1])
        return major if major >= 1000 else major * 1000 + int(match[2] or 0) * 10

    def limit_list(self) -> str:
        limits = self.text.lower().replace(",", " ").split()
        for limit in limits:
            if not re.fullmatch(r"[a-z_]\w*(\.[a-z_]\w*)?(:[0-9]*\.?[0-9]+)?", limit, re.A):
                raise self.error(f"{limit[:40]!r} is not of the form name or name:amount")
        return ",".join(sorted(limits))

    def account(self) -> str:
        if len(self.text.split()) > 1:
            raise self.error("this name cannot hold spaces")
        return self.text


@lru_cache(maxsize=256)
def _parsed(text: str) -> Stored:
    if text.isascii() and text.isdecimal() and len(text) < 19 and text[0] != "0":
        return int(text)
    try:
        return as_stored(parse(text, old_syntax=True))
    except ClassAdSyntaxError:
        return as_stored(parse(text.translate(PLAIN_QUOTES), old_syntax=True))
