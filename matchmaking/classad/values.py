"""What an expression can evaluate to."""

from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Final, TypeAlias, Union

if TYPE_CHECKING:
    from matchmaking.classad.ad import ClassAd

MIN_INTEGER = -(2**63)
MAX_INTEGER = 2**63 - 1


class Special(Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    # Enum's own hash is written in Python, and these two are looked up constantly.
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return self.name


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR


@dataclass(frozen=True, slots=True)
class AbsTime:
    """A moment: seconds since 1970, and its time zone in seconds east of UTC."""

    seconds: int
    offset: int = 0


@dataclass(frozen=True, slots=True)
class RelTime:
    """A length of time."""

    seconds: float


Scalar: TypeAlias = bool | int | float | str | Special | AbsTime | RelTime
# Union, unlike a quoted alias, can be extended with | when the program runs.
Value: TypeAlias = Union[Scalar, list["Value"], "ClassAd"]

SCALAR_TYPES = frozenset({bool, int, float, str, Special, AbsTime, RelTime})


def is_true(value: Value) -> bool:
    """Whether a Requirements with this value is met: true, or a number other than zero."""
    return value is True or (isinstance(value, int | float) and value != 0)


def as_number(value: Value) -> float | None:
    """The number that a Rank with this value stands for, if any."""
    return float(value) if isinstance(value, int | float) else None


def wrap(number: int) -> int:
    """Integers have 64 bits, and wrap around."""
    if MIN_INTEGER <= number <= MAX_INTEGER:
        return number
    return (number - MIN_INTEGER) % 2**64 + MIN_INTEGER


def to_bytes(text: str) -> bytes:
    """ClassAd strings are bytes. We hold them as text, with stray bytes as lone surrogates."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def from_bytes(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def fold(text: str) -> str:
    """Lower case as the language knows it: only ASCII letters have a case."""
    return text.lower() if text.isascii() else from_bytes(to_bytes(text).lower())
