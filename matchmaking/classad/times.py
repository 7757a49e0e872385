"""Moments and lengths of time, to and from text. Where no zone is given, it is UTC."""

import math
import re
from datetime import UTC, datetime, timedelta

from matchmaking.classad.values import AbsTime, RelTime

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOMENT = re.compile(
    r"\D*+(\d{4})(?:\D*+(\d\d)(?:\D*+(\d\d)(?:\D*+(\d\d)(?:\D*+(\d\d)(?:\D*+(\d\d))?)?)?)?)?\s*+",
    re.ASCII,
)
_ZONE = re.compile(r"(?:[zZ]|([+-])(\d\d):?(\d\d))\Z", re.ASCII)
_AMOUNT = r"(\d{1,15}+)\s*+"
_LENGTH = re.compile(
    rf"\s*+(-?)\s*+(?:{_AMOUNT}[+d]\s*+)?(?:{_AMOUNT}[:h]\s*+)??(?:{_AMOUNT}[:m]\s*+)?"
    r"(?:(\d{1,15}+(?:\.\d*+)?+)\s*+s?\s*+)?",
    re.ASCII | re.IGNORECASE,
)


def parse_moment(text: str) -> AbsTime | None:
    text = text.strip()
    offset = 0
    if zone := _ZONE.search(text):
        text = text[: zone.start()]
        if zone[1]:
            offset = int(f"{zone[1]}1") * (int(zone[2]) * 3600 + int(zone[3]) * 60)
    found = _MOMENT.fullmatch(text)
    if not found:
        return None
    month, day = (int(part or 1) for part in found.group(2, 3))
    hour, minute, second = (int(part or 0) for part in found.group(4, 5, 6))
    years, month = divmod(month - 1, 12)
    try:
        first = datetime(int(found[1]) + years, month + 1, 1, tzinfo=UTC)
    except ValueError:
        return None
    into_month = (day - 1) * 86400 + hour * 3600 + minute * 60 + second
    return AbsTime(int(first.timestamp()) + into_month - offset, offset)


def parse_length(text: str) -> RelTime | None:
    found = _LENGTH.fullmatch(text)
    if not found:
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[1:])
    total = days * 86400 + hours * 3600 + minutes * 60 + seconds
    return RelTime(-total if found[1] else total)


def wall_clock(moment: AbsTime) -> datetime | None:
    """What a clock in the moment's zone shows; None outside the years 1 to 9999."""
    try:
        return _EPOCH + timedelta(seconds=moment.seconds + moment.offset)
    except OverflowError:
        return None


def format_moment(moment: AbsTime) -> str | None:
    shown = wall_clock(moment)
    if shown is None:
        return None
    hours, minutes = divmod(abs(moment.offset) // 60, 60)
    sign = "+" if moment.offset > 0 else "-"
    return f"{shown.isoformat()[:19]}{sign}{hours:02}:{minutes:02}"


def split_seconds(total: int) -> tuple[int, int, int, int]:
    """Days, hours, minutes and seconds."""
    return total // 86400, total // 3600 % 24, total // 60 % 60, total % 60


def format_length(length: RelTime) -> str:
    if not math.isfinite(length.seconds):
        return str(length.seconds)
    days, hours, minutes, seconds = split_seconds(int(abs(length.seconds)))
    text = f"{seconds:02}"
    if days:
        text = f"{days}+{hours:02}:{minutes:02}:{text}"
    elif hours:
        text = f"{hours:02}:{minutes:02}:{text}"
    elif minutes:
        text = f"{minutes:02}:{text}"
    return f"-{text}" if length.seconds < 0 else text
