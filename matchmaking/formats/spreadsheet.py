"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Sequence

Cell = str | float | None

_TRIGGERS = "=+-@|%"
# Where a spreadsheet that is set to another separator would start a new cell or row.
_BREAKS = ";\t\r\n"


def csv_text(rows: Iterable[Sequence[Cell]]) -> str:
    """Text is quoted and cannot become a formula. Numbers are bare, so they stay numbers."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([inert(it) if isinstance(it, str) else it for it in row] for row in rows)
    return text.getvalue()


def inert(text: str) -> str:
    """Puts an apostrophe wherever a cell could start and a formula follows."""
    parts, start = [], 0
    for at, character in enumerate(text, 1):
        if character in _BREAKS or character == ",":
            parts.append(text[start:at])
            start = at
    parts.append(text[start:])
    guarded = "".join(f"'{part}" if _is_formula(part) else part for part in parts)
    return f"'{guarded}" if guarded.startswith(("\t", "\r", "\n")) else guarded


def _is_formula(text: str) -> bool:
    """Spreadsheets skip blanks and quotes, and some read full-width signs as plain ones."""
    plain = unicodedata.normalize("NFKC", text)
    visible = (it for it in plain if it.isprintable() and it not in ' "')
    return next(visible, " ") in _TRIGGERS
