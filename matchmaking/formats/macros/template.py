"""Splits a text into plain pieces and `$FUNCTION(...)` uses."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeAlias

MAX_NESTING = 20
NAME = re.compile(r"[A-Za-z0-9_./]+")

# `$$` is matched so that `$$(Memory)`, which is filled in at match time, stays as it is.
_OPENING = re.compile(
    r"\$\$|\$(|ENV|INT|REAL|STRING|EVAL|CHOICE|SUBSTR|RANDOM_CHOICE|RANDOM_INTEGER"
    r"|DIRNAME|BASENAME|F[abdfnpquwxABDFNPQUWX]*)\("
)


class MacroError(Exception):
    """A text cannot be expanded. The reader that catches this adds the place."""


@dataclass(frozen=True, slots=True)
class Use:
    """`$function(body)`; the function is empty in `$(name)`."""

    function: str
    body: "Template"
    default: "Template | None"
    # The lower-case name, when this is `$(name)` and the name is spelt out.
    key: str | None
    start: int
    end: int


Template: TypeAlias = tuple[str | Use, ...]


@lru_cache(maxsize=512)
def parse_template(text: str) -> Template:
    return _pieces(text, 0, len(text), _closers(text), 0)


def replace_name(text: str, key: str, value: str | None, limit: int) -> str:
    """`text` with each `$(key)` replaced, by its own default if `value` is empty."""
    parts, position, size = [], 0, 0
    for use in _uses_of(parse_template(text), key):
        default = text[use.start : use.end - 1].partition(":")[2]
        parts += [text[position : use.start], value or default]
        position = use.end
        size += len(parts[-1])
        if size > limit:
            raise MacroError(f"{key} grows beyond {limit:,} characters")
    return "".join(parts) + text[position:]


def _uses_of(template: Template, key: str) -> list[Use]:
    found = []
    for piece in template:
        if isinstance(piece, Use):
            inner = piece.body + (piece.default or ())
            found += [piece] if piece.key == key else _uses_of(inner, key)
    return found


def _closers(text: str) -> dict[int, int]:
    """Where each opening parenthesis is closed."""
    closers, opened = {}, []
    for match in re.finditer(r"[()]", text):
        if match[0] == "(":
            opened.append(match.start())
        elif opened:
            closers[opened.pop()] = match.start()
    return closers


def _pieces(text: str, start: int, end: int, closers: dict[int, int], depth: int) -> Template:
    if depth > MAX_NESTING:
        raise MacroError(f"macros are nested more than {MAX_NESTING} deep")
    pieces: list[str | Use] = []
    position = start
    while match := _OPENING.search(text, position, end):
        position = match.end()
        if match[1] is None or position - 1 not in closers:
            continue
        use = _use(text, match, closers, depth + 1)
        pieces += [text[start : use.start], use]
        start = position = use.end
    pieces.append(text[start:end])
    return tuple(piece for piece in pieces if piece)


def _use(text: str, opening: re.Match[str], closers: dict[int, int], depth: int) -> Use:
    function, start = opening[1], opening.end()
    end = closers[start - 1]
    colon = -1 if function else _own_colon(text, start, end, closers)
    name_end = end if colon < 0 else colon
    spelt_out = not function and NAME.fullmatch(text, start, name_end)
    return Use(
        function=function,
        body=_pieces(text, start, name_end, closers, depth),
        default=None if colon < 0 else _pieces(text, colon + 1, end, closers, depth),
        key=text[start:name_end].lower() if spelt_out else None,
        start=opening.start(),
        end=end + 1,
    )


def _own_colon(text: str, position: int, end: int, closers: dict[int, int]) -> int:
    """The first colon outside inner parentheses, or -1."""
    while position < end:
        if text[position] == ":":
            return position
        position = closers.get(position, position) + 1
    return -1
