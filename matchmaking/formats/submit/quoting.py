"""The old and the new syntax of `arguments` and `environment`.

A submit file wraps the new syntax in double quotes and doubles those inside it. A job ad holds
it unwrapped, in Arguments and Environment; the old syntax goes in Args and Env.
"""

import re
from collections.abc import Iterable

from matchmaking.classad import UNDEFINED, ClassAd

_BLANKS = " \t\r\n"
_OLD_WORD = re.compile(f"[^{_BLANKS}]+")
# `(?>`, since Python before 3.11.5 loses its place in a possessive repeat of `(?:`.
_NEW_WORD = re.compile(f"(?>[^{_BLANKS}']++|'(?:[^']++|'')*+')++|'")
_SINGLE_QUOTED = re.compile("'((?:[^']++|'')*+)'")
_DOUBLE_QUOTED = re.compile('"((?:[^"]++|"")*+)"')
_NEEDS_QUOTES = re.compile(f"[{_BLANKS}']")


def job_arguments(ad: ClassAd) -> list[str]:
    """What the program receives. Raises ValueError."""
    if new := _text(ad, "Arguments"):
        return split_new(new)
    return split_old(_text(ad, "Args"))


def job_environment(ad: ClassAd) -> dict[str, str]:
    """The variables that the job sets. Raises ValueError."""
    if new := _text(ad, "Environment"):
        return variables(split_new(new))
    return variables(split_old_environment(_text(ad, "Env")))


def quote_arguments(words: Iterable[str]) -> str:
    """A value for `arguments`, or for `environment` from NAME=value words. Raises ValueError."""
    return literal('"' + join_new(words).replace('"', '""') + '"')


def literal(text: str) -> str:
    """A command's value in which no macro is expanded. Raises ValueError."""
    if re.search(r"[\r\n\0]", text):
        raise ValueError("A value in a submit file cannot hold a line break or a null character.")
    text = text.strip().replace("$", "$(DOLLAR)")
    # An empty macro keeps a final backslash from joining the next line.
    return f"{text}$()" if text.endswith("\\") else text


def unwrap(value: str) -> str:
    """The new syntax without the submit file's double quotes."""
    match = _DOUBLE_QUOTED.match(value)
    if not match:
        raise ValueError("The opening double quote is never closed.")
    if rest := value[match.end() :].strip():
        raise ValueError(
            f"{rest[:40]!r} follows the closing double quote. Put the whole value in one pair "
            "of double quotes, and group words with single quotes."
        )
    return match[1].replace('""', '"')


def split_new(text: str) -> list[str]:
    if "'" not in text:
        return split_old(text)
    words = _NEW_WORD.findall(text)
    if "'" in words:
        raise ValueError("A single quote is never closed. Inside single quotes, write '' for one.")
    return [_SINGLE_QUOTED.sub(lambda match: match[1].replace("''", "'"), word) for word in words]


def join_new(words: Iterable[str]) -> str:
    return " ".join(
        "'" + word.replace("'", "''") + "'" if not word or _NEEDS_QUOTES.search(word) else word
        for word in words
    )


def unescape_old(value: str) -> str:
    if '"' in value.replace('\\"', ""):
        raise ValueError(
            "A double quote stands inside the value. To group words, put the whole value in "
            "double quotes and the words in single quotes: \"--title 'two words'\"."
        )
    return value.replace('\\"', '"')


def split_old(text: str) -> list[str]:
    return _OLD_WORD.findall(text)


def split_old_environment(text: str) -> list[str]:
    return [entry.lstrip() for entry in re.split("[;\n]", text) if entry.strip()]


def variables(entries: Iterable[str]) -> dict[str, str]:
    found = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not name or not equals:
            raise ValueError(f"The environment entry {entry[:40]!r} is not of the form NAME=value.")
        found[name] = value
    return found


def _text(ad: ClassAd, name: str) -> str:
    value = ad.evaluate(name)
    if value is UNDEFINED:
        return ""
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"{name} must be a string without null characters.")
    return value
