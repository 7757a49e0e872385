"""Times, amounts and ads as people read them."""

from datetime import datetime
from itertools import pairwise

from django import template
from django.utils import timezone
from django.utils.html import format_html

from matchmaking.classad import ClassAd, unparse

register = template.Library()

DURATION_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


@register.filter
def moment(at: datetime | None) -> str:
    """In the reader's zone, with only as much of the date as tells it from today."""
    if at is None:
        return ""
    local, today = timezone.localtime(at), timezone.localdate()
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
    title = f"{local:%Y-%m-%d %H:%M:%S %Z}"
    return format_html('<time datetime="{}" title="{}">{}</time>', exact, title, text)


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


@register.inclusion_tag("parts/ad.html")
def attributes(ad: ClassAd) -> dict[str, object]:
    names = sorted(ad, key=str.lower)
    return {"attributes": [(name, unparse(ad[name], old_syntax=True)) for name in names]}
