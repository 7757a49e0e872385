"""A window that slides over a dump, so that one of any size is read in little memory."""

import codecs
import re
from collections.abc import Iterator
from typing import IO

from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.text import decode

MAX_AD_LENGTH = 4_000_000
PIECE_BYTES = 4 * 1024**2
# Minified JSON is one line, and a line is decoded whole.
MAX_LINE_BYTES = 1024**3

CUT_SHORT = "The file ends in the middle of an ad, so it was cut short. Save or copy it again."

_NEWLINES = {codecs.BOM_UTF16_LE: b"\n\0", codecs.BOM_UTF16_BE: b"\0\n"}


class Cursor:
    """`text[at:]` is still to be read. After `fill`, it holds the whole of the next ad."""

    def __init__(self, stream: IO[bytes], file: str) -> None:
        self.file = file
        self.text = ""
        self.at = 0
        self._line = 1
        self._pieces = _pieces(stream, file)
        self._exhausted = False

    def fill(self) -> bool:
        """Returns whether anything is left."""
        while not self._exhausted and len(self.text) - self.at <= MAX_AD_LENGTH:
            try:
                piece = decode(next(self._pieces), self.file)
            except StopIteration:
                self._exhausted = True
            except FormatError as error:
                line = self.place(len(self.text)).line + error.place.line - 1
                raise FormatError(Place(self.file, line), error.message) from None
            else:
                self.text, self.at = self.text[self.at :] + piece, 0
        return self.at < len(self.text)

    @property
    def limit(self) -> int:
        """Where the next ad must have ended."""
        return min(len(self.text), self.at + MAX_AD_LENGTH)

    def sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.at, self.limit)

    def skip(self, pattern: re.Pattern[str]) -> str:
        found = self.sees(pattern)
        return self.take(found.end()) if found else ""

    def take(self, end: int) -> str:
        taken = self.text[self.at : end]
        self._line += taken.count("\n")
        self.at = end
        return taken

    def place(self, position: int = 0) -> Place:
        return Place(self.file, self._line + self.text.count("\n", self.at, position))

    def is_on_last_line(self, position: int) -> bool:
        return self._exhausted and "\n" not in self.text[position:].rstrip()

    def unended(self) -> FormatError:
        """The error for an ad that starts here and has no end."""
        if self.limit < len(self.text):
            message = f"This ad does not end within {MAX_AD_LENGTH:,} characters."
            return FormatError(self.place(), message)
        return FormatError(self.place(len(self.text.rstrip())), CUT_SHORT)


def _pieces(stream: IO[bytes], file: str) -> Iterator[bytes]:
    """Runs of whole lines. Those of a UTF-16 file each get its byte order mark."""
    pending = bytearray(stream.read(2))
    mark = bytes(pending) if bytes(pending) in _NEWLINES else b""
    newline = _NEWLINES.get(mark, b"\n")
    while block := stream.read(PIECE_BYTES):
        searched = len(pending)
        pending += block
        start = pending.rfind(newline, searched)
        if start >= 0 and start % len(newline) == 0 and len(block) == PIECE_BYTES:
            end = start + len(newline)
            yield bytes(pending[:end])
            pending[:end] = mark
        elif len(pending) > MAX_LINE_BYTES:
            raise FormatError(Place(file), f"A line is longer than {MAX_LINE_BYTES:,} bytes.")
    yield bytes(pending)
