"""Who did what."""

import json
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import groupby

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.http import HttpResponse
from django.shortcuts import render

from matchmaking.models import AuditRecord, Pool
from matchmaking.services.audit_log import (
    DEEDS,
    MAX_FILTER_LENGTH,
    actor_of,
    audit_find,
    deed_of,
)
from poolweb.pages.common import Request, filters_of, pool_page
from poolweb.pages.fields import start_of
from poolweb.pages.lists import capped_count, chips_of, uncounted_page, url_with

MAX_DETAIL_LENGTH = 2000
ALL_BUT_SUBMITS = "-job.submit"
CHIPS = {"who": "Who", "action": "Action", "q": "Text", "since": "From", "until": "To"}


def _actions() -> Iterator[tuple[str, str]]:
    yield "", "Any"
    yield ALL_BUT_SUBMITS, "Any but submits"
    for kind, actions in groupby(DEEDS, key=lambda action: action.partition(".")[0]):
        yield kind, f"{kind}: any"
        yield from ((action, action.replace(".", ": ")) for action in actions)


def _day_field(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        widget=forms.DateInput({"type": "date"}),
        validators=[MinValueValidator(date(1970, 1, 2)), MaxValueValidator(date(9000, 1, 1))],
    )


class AuditFilter(forms.Form):
    q = forms.CharField(label="Text", required=False, max_length=MAX_FILTER_LENGTH)
    who = forms.CharField(required=False, max_length=MAX_FILTER_LENGTH)
    action = forms.CharField(
        required=False, max_length=MAX_FILTER_LENGTH, widget=forms.Select(choices=list(_actions()))
    )
    since = _day_field("From")
    until = _day_field("To")


@pool_page
def audit(request: Request, pool: Pool) -> HttpResponse:
    form = AuditFilter(request.GET)
    wanted = filters_of(form)
    action = wanted["action"]
    records = audit_find(
        actor=request.user,
        pool=pool,
        who=wanted["who"],
        action=action,
        text=wanted["q"],
        since=wanted["since"] and start_of(wanted["since"]),
        until=wanted["until"] and start_of(wanted["until"] + timedelta(days=1)),
    )
    page = uncounted_page(request, records)
    context = {
        "pool": pool,
        "form": form,
        "page": page,
        "rows": [_row(request, each) for each in page],
        "count": capped_count(records),
        "chips": chips_of(request, CHIPS, {"action": dict(_actions()).get(action, action)}),
    }
    return render(request, "pages/audit.html", context)


def _row(request: Request, record: AuditRecord) -> dict[str, object]:
    details = {
        name.replace("_", " "): _in_words(value)[:MAX_DETAIL_LENGTH]
        for name, value in record.detail.items()
        if name != "jobs" and value not in ("", None, [], {})
    }
    who = actor_of(record)
    links = {"who_url": url_with(request, who=who)}
    links["action_url"] = url_with(request, action=record.action)
    return {"record": record, "who": who, "deed": deed_of(record), "details": details, **links}


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{name} = {_in_words(each)}" for name, each in value.items())
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
