"""Functions of strings, which count and cut in bytes."""

from collections.abc import Callable
from functools import partial
from itertools import dropwhile

from matchmaking.classad.ad import ClassAd
from matchmaking.classad.errors import check_string_size
from matchmaking.classad.functions.conversions import (
    special_among,
    to_string,
    to_strings,
    undefined_or_error,
)
from matchmaking.classad.functions.registry import function
from matchmaking.classad.operators import BINARY_OPERATORS
from matchmaking.classad.values import ERROR, UNDEFINED, Special, Value, fold, from_bytes, to_bytes


@function("size")
def size(value: Value) -> Value:
    if isinstance(value, str):
        return len(to_bytes(value))
    return len(value) if isinstance(value, list | ClassAd) else undefined_or_error(value)


@function("strcat")
def concatenate(*values: Value) -> Value:
    first_special = next((value for value in values if isinstance(value, Special)), None)
    return first_special or _joined("", to_strings(*values))


@function("join")
def join(*values: Value) -> Value:
    """join(separator, a, b ...), join(separator, list) or join(list).

    Skips undefined items, and empty ones at the start.
    """
    separator, items = _separator_and_items(list(values))
    if separator is UNDEFINED and not items:
        return UNDEFINED
    present = [item for item in items if item is not UNDEFINED]
    written = dropwhile(lambda item: item == "", present)
    text = "" if separator is UNDEFINED else to_string(separator)
    if isinstance(text, Special):
        return text
    return UNDEFINED if items and not present else _joined(text, to_strings(*written))


def _separator_and_items(values: list[Value]) -> tuple[Value, list[Value]]:
    match values:
        case [list(items)]:
            return "", items
        case [separator, list(items)]:
            return separator, items
    return values[0] if values else "", values[1:]


def _joined(separator: str, texts: list[str] | Special) -> Value:
    if isinstance(texts, Special):
        return texts
    check_string_size(sum(map(len, texts)) + len(separator) * (len(texts) - 1))
    # Through bytes, so that the halves of a character become one again.
    return from_bytes(to_bytes(separator.join(texts)))


@function("toLower")
def to_lower(value: Value) -> Value:
    text = to_string(value)
    return text if isinstance(text, Special) else fold(text)


@function("toUpper")
def to_upper(value: Value) -> Value:
    text = to_string(value)
    return text if isinstance(text, Special) else from_bytes(to_bytes(text).upper())


@function("substr")
def substring(text: Value, offset: Value, length: Value = 2**31 - 1) -> Value:
    """A negative offset counts from the end; a negative length leaves that much off the end."""
    if not isinstance(text, str) or type(offset) is not int or type(length) is not int:
        return undefined_or_error(text, offset, length)
    return from_bytes(to_bytes(text)[offset:][:length])


@function("split")
def split(text: Value, separators: Value = ", \t") -> Value:
    """A visible separator that follows no word leaves an empty item, if it was also the last."""
    if not isinstance(text, str) or not isinstance(separators, str):
        return ERROR
    marks = set(to_bytes(separators))
    items: list[Value] = []
    word = bytearray()
    previous = None
    for byte in to_bytes(text):
        if byte not in marks:
            word.append(byte)
            continue
        if word or byte == previous:
            items.append(from_bytes(bytes(word)))
            word.clear()
        if not bytes([byte]).isspace():
            previous = byte
    return [*items, from_bytes(bytes(word))] if word else items


@function("splitUserName")
def split_user_name(name: Value) -> Value:
    return list(name.partition("@")[::2]) if isinstance(name, str) else ERROR


@function("splitSlotName")
def split_slot_name(name: Value) -> Value:
    return ["", name] if isinstance(name, str) and "@" not in name else split_user_name(name)


def _byte_order(left: bytes, right: bytes) -> int:
    return (left > right) - (left < right)


def _version_order(left: bytes, right: bytes) -> int:
    """Runs of digits compare as numbers, or as fractions if they start with 0."""
    if left == right:
        return 0
    pairs = enumerate(zip(left, right, strict=False))
    differ = next((at for at, (a, b) in pairs if a != b), min(len(left), len(right)))
    start = len(left[:differ].rstrip(b"0123456789"))
    ours, theirs = (_leading_digits(text[start:]) for text in (left, right))
    if ours and theirs:
        if b"0" not in (ours[:1], theirs[:1]):
            return _byte_order(left, right) if len(ours) == len(theirs) else len(ours) - len(theirs)
        shared = left[start:differ]
        if shared and not shared.strip(b"0") and (ours == shared) != (theirs == shared):
            return 1 if ours == shared else -1
    return _byte_order(left, right)


def _leading_digits(text: bytes) -> bytes:
    return text[: len(text) - len(text.lstrip(b"0123456789"))]


def _ordered(order: Callable[[bytes, bytes], int], left: Value, right: Value) -> Value:
    if UNDEFINED in (left, right):
        return UNDEFINED
    texts = to_strings(left, right)
    return texts if isinstance(texts, Special) else order(*map(to_bytes, texts))


def _version_test(op: str, left: Value, right: Value) -> Value:
    return BINARY_OPERATORS[op](_ordered(_version_order, left, right), 0)


function("strcmp")(partial(_ordered, _byte_order))
function("stricmp")(partial(_ordered, lambda left, right: _byte_order(left.lower(), right.lower())))
function("versioncmp")(partial(_ordered, _version_order))
for _suffix, _op in {"LT": "<", "LE": "<=", "EQ": "==", "GE": ">=", "GT": ">"}.items():
    function(f"version{_suffix}")(partial(_version_test, _op))


@function("version_in_range")
def version_in_range(version: Value, lowest: Value, highest: Value) -> Value:
    if UNDEFINED in (lowest, highest):
        return UNDEFINED
    if special_among(version, lowest, highest):
        return ERROR
    return _version_test("<=", lowest, version) and _version_test("<=", version, highest)
