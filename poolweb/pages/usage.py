"""The usage report, as a page and as CSV."""

from datetime import datetime, timedelta
from typing import get_args

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone

from matchmaking.models import Pool
from matchmaking.services.accounting.usage_report import By, usage_report
from poolweb.downloads import csv_download
from poolweb.pages.common import Request, pool_page, refusals_shown_in
from poolweb.pages.lists import uncounted_page

MINUTE = "%Y-%m-%dT%H:%M"


def _moment_field(label: str) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local"}, MINUTE)
    return forms.DateTimeField(label=label, required=False, widget=widget)


class PeriodForm(forms.Form):
    since = _moment_field("From")
    until = _moment_field("Until")
    by = forms.ChoiceField(required=False, choices=[(it, it.title()) for it in get_args(By)])


@pool_page
def usage(request: Request, pool: Pool) -> HttpResponse:
    form, report = PeriodForm(request.GET), None
    if form.is_valid():
        with refusals_shown_in(form):
            since, until, by = (form.cleaned_data[name] for name in ("since", "until", "by"))
            report = usage_report(pool=pool, since=since, until=until, by=by or "user")
    if report and request.GET.get("format") == "csv":
        return csv_download(report.as_csv(), report.file_name)
    context = {
        "pool": pool,
        "form": form,
        "report": report,
        "page": uncounted_page(request, report.rows if report else []),
        "periods": _periods(timezone.localtime(pool.now)),
    }
    return render(request, "pages/usage.html", context)


def _periods(now: datetime) -> list[tuple[str, str | None, str | None]]:
    today = now.replace(hour=0, minute=0)
    month = today.replace(day=1)
    periods = (
        ("Today", today, None),
        ("7 days", today - timedelta(days=6), None),
        ("30 days", None, None),
        ("This month", month, None),
        ("Last month", (month - timedelta(days=1)).replace(day=1), month),
        ("This year", month.replace(month=1), None),
    )
    return [
        (label, f"{since:{MINUTE}}" if since else None, f"{until:{MINUTE}}" if until else None)
        for label, since, until in periods
    ]
