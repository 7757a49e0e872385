"""Where each statement of a submit file stands, so that one can be rewritten and no other.

Unlike the reader, it expands nothing and takes any text, since that may be half typed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from matchmaking.formats.submit.commands import COMMAND_NAMES
from matchmaking.formats.submit.description import key_of

QUEUE = "queue"

_ASSIGNMENT = re.compile(r"(\+?[\w./$()]++)\s*+(@?=)(.*)", re.S)
_WORD = re.compile(r"(\w*+)(.*)", re.S)
_HEAD = re.compile(r"[^=\\]*+=[ \t]*+")
_OPEN_LIST = re.compile(r"\b(?:in|from|matching)\b.*\(", re.I)


@dataclass(frozen=True, slots=True)
class Statement:
    command: str  # under its usual name; empty for what assigns nothing
    value: str
    lines: tuple[int, ...]  # counted from 0, without the comments among them
    is_conditional: bool
    is_block: bool = False


class Outline:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        self.statements = list(_statements(self.lines))

    def of(self, command: str) -> list[Statement]:
        key = key_of(command)
        return [each for each in self.statements if each.command == key]

    def value(self, command: str) -> str:
        return next((each.value for each in self.of(command)), "")

    def obstacle(self, command: str) -> str:
        """Why no single line stands for the command, if none does."""
        found, queues = self.of(command), self.of(QUEUE)
        if not found:
            return ""
        if len(found) > 1:
            return "the file has it more than once"
        if found[0].is_conditional:
            return "it depends on an if"
        if found[0].is_block:
            return "it is a block of lines"
        if queues and found[0].lines > queues[0].lines:
            return "it comes after a queue statement"
        return ""

    def with_value(self, command: str, value: str) -> "Outline":
        """The command must have no obstacle. An empty value takes its line out."""
        lines = list(self.lines)
        line = f"{QUEUE} {value}" if command == QUEUE else f"{command} = {value}"
        if found := self.of(command):
            first, *rest = found[0].lines
            if head := command != QUEUE and _HEAD.match(lines[first]):
                line = f"{head[0]}{' ' * head[0].endswith(' =')}{value}"
            for index in reversed(rest):
                del lines[index]
            lines[first : first + 1] = [line] if value else []
        elif value:
            lines.insert(self._end if command == QUEUE else self._before_queue(), line)
        return Outline("\n".join(lines))

    @property
    def text(self) -> str:
        return "\n".join(self.lines)

    @property
    def _end(self) -> int:
        return len(self.lines) - (not self.lines[-1])

    def _before_queue(self) -> int:
        """After the last statement that always holds there, so that comments keep their lines."""
        place = 0
        for before, statement in pairwise([*self.statements, None]):
            if before is None or before.command == QUEUE:
                break
            if not before.is_conditional or (statement and not statement.is_conditional):
                place = before.lines[-1] + 1
        return place or next((each.lines[0] for each in self.statements), self._end)


def _statements(lines: list[str]) -> Iterator[Statement]:
    rest = ((n, line.strip()) for n, line in enumerate(lines) if not line.lstrip().startswith("#"))
    depth = 0
    for first, text in rest:
        numbers, parts = [first], [text]
        while parts[-1].endswith("\\") and (following := next(rest, None)):
            numbers.append(following[0])
            parts[-1:] = [parts[-1][:-1], following[1]]
        if not (text := "".join(parts).strip()):
            continue
        if assignment := _ASSIGNMENT.fullmatch(text):
            key, value, is_block = (
                key_of(assignment[1]),
                assignment[3].strip(),
                assignment[2] != "=",
            )
            numbers += _through(rest, f"@{value}") if is_block else []
            command = "" if key == QUEUE else COMMAND_NAMES.get(key, key)
            yield Statement(command, value, tuple(numbers), depth > 0, is_block)
            continue
        _, word, value, _ = _WORD.split(text, maxsplit=1)
        word = word.lower()
        depth += word == "if"
        if word == QUEUE and _OPEN_LIST.search(value[:1000]) and not value.endswith(")"):
            numbers += _through(rest, ")")
        yield Statement(QUEUE if word == QUEUE else "", value.strip(), tuple(numbers), depth > 0)
        depth -= word == "endif" and depth > 0


def _through(lines: Iterator[tuple[int, str]], closing: str) -> Iterator[int]:
    for number, line in lines:
        yield number
        if line.startswith(")") if closing == ")" else line.split()[:1] == [closing]:
            return
