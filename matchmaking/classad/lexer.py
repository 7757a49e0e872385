"""Cuts text into tokens."""

import re
from typing import NamedTuple

from matchmaking.classad.errors import MAX_TOKENS, ClassAdSyntaxError
from matchmaking.classad.values import ERROR, UNDEFINED, Scalar, from_bytes, to_bytes

CONSTANTS: dict[str, Scalar] = {
    "true": True,
    "false": False,
    "undefined": UNDEFINED,
    "error": ERROR,
}
WORD_OPERATORS = {"is": "=?=", "isnt": "=!="}
ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class Token(NamedTuple):
    # "name", "quoted name", "string", "number", "constant", "end", or an operator itself.
    kind: str
    text: str
    start: int
    end: int


def _token_pattern(string: str) -> re.Pattern[str]:
    # `(?>`, since Python before 3.11.5 loses its place in a possessive repeat of `(?:`.
    return re.compile(
        rf"""(?>\s++|//[^\n]*+|/\*.*?\*/)*+(?:
          (?P<name>[A-Za-z_]\w*+)
        | (?P<number>\.?\d(?>[eE][+-]\d|(?!(?i:is|isnt)\b)\w|\.)*+)
        | (?P<string>{string})
        | (?P<quoted>'(?:[^'\\]++|\\.)*+')
        | (?P<operator>=\?=|=!=|>>>|<<|>>|[<>=!]=|&&|\|\||\?:|/(?!\*)|[-+*%<>=!~&|^?:.,;(){{}}\[\]])
        | (?P<end>\Z)
        | (?P<stray>.))""",
        re.VERBOSE | re.DOTALL | re.ASCII,
    )


_NEW_TOKEN = _token_pattern(r'"(?:[^"\\]++|\\.)*+"')
# In old syntax a backslash escapes only a quote, and not the quote that ends the line.
_OLD_TOKEN = _token_pattern(r'"(?:[^"\\]++|\\"(?!\s*+\Z)|\\)*+"')
_ESCAPE = re.compile(rb"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)", re.DOTALL)

_STRAY_HINTS = {
    '"': "This string has no closing quote",
    "'": "This quoted name has no closing quote",
    "/": "This comment has no closing */",
    "$": "A $(macro) is not expanded here",
    "#": "A comment starts with // here, not with #",
    "\xa0": "This is a no-break space; type a plain one",
    **dict.fromkeys("\u201c\u201d\u201e\u2018\u2019", 'This is a curly quote; type a plain "'),
    **dict.fromkeys("\u2013\u2014\u2212", "This is a typographic dash; type a plain -"),
}


def tokenize(text: str, *, old_syntax: bool) -> list[Token]:
    if "\0" in text:
        raise ClassAdSyntaxError("A NUL character is not allowed", text, text.index("\0"))
    tokens: list[Token] = []
    for found in (_OLD_TOKEN if old_syntax else _NEW_TOKEN).finditer(text):
        token = _token(found, old_syntax)
        if len(tokens) > MAX_TOKENS:
            message = f"The expression has more than {MAX_TOKENS:,} parts"
            raise ClassAdSyntaxError(message, text, token.start)
        tokens.append(token)
        if token.kind == "end":
            break
    return tokens


def _token(found: re.Match[str], old_syntax: bool) -> Token:
    kind = found.lastgroup or ""
    word = found[kind]
    start, end = found.span(kind)
    if kind == "operator":
        kind = word
    elif kind == "name":
        lower = word.lower()
        kind = "constant" if lower in CONSTANTS else WORD_OPERATORS.get(lower, kind)
    elif kind == "string" and old_syntax:
        word = from_bytes(to_bytes(word[1:-1].replace('\\"', '"')))
    elif kind in ("string", "quoted"):
        kind = "string" if kind == "string" else "quoted name"
        word = from_bytes(_ESCAPE.sub(_unescape, to_bytes(word[1:-1])))
        if "\0" in word:
            raise ClassAdSyntaxError("A string cannot hold \\0", found.string, start)
    elif kind == "stray":
        message = _STRAY_HINTS.get(word, f"The character {word!r} has no meaning here")
        raise ClassAdSyntaxError(message, found.string, start)
    return Token(kind, word, start, end)


def _unescape(found: re.Match[bytes]) -> bytes:
    code = found[1].decode("latin-1")
    if code[0] in "01234567":
        return bytes([int(code, 8)])
    return ESCAPES.get(code, code).encode("latin-1")
