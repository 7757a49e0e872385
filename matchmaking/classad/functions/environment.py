"""Functions of a job's arguments, environment and user."""

import re
from collections.abc import Iterable

from matchmaking.classad.functions.conversions import undefined_or_error
from matchmaking.classad.functions.registry import function
from matchmaking.classad.values import ERROR, UNDEFINED, Value, to_bytes

# In the V2 form, white space separates words, single quotes protect it, and '' is a quote.
_QUOTED = re.compile(r"'((?:[^']|'')*+)'")
# `(?>`, since Python before 3.11.5 loses its place in a possessive repeat of `(?:`.
_WORD = re.compile(rf"(?>[^ \t\r\n']|{_QUOTED.pattern})++")
_TO_QUOTE = re.compile(r"[ \t\r\n']+")
_PLAIN_WORD = re.compile(r"[^ \t\r\n]+")
_V1_SEPARATORS = "!#$%&*+,-/:;<>?@^`|~"


def _words(text: str) -> list[str] | None:
    if text.count("'") % 2:
        return None
    return [
        _QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word[0])
        for word in _WORD.finditer(text)
    ]


def _sentence(words: Iterable[str]) -> str:
    return " ".join(
        _TO_QUOTE.sub(lambda run: "'" + run[0].replace("'", "''") + "'", word) or "''"
        for word in words
    )


def _environment(settings: Iterable[str]) -> Value:
    by_name = {}
    for setting in settings:
        name, equals, _ = setting.partition("=")
        if not name or not (equals or "$$" in name):
            return ERROR
        by_name[to_bytes(name)] = setting
    return _sentence(by_name[name] for name in sorted(by_name))


@function("envV1ToV2")
def environment_to_v2(text: Value) -> Value:
    if not isinstance(text, str):
        return undefined_or_error(text)
    separator = text[0] if text and text[0] in _V1_SEPARATORS else ";"
    settings = (it.lstrip(" \t\r") for it in text.replace("\n", separator).split(separator))
    return _environment(filter(None, settings))


@function("mergeEnvironment")
def merge_environments(*texts: Value) -> Value:
    settings = []
    for text in texts:
        if text is UNDEFINED:
            continue
        words = _words(text) if isinstance(text, str) else None
        if words is None:
            return ERROR
        settings += words
    return _environment(settings)


@function("argsToList")
def arguments_to_list(text: Value, version: Value = 2) -> Value:
    if not isinstance(text, str) or type(version) is not int or version not in (1, 2):
        return ERROR
    words = _words(text) if version == 2 else _PLAIN_WORD.findall(text)
    return ERROR if words is None else list(words)


@function("listToArgs")
def list_to_arguments(items: Value, version: Value = 2) -> Value:
    if not isinstance(items, list) or type(version) is not int or version not in (1, 2):
        return ERROR
    words = [item for item in items if isinstance(item, str)]
    if len(words) < len(items):
        return ERROR
    if version == 2:
        return _sentence(words)
    return " ".join(words) if all(map(_PLAIN_WORD.fullmatch, filter(None, words))) else ERROR


@function("userHome")
def user_home(user: Value, default: Value = UNDEFINED) -> Value:
    """As for an unknown user: an expression may not look at the server's accounts."""
    if isinstance(default, str) and default:
        return default
    return UNDEFINED if isinstance(user, str) else undefined_or_error(user)


@function("userMap")
def user_map(name: Value, user: Value, _: Value = UNDEFINED, default: Value = UNDEFINED) -> Value:
    """As in a pool that defines no maps."""
    return ERROR if ERROR in (name, user) else default
