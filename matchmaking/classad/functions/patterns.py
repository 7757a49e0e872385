"""Functions of regular expressions."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from time import thread_time
from typing import TypeVar

import pcre2

from matchmaking.classad.errors import (
    MAX_REGEX_SECONDS,
    SLOW_REGEX,
    BudgetExceeded,
    check_string_size,
)
from matchmaking.classad.functions.conversions import special_among
from matchmaking.classad.functions.regex import Regex, compile_regex
from matchmaking.classad.functions.registry import function
from matchmaking.classad.functions.string_lists import SEPARATORS, items_of
from matchmaking.classad.values import ERROR, UNDEFINED, Value, from_bytes, to_bytes

_Item = TypeVar("_Item")
_GROUP = re.compile(rb"\\(\d)")


def _in_time(items: Iterable[_Item]) -> Iterator[_Item]:
    deadline = thread_time() + MAX_REGEX_SECONDS
    for item in items:
        if thread_time() > deadline:
            raise BudgetExceeded(SLOW_REGEX)
        yield item


@function("regexp", uses_regex=True)
def matches(pattern: Value, text: Value, options: Value = "") -> Value:
    if not isinstance(pattern, str) or not isinstance(text, str) or not isinstance(options, str):
        return special_among(pattern, text, options) or ERROR
    regex = compile_regex(pattern, options)
    return regex.search(to_bytes(text)) is not None if regex else ERROR


@function("regexpMember", uses_regex=True)
def matches_member(pattern: Value, items: Value, options: Value = "") -> Value:
    if not isinstance(pattern, str) or not isinstance(items, list) or not isinstance(options, str):
        return special_among(pattern, items, options) or ERROR
    for item in _in_time(items):
        found = matches(pattern, item, options)
        if found is True or not (isinstance(item, str) or item is UNDEFINED):
            return found
    return UNDEFINED if UNDEFINED in items else False


@function("stringList_regexpMember", uses_regex=True)
def matches_in_string_list(
    pattern: Value, text: Value, separators: Value = SEPARATORS, options: Value = ""
) -> Value:
    if not isinstance(text, str) or not isinstance(separators, str):
        return ERROR
    if not isinstance(pattern, str) or not isinstance(options, str):
        return ERROR
    options = options.lower()
    if compile_regex(pattern, options) is None:
        return ERROR
    items = items_of(text, separators)
    return matches_member(pattern, list(items), options) if items else UNDEFINED


def _substitute(
    implied: str, pattern: Value, text: Value, template: Value, options: Value = ""
) -> Value:
    """Option f keeps the text around a match, and g goes on to the next one."""
    if not (
        isinstance(pattern, str)
        and isinstance(text, str)
        and isinstance(template, str)
        and isinstance(options, str)
    ):
        return special_among(pattern, text, template, options) or ERROR
    regex = compile_regex(pattern, options)
    if regex is None:
        return ERROR
    options = implied + options
    subject, parts = to_bytes(text), _GROUP.split(to_bytes(template))
    result = bytearray()
    position = 0
    for found in _in_time(_all_matches(regex, subject)):
        start, end = found.span()
        replacement = _expand(parts, found)
        if replacement is None or ("g" in options and start == end):
            return ERROR
        result += (subject[position:start] if "f" in options else b"") + replacement
        check_string_size(len(result))
        position = end
        if "g" not in options:
            break
    return from_bytes(bytes(result) + (subject[position:] if "f" in options else b""))


def _all_matches(regex: Regex, subject: bytes) -> Iterator[pcre2.Match]:
    position = 0
    while found := regex.search(subject, position):
        yield found
        position = found.end()


def _expand(parts: list[bytes], found: pcre2.Match) -> bytes | None:
    """Every second part is a group's number. None if it is past the last group that matched."""
    groups = [found[0], *found.groups()]
    while groups[-1] is None:
        groups.pop()
    numbers = [int(number) for number in parts[1::2]]
    if any(number >= len(groups) for number in numbers):
        return None
    filled = parts.copy()
    filled[1::2] = [groups[number] or b"" for number in numbers]
    check_string_size(sum(map(len, filled)))
    return b"".join(filled)


function("regexps", uses_regex=True)(partial(_substitute, ""))
function("replace", uses_regex=True)(partial(_substitute, "f"))
function("replaceAll", uses_regex=True)(partial(_substitute, "fg"))
