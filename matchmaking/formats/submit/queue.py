"""The `queue` statement in all its forms."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from matchmaking.formats.errors import FormatError, Notice, Place
from matchmaking.formats.macros import constant
from matchmaking.formats.submit import files, items
from matchmaking.formats.submit.description import Description
from matchmaking.formats.submit.limits import MAX_ITEM_FILE_BYTES, MAX_JOBS

_KEYWORD = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])", re.I)
_VARIABLE = re.compile(r"(?<![^\s,])[A-Za-z_][\w.]*+(?![^\s,])", re.A)
_KIND = re.compile(r"(files|dirs|any)(?![^\s(\[])\s*", re.I | re.A)
_BOUND = r"\s*+(-?[0-9]{1,9})?\s*+"
_SLICE = re.compile(rf"\[{_BOUND}(?::{_BOUND})?(?::{_BOUND})?\]\s*")
_WORD = re.compile(r"[^\s,]+")

Lines = Iterator[tuple[Place, str]]


@dataclass(frozen=True, slots=True)
class Queue:
    """`count` jobs for each of the `rows` whose index is in `chosen`."""

    place: Place
    count: int
    variables: Sequence[str] = ()
    rows: Sequence[str] = ("",)
    chosen: range = range(1)
    is_table: bool = False
    doubts: Sequence[Notice] = ()

    @property
    def size(self) -> int:
        return self.count * len(self.chosen)

    def bindings(self, first_proc_id: int) -> Iterator[dict[str, str]]:
        """The loop's variables for each job, by lower-case name."""
        keys = [name.lower() for name in self.variables]
        empty = dict.fromkeys(keys, "")
        proc_id = first_proc_id
        for index in self.chosen:
            values = items.split_row(self.rows[index], len(keys) if self.is_table else 1)
            item = empty | dict(zip(keys, values, strict=False))
            row = str(index)
            for step in range(self.count):
                process = str(proc_id)
                yield {
                    "process": process,
                    "procid": process,
                    "step": str(step),
                    "row": row,
                    "itemindex": row,
                    **item,
                }
                proc_id += 1


def read_queue(text: str, place: Place, lines: Lines, description: Description) -> Queue:
    """`text` follows the word `queue`. A list that spans lines is taken from `lines`."""
    text = description.expand(text, place).strip()
    keyword = _KEYWORD.search(text)
    if not keyword:
        return Queue(place, _count(text, place))
    head, mode, rest = text[: keyword.start()], keyword[1].lower(), text[keyword.end() :].strip()
    variable = _VARIABLE.search(head)
    cut = variable.start() if variable else len(head)
    count, variables = _count(head[:cut].strip(), place), _variables(head[cut:], place)
    kind = "any"
    if mode == "matching" and (match := _KIND.match(rest)):
        kind, rest = match[1].lower(), rest[match.end() :]
    picked, rest = _slice(rest, place)
    if not rest:
        raise FormatError(place, f"nothing follows `{mode}`; a list's ( belongs on this line")
    if mode == "from":
        file, numbered = _table(rest, place, lines, description)
        rows, chosen = [row for _, row in numbered], range(len(numbered))[picked]
        # A list that is about to be refused is not worth checking.
        doubts = items.doubts(numbered[picked], file, variables) if len(chosen) <= MAX_JOBS else []
        return Queue(place, count, variables, rows, chosen, is_table=True, doubts=doubts)
    rows = _words(rest, place, lines, variables, description)
    if mode == "matching":
        rows = _matches(rows, kind, place, description)
    return Queue(place, count, variables, rows, range(len(rows))[picked])


def _count(text: str, place: Place) -> int:
    value = constant(text) if text else 1
    if not isinstance(value, int | float) or not 0 <= value < float("inf"):
        remark = "; a # starts a comment only at the start of a line" if "#" in text else ""
        raise FormatError(
            place,
            f"{text[:80]!r} is not a number of jobs, nor a list with in, from or matching{remark}",
        )
    return int(value)


def _variables(text: str, place: Place) -> list[str]:
    names = _WORD.findall(text)
    for name in names:
        if not _VARIABLE.fullmatch(name):
            raise FormatError(place, f"{name[:80]!r} cannot be the name of a queue variable")
    return names or ["Item"]


def _slice(text: str, place: Place) -> tuple[slice, str]:
    match = _SLICE.match(text)
    if not match:
        return slice(None), text
    start, stop, step = (bound and int(bound) for bound in match.groups())
    if isinstance(step, int) and step < 1:
        raise FormatError(place, "the step of a slice must be 1 or more")
    return slice(start, stop, step), text[match.end() :]


def _inline(text: str, place: Place, lines: Lines) -> list[tuple[int, str]]:
    """The numbered lines between parentheses."""
    if text.endswith(")"):
        return [(place.line, text[1:-1].strip())]
    rows = [(place.line, text[1:].strip())]
    for at, line in lines:
        if line.startswith(")"):
            return rows
        rows.append((at.line, line))
    raise FormatError(place, "the list is never closed; put its ) at the start of a line")


def _words(
    text: str, place: Place, lines: Lines, variables: list[str], description: Description
) -> list[str]:
    if text.startswith("("):
        text = " ".join(row for _, row in _inline(text, place, lines))
    warnings = description.report.warnings
    if len(variables) > 1:
        warnings.add(place, f"only {variables[0]} gets a value; use `from` for several variables")
    if re.search(r'["\u201c]|(^|\s)#', text):
        warnings.add(place, "quotes and # are ordinary characters in this list")
    return _WORD.findall(text)


def _table(
    text: str, place: Place, lines: Lines, description: Description
) -> tuple[str, list[tuple[int, str]]]:
    """The file that holds the rows, and each row with its line."""
    if text.startswith("("):
        file, numbered = place.file, _inline(text, place, lines)
    else:
        content = files.read_text(description.workspace, text, MAX_ITEM_FILE_BYTES, place)
        if content.count("\n") > 2 * MAX_JOBS:
            raise FormatError(place, f"{text} has more than {2 * MAX_JOBS:,} lines")
        description.report.spend(len(content) // 100 + content.count("\n") // 2, place)
        file, numbered = text, list(enumerate(map(str.strip, content.split("\n")), start=1))
    return file, [(line, row) for line, row in numbered if not items.is_blank(row)]


def _matches(patterns: list[str], kind: str, place: Place, description: Description) -> list[str]:
    found: dict[str, None] = {}
    for pattern in patterns:
        paths = files.glob(description.workspace, pattern, description.report, place)
        if kind != "any":
            paths = [path for path in paths if path.endswith("/") == (kind == "dirs")]
        if not paths:
            description.report.warnings.add(place, f"nothing matches {pattern}")
        # A file's name is data: a $ in it starts no macro.
        found |= dict.fromkeys(path.replace("$", "$(DOLLAR)") for path in paths)
    return list(found)
