"""Reads a file's lines as statements: comments, continuation, blocks and conditionals."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.macros.conditions import holds
from matchmaking.formats.macros.table import Macros
from matchmaking.formats.macros.template import MacroError

MAX_CONDITION_STEPS = 200_000

# `(?>`, since Python before 3.11.5 loses its place in a possessive repeat of `(?:`.
_ASSIGNMENT = re.compile(r"(\+?(?>[A-Za-z0-9_./]|\$\([\w.]+\))++)\s*+(@?=)(.*)", re.S)
_VISIBLE = re.compile(r"\S")
_CONDITIONAL = re.compile(r"(if|elif|else\s+if|else|endif)(?![\w.])(.*)", re.I | re.S)


@dataclass(frozen=True, slots=True)
class Assignment:
    """`name = text`, or a `name @=tag` block. The text is not expanded."""

    place: Place
    name: str
    text: str


@dataclass(frozen=True, slots=True)
class Directive:
    """Any other line, such as `queue`, `use` or `include`; or a mistake."""

    place: Place
    text: str


def place_within(lines: Sequence[str], place: Place, before: str) -> Place:
    """The line and column that follow `before`, the start of the value assigned at `place`."""
    head = re.match(r"[^=:]*?(@=.*|[=:])", lines[place.line - 1])
    if head is None:
        return place
    is_block = head[1].startswith("@")
    # Joining lines changes only blanks, comments and the backslashes that end lines.
    left = len("".join(before.split()))
    for number in range(place.line, len(lines) + 1):
        line = lines[number - 1].rstrip()
        if line.lstrip().startswith("#"):
            continue
        start = head.end() if number == place.line else 0
        for found in _VISIBLE.finditer(line if is_block else line.removesuffix("\\"), start):
            if not left:
                return Place(place.file, number, found.start() + 1)
            left -= 1
    return place


@dataclass(slots=True)
class _Branch:
    place: Place
    live: bool = False
    settled: bool = False
    saw_else: bool = False


class StatementReader:
    """Yields the statements of the live branches.

    It defines nothing itself. It reads lazily, so a condition sees whatever the caller has
    defined in `macros` by then.
    """

    def __init__(self, text: str, file: str, macros: Macros) -> None:
        lines = text.removesuffix("\n").split("\n")
        self.end = Place(file, len(lines))
        self._lines = enumerate(lines, start=1)
        self._macros = macros
        self._branches: list[_Branch] = []

    def __iter__(self) -> Iterator[Assignment | Directive]:
        steps = 0
        for place, line in self.lines():
            before = self._macros.steps
            try:
                statement = self._statement(place, line)
            except MacroError as error:
                raise FormatError(place, str(error)) from None
            steps += self._macros.steps - before
            if steps > MAX_CONDITION_STEPS:
                raise FormatError(place, "the file's conditions take too many macro substitutions")
            if statement:
                yield statement
        if self._branches:
            raise FormatError(self._branches[-1].place, "this `if` has no `endif`")

    def lines(self) -> Iterator[tuple[Place, str]]:
        """The coming lines, trimmed and joined, without blanks and comments.

        A directive that spans lines takes them from here.
        """
        for number, line in self._lines:
            text = line.strip()
            if text and not text.startswith("#") and (joined := self._continued(text)):
                yield Place(self.end.file, number), joined

    def _continued(self, text: str) -> str:
        parts = []
        while text.endswith("\\"):
            parts.append(text[:-1])
            following = (line.strip() for _, line in self._lines)
            text = next((line for line in following if not line.startswith("#")), "")
        return "".join([*parts, text]).strip()

    def _statement(self, place: Place, line: str) -> Assignment | Directive | None:
        live = not self._branches or self._branches[-1].live
        if match := _ASSIGNMENT.fullmatch(line):
            name, sign, text = match[1], match[2], match[3].strip()
            if sign == "@=":
                text = self._block(place, text)
            return Assignment(place, self._macros.expand(name), text) if live else None
        if match := _CONDITIONAL.fullmatch(line):
            self._branch(place, match[1].lower(), match[2].strip(), live)
            return None
        return Directive(place, line) if live else None

    def _block(self, place: Place, tag: str) -> str:
        lines: list[str] = []
        for _, line in self._lines:
            if line.split()[:1] == [f"@{tag}"]:
                return "\n".join(lines)
            if not line.lstrip().startswith("#"):
                lines.append(line.strip())
        raise FormatError(place, f"this block has no closing line @{tag}")

    def _branch(self, place: Place, word: str, condition: str, live: bool) -> None:
        if word == "if":
            self._branches.append(_Branch(place, settled=not live))
        elif not self._branches:
            raise FormatError(place, f"this `{word}` has no `if`")
        if word in ("else", "endif") and condition and not condition.startswith("#"):
            raise FormatError(place, f"nothing may follow `{word}`")
        branch = self._branches[-1]
        if word == "endif":
            self._branches.pop()
        elif branch.saw_else:
            raise FormatError(place, f"this `{word}` comes after the `else`")
        else:
            branch.saw_else = word == "else"
            branch.live = not branch.settled and (branch.saw_else or holds(condition, self._macros))
            branch.settled |= branch.live
