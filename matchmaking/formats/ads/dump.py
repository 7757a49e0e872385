"""Reads what HTCondor's tools print, in any mixture of forms. See docs/htcondor/connecting.md."""

import re
from collections.abc import Callable, Iterator
from typing import IO

from matchmaking.classad import ClassAd
from matchmaking.classad.values import to_bytes
from matchmaking.formats.ads.banners import HOW_TO_DUMP, is_banner, mistake_shown_by
from matchmaking.formats.ads.cursor import CUT_SHORT, Cursor
from matchmaking.formats.ads.json_form import read_json_ad
from matchmaking.formats.ads.new_form import read_new_ad
from matchmaking.formats.ads.paragraphs import ASSIGNMENT, Paragraphs
from matchmaking.formats.ads.private import drop_private
from matchmaking.formats.ads.xml_form import read_xml_ad
from matchmaking.formats.errors import FormatError, Notice, Place

MAX_IMPORT_BYTES = 16 * 1024**3
TOO_LARGE = f"The files of one import may have at most {MAX_IMPORT_BYTES // 1024**3} GB in all."
MAX_TITLE_LINES = 20

_SPACE = re.compile(r"[\s\ufeff]++")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_LINE = re.compile(r"[^\n]*+")
_JSON_AD = re.compile(r'\{\s*+"')
_NEW_AD = re.compile(r"\[\s*+(?://|/\*|'|[A-Za-z_]\w*+\s*+=)", re.ASCII)
_XML_AD = re.compile(r"<c\s*+>")
_FILLER = re.compile(
    r",|\{\s*+\}|<\?xml[^>]*+>|<!DOCTYPE\s++classads[^>\[]*+>|<!--.*?-->"
    r"|<c(?:lassads)?\s*+/>",
    re.DOTALL,
)
_OPENER = re.compile(r"\[(?=\s*+(?:[{\]]|\Z))|\{(?=\s*+(?:\[|\Z))|<classads[^>]*+>")
_CLOSER = re.compile(r"[\]}]|</classads\s*+>")


def read_dump(
    stream: IO[bytes], file: str, warn: Callable[[Notice], None]
) -> Iterator[tuple[Place, ClassAd]]:
    """Each ad without its private attributes, and where it starts. Raises FormatError."""
    for place, ad in _Reader(Cursor(stream, file), warn).ads():
        drop_private(ad)
        _decode_stray_bytes(ad)
        yield place, ad


def _decode_stray_bytes(ad: ClassAd) -> None:
    """A byte that -xml escapes, as \\351, becomes the letter that it is when -long prints it."""
    for key, value in ad.own.items():
        if isinstance(value, str) and not value.isascii() and _SURROGATE.search(value):
            ad.own[key] = to_bytes(value).decode("cp1252", errors="replace")


class _Reader:
    def __init__(self, cursor: Cursor, warn: Callable[[Notice], None]) -> None:
        self._cursor = cursor
        self._warn = warn
        self._paragraphs = Paragraphs(cursor)
        self._in_list = False
        self._titles: list[Place] = []  # unknown lines above the first ad
        self._has_begun = False

    def ads(self) -> Iterator[tuple[Place, ClassAd]]:
        cursor = self._cursor
        while cursor.fill():
            if cursor.skip(_SPACE):
                continue
            place = cursor.place()
            if (ad := self._ad()) is not None:
                self._begin()
                yield place, ad
            elif not self._skip_punctuation():
                self._skip_line()
        if self._in_list:
            raise self._unclosed()
        if self._titles and not self._has_begun:
            raise _not_an_ad(self._titles[0])
        if not self._has_begun:
            self._warn(Notice(Place(cursor.file), "The file holds no ads."))

    def _ad(self) -> ClassAd | None:
        cursor = self._cursor
        if cursor.sees(ASSIGNMENT) and not self._in_list:
            return self._paragraphs.read_ad()
        if cursor.sees(_JSON_AD):
            return read_json_ad(cursor)
        if cursor.sees(_NEW_AD):
            return read_new_ad(cursor)
        if cursor.sees(_XML_AD):
            return read_xml_ad(cursor)
        return None

    def _begin(self) -> None:
        if self._titles and not self._has_begun:
            self._warn(Notice(self._titles[0], "The text above the first ad was passed over."))
        self._has_begun = True

    def _skip_punctuation(self) -> bool:
        cursor = self._cursor
        if cursor.skip(_CLOSER if self._in_list else _OPENER):
            self._in_list = not self._in_list
            return True
        if self._in_list and cursor.sees(_OPENER):
            raise self._unclosed()
        return bool(cursor.skip(_FILLER))

    def _skip_line(self) -> None:
        place = self._cursor.place()
        line = self._cursor.skip(_LINE).strip()
        if mistake := mistake_shown_by(line):
            raise FormatError(place, mistake)
        if is_banner(line):
            return
        if self._in_list and not self._cursor.fill():
            raise self._unclosed()
        if self._has_begun and line.isidentifier() and not self._cursor.fill():
            raise FormatError(place, CUT_SHORT)
        if self._has_begun or self._in_list:
            raise _not_an_ad(place)
        self._titles.append(place)
        if len(self._titles) > MAX_TITLE_LINES:
            raise _not_an_ad(self._titles[0])

    def _unclosed(self) -> FormatError:
        message = "A list of ads has no end, so the file was cut short. Save or copy it again."
        return FormatError(self._cursor.place(), message)


def _not_an_ad(place: Place) -> FormatError:
    return FormatError(place, f"This line is not part of an ad. {HOW_TO_DUMP}")
