"""Functions of time. The local time zone is always UTC, so that every server agrees."""

import re
from datetime import datetime

from matchmaking.classad.ad import ClassAd
from matchmaking.classad.functions.conversions import to_integer, truncated, undefined_or_error
from matchmaking.classad.functions.registry import function
from matchmaking.classad.times import parse_length, parse_moment, split_seconds, wall_clock
from matchmaking.classad.values import ERROR, AbsTime, RelTime, Special, Value

_DIRECTIVE = re.compile(r"%[-_0^#]?\d{0,2}[EO]?[A-Za-z%]", re.ASCII)


@function("time", clock_if_empty=True)
def time(*, now: int) -> Value:
    return now


@function("currentTime", clock_if_empty=True)
def current_time(*, now: int) -> Value:
    return AbsTime(now)


@function("dayTime", clock_if_empty=True)
def day_time(*, now: int) -> Value:
    return RelTime(float(now % 86400))


@function("timeZoneOffset")
def time_zone_offset() -> Value:
    return RelTime(0.0)


@function("absTime", clock_if_empty=True)
def absolute_time(value: Value | None = None, zone: Value | None = None, *, now: int = 0) -> Value:
    if value is None:
        return AbsTime(now)
    if isinstance(value, Special):
        return value
    moment = parse_moment(value) if isinstance(value, str) else _moment(value)
    if moment is None or zone is None:
        return moment or ERROR
    offset = ERROR if isinstance(zone, str) else to_integer(zone)
    return ERROR if isinstance(offset, Special) else AbsTime(moment.seconds, offset)


@function("relTime")
def relative_time(value: Value) -> Value:
    if isinstance(value, str):
        return parse_length(value) or ERROR
    if isinstance(value, AbsTime | RelTime):
        return RelTime(float(value.seconds))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return RelTime(float(value))
    return undefined_or_error(value)


def _moment(value: Value) -> AbsTime | None:
    if isinstance(value, AbsTime):
        return value
    seconds = ERROR if isinstance(value, str | bool) else to_integer(value)
    return None if isinstance(seconds, Special) else AbsTime(seconds)


@function("formatTime", clock_if_empty=True)
def format_time(value: Value | None = None, layout: Value = "%c", *, now: int = 0) -> Value:
    moment = None if isinstance(value, RelTime) else _moment(now if value is None else value)
    shown = moment and wall_clock(moment)
    if not shown or not isinstance(layout, str):
        return ERROR
    return _DIRECTIVE.sub(lambda found: _field(shown, found[0]), layout)


def _field(shown: datetime, directive: str) -> str:
    # The C library would work out %s in the server's own zone.
    return str(int(shown.timestamp())) if directive[-1] == "s" else shown.strftime(directive)


@function("splitTime")
def split_time(value: Value) -> Value:
    if isinstance(value, RelTime):
        return _split_length(value.seconds)
    moment = _moment(value)
    if moment is None or (shown := wall_clock(moment)) is None:
        return undefined_or_error(value)
    names = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
    fields = dict(zip(names, shown.timetuple(), strict=False))
    return ClassAd({"Type": "AbsoluteTime", **fields, "Offset": moment.offset})


def _split_length(length: float) -> Value:
    """The largest part that is not zero carries the sign."""
    if truncated(length) is ERROR:
        return ERROR
    parts: dict[str, float] = dict(
        zip(("Days", "Hours", "Minutes"), split_seconds(int(abs(length))), strict=False)
    )
    parts["Seconds"] = abs(length) % 60
    if length < 0:
        largest = next(name for name, part in parts.items() if part)
        parts[largest] = -parts[largest]
    return ClassAd({"Type": "RelativeTime", **parts})


@function("interval")
def interval(value: Value) -> Value:
    total = to_integer(value)
    if isinstance(total, Special):
        return ERROR
    days, hours, minutes, seconds = split_seconds(abs(total))
    text = f"{days}+{hours:02}:{minutes:02}:{seconds:02}".lstrip("0+:") or "0"
    return f"-{text}" if total < 0 else text
