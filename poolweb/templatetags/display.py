"""Times, amounts and ads as people read them."""

from datetime import datetime
from html import escape
from itertools import pairwise
from typing import SupportsInt
from urllib.parse import urlencode

from django import template
from django.contrib.humanize.templatetags import humanize
from django.utils import timezone
from django.utils.safestring import mark_safe

from matchmaking.classad import ClassAd, unparse

register = template.Library()

DURATION_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
LONGEST_VALUE = 20_000


@register.filter
def moment(at: datetime | None) -> str:
    """In the reader's zone, with only as much of the date as tells it from today."""
    if at is None:
        return ""
    local = timezone.localtime(at)
    today = timezone.now().astimezone(local.tzinfo).date()
    if local.date() == today:
        text = f"{local:%H:%M:%S}"
    elif local.year == today.year:
        text = f"{local.day} {local:%b %H:%M}"
    else:
        text = f"{local.day} {local:%b %Y}"
    return _time_element(local, text)


@register.filter
def age(at: datetime | None, until: datetime | None = None) -> str:
    if at is None:
        return ""
    return _time_element(
        timezone.localtime(at), duration(((until or timezone.now()) - at).total_seconds())
    )


def _time_element(local: datetime, text: str) -> str:
    exact = local.isoformat(timespec="seconds")
    title = escape(f"{local:%Y-%m-%d %H:%M:%S %Z}")
    return mark_safe(f'<time datetime="{exact}" title="{title}">{escape(text)}</time>')


@register.filter
def duration(seconds: float) -> str:
    """The two largest units, as in 3 h 20 min."""
    whole = max(0, int(seconds))
    for (name, size), (smaller, part) in pairwise(DURATION_UNITS):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size} {name}" + (f" {rest} {smaller}" if rest else "")
    return f"{whole} s"


@register.filter
def precise_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 60 else duration(seconds)


@register.filter
def usage(core_seconds: float) -> str:
    if core_seconds < 600:
        return f"{core_seconds:.1f} core-seconds"
    if core_seconds < 3600:
        return f"{core_seconds / 60:.1f} core-minutes"
    return f"{core_seconds / 3600:,.2f} core-hours"


@register.filter
def megabytes(amount: float) -> str:
    for name, size in (("TB", 1024**2), ("GB", 1024)):
        if amount >= size:
            return f"{amount / size:,.1f}".removesuffix(".0") + f" {name}"
    return f"{amount:,.0f} MB"


@register.filter(is_safe=True)
def intcomma(number: SupportsInt | str | None) -> str:
    """In place of Django's, which asks the locale anew for each number of a long table."""
    return f"{number:,}" if type(number) is int else humanize.intcomma(number)


@register.filter
def and_schedd(name: str) -> str:
    """For an address that names a batch. It takes a schedd's name, or a GlobalJobId."""
    return f"&{urlencode({'schedd': str(name).partition('#')[0]})}" if name else ""


@register.filter
def clipped(text: str, most: int) -> str:
    """As `truncatechars`, which goes through even a short text letter by letter."""
    return text if len(text) <= most else f"{text[: most - 1]}…"


@register.simple_tag
def attributes(ad: ClassAd) -> str:
    """A machine's page has thousands, for which a template's loop is too slow."""
    rows = []
    for name in sorted(ad, key=str.lower):
        text = clipped(unparse(ad[name], old_syntax=True), LONGEST_VALUE)
        rows.append(f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>")
    return mark_safe(f'<dl class="ad">{"".join(rows)}</dl>')
