"""Finds where the ads of `-long` begin and end.

Only a blank line parts them, and nothing marks the end of the file. But HTCondor prints
attributes in alphabetical order, and that shows up a stray blank line or a missing end.
"""

import re

from matchmaking.classad import ClassAd
from matchmaking.formats.ads.banners import HOW_TO_DUMP
from matchmaking.formats.ads.cursor import CUT_SHORT, Cursor
from matchmaking.formats.ads.long import read_long
from matchmaking.formats.errors import FormatError, Place

MAX_STRAY_GAPS = 1000

ASSIGNMENT = re.compile(r"[A-Za-z_][\w.]*+[ \t]*+=(?![=?]|!=)", re.ASCII)
# `(?>`, since Python before 3.11.5 loses its place in a possessive repeat of `(?:`.
_PARAGRAPH = re.compile(rf"(?>[ \t]*+{ASSIGNMENT.pattern}[^\n]*+\n?)++", re.ASCII)
_GAP = re.compile(r"(?:\s++|\#[^\n]*+)*+")
_BLANK_LINE = re.compile(r"[^\S\n]*+\n")
_IDENTITY = re.compile(r"^[ \t]*+(name|procid)[ \t]*+=.*", re.IGNORECASE | re.MULTILINE)
_IDENTIFIERS = ("name", "procid", "numsubmittors")


class Paragraphs:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._ahead: tuple[Place, ClassAd, int] | None = None
        # For each MyType, the attributes that all its ads have had.
        self._usual: dict[str, set[str]] = {}

    def read_ad(self) -> ClassAd:
        cursor, ad, gaps = self._cursor, ClassAd(), 0
        while (found := self._next()) and _continues(ad, found[0]):
            if gaps > MAX_STRAY_GAPS:
                message = f"This ad is broken up by over {MAX_STRAY_GAPS:,} blank lines."
                raise FormatError(cursor.place(), f"{message} {HOW_TO_DUMP}")
            gaps += 1
            part, end = found
            ad = ClassAd(dict([*ad.own_items(), *part.own_items()])) if ad else part
            last_line = cursor.place(end - 1)
            cursor.take(end)
            is_open = not cursor.skip(_BLANK_LINE) and not cursor.fill()
            if is_open and self._stops_early(ad):
                message = f"{CUT_SHORT} If it is whole, end it with a blank line."
                raise FormatError(last_line, message)
            cursor.skip(_GAP)
            cursor.fill()
        self._usual.setdefault(_type_of(ad), set(ad.own)).intersection_update(ad.own)
        return ad

    def _next(self) -> tuple[ClassAd, int] | None:
        """The paragraph at the cursor and its end, parsed once however often it is asked for."""
        cursor = self._cursor
        if self._ahead is None or self._ahead[0] != cursor.place():
            found = cursor.sees(_PARAGRAPH)
            if not found:
                return None
            if found.end() == cursor.limit < len(cursor.text):
                raise cursor.unended()
            text = _without_sequel(found[0])
            self._ahead = cursor.place(), self._parse(text), len(text)
        return self._ahead[1], cursor.at + self._ahead[2]

    def _parse(self, text: str) -> ClassAd:
        cursor = self._cursor
        try:
            (ad,) = read_long(text, cursor.file)
        except FormatError as error:
            place = Place(cursor.file, cursor.place().line + error.place.line - 1)
            if place == cursor.place(len(cursor.text)):
                raise FormatError(place, CUT_SHORT) from None
            raise FormatError(place, f"{error.message.rstrip('.')}. {HOW_TO_DUMP}") from None
        if len(ad.own) < text.count("\n"):
            self._refuse_run_together(text)
        return ad

    def _refuse_run_together(self, text: str) -> None:
        first: dict[str, str] = {}
        for line in _IDENTITY.finditer(text):
            if first.setdefault(line[1].lower(), line[0]) != line[0]:
                place = self._cursor.place(self._cursor.at + line.start())
                message = f"This ad has a second {line[1]}: the blank line between two ads is lost."
                raise FormatError(place, f"{message} {HOW_TO_DUMP}")

    def _stops_early(self, ad: ClassAd) -> bool:
        if not self._usual or not _is_sorted(ad):
            return False
        usual = self._usual.get(_type_of(ad)) or set.intersection(*self._usual.values())
        return max(usual, default="") > max(ad.own)


def _without_sequel(text: str) -> str:
    """`condor_userprio` ends without a blank line, so a file joined to it follows at once."""
    start = text.rfind("\nWeightedResourcesUsed")
    end = text.find("\n", start + 1)
    return text[: end + 1] if 0 <= start < end else text


def _type_of(ad: ClassAd) -> str:
    stated = ad.lookup("mytype")
    return stated if isinstance(stated, str) else ""


def _continues(ad: ClassAd, part: ClassAd) -> bool:
    """Whether the blank line between the two is a stray one."""
    if not ad.own.keys().isdisjoint(part.own):
        return False
    if ad.own.keys().isdisjoint(_IDENTIFIERS):
        return True
    starts_over = _is_sorted(ad) and next(iter(part.own)) < max(ad.own)
    return not starts_over and part.own.keys().isdisjoint(_IDENTIFIERS)


def _is_sorted(ad: ClassAd) -> bool:
    return list(ad.own) == sorted(ad.own)
