"""The one place where a file's bytes become text."""

import codecs

from matchmaking.formats.errors import FormatError, Place


def decode(data: bytes, name: str) -> str:
    """The text of a file as people save it, with plain line ends."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    if "\0" in text:
        raise FormatError(Place(name), "this is not a text file; save it as plain text in UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def storable(text: str) -> str:
    """An expression's value can hold half a character or a NUL, which no database or page takes."""
    return text.encode(errors="replace").decode().replace("\0", "?")
