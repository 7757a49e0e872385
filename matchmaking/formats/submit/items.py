"""Splits the rows of `queue ... from` among the loop's variables."""

import csv
import re
from collections.abc import Sequence

from matchmaking.formats.errors import Notice, Place

_SEPARATOR = re.compile(r"[ \t]*+,[ \t]*+|[ \t]++")
_UNIT_SEPARATOR = "\x1f"
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_LONGEST_CHECKED = 10_000


def split_row(row: str, count: int) -> list[str]:
    """Commas and blanks separate, and the last variable takes the rest. May give too few."""
    if count == 1:
        return [row]
    if _UNIT_SEPARATOR in row:
        return [field.strip() for field in row.split(_UNIT_SEPARATOR)[:count]]
    return _SEPARATOR.split(row, maxsplit=count - 1)


def is_blank(row: str) -> bool:
    """A spreadsheet saves an empty row as its delimiters."""
    return not row.strip(",; \t")


def doubts(rows: Sequence[tuple[int, str]], file: str, variables: Sequence[str]) -> list[Notice]:
    """The first of each kind of row that HTCondor's rules may read otherwise than was meant."""
    found: dict[str, Notice] = {}
    for line, row in rows:
        if (doubt := _doubt(row, variables)) and doubt not in found:
            values = zip(variables, split_row(row, len(variables)), strict=False)
            reading = ", ".join(f"{name} = {value[:40]!r}" for name, value in values)
            found[doubt] = Notice(Place(file, line), f"this row {doubt}; it is read as {reading}")
    return list(found.values())


def _doubt(row: str, variables: Sequence[str]) -> str | None:
    fields = split_row(row, len(variables))
    if row.startswith("#"):
        return "is no comment, since item files have none"
    if all(a.lower() == b.lower() for a, b in zip(fields, variables, strict=False)):
        return "looks like a heading, which `from [1:]` would skip"
    if len(variables) > 1 and len(row) < _LONGEST_CHECKED:
        for delimiter, name in _DELIMITERS.items():
            if delimiter in row and _cells_differ(row, delimiter, fields, len(variables)):
                return (
                    f"looks like a spreadsheet's cells between {name}, but here commas and "
                    "spaces both separate, and quotes do not group"
                )
    if len(fields) < len(variables) or "" in fields:
        return f"has fewer than {len(variables)} values"
    if row.endswith((",", ";")):
        return "ends in a separator, which becomes part of the value"
    if row[0] == row[-1] == '"' and variables[0].lower() not in ("arguments", "environment"):
        return "is in quotes, which become part of the value"
    if "\u00a0" in row:
        return "has a non-breaking space, which does not separate"
    return None


def _cells_differ(row: str, delimiter: str, fields: list[str], count: int) -> bool:
    cells = next(csv.reader([row], delimiter=delimiter)) if '"' in row else row.split(delimiter)
    return len(cells) == count and [cell.strip() for cell in cells] != fields
