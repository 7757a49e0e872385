"""The address of a list of jobs, as a selection."""

from datetime import date, timedelta
from typing import Any

from django import forms
from django.http import QueryDict

from matchmaking.engine.negotiation.plan import Cause
from matchmaking.models import Pool
from matchmaking.services.jobs.hold_causes import CAUSES
from matchmaking.services.jobs.selection import STATUSES, Selection
from matchmaking.services.mirror.owner_mappings import owner_name
from poolweb.pages.common import Request, filters_of
from poolweb.pages.fields import start_of
from poolweb.pages.lists import Chip, chips_of

LABELS = {
    "user": "Owner",
    "submission": "Batch",
    "schedd": "Schedd",
    "status": "Status",
    "cause": "Waiting",
    "hold_code": "Hold",
    "machine": "Machine",
    "exit_code": "Exit code",
    "from": "Ended from",
    "to": "Ended to",
    "q": "Search",
    "constraint": "Constraint",
}
WAIT_WORDS: dict[str, str] = {
    "hopeless": "can never match",
    Cause.NO_SLOTS: "no slots",
    Cause.NOTHING_FITS: "nothing fits",
    Cause.REFUSED: "machines refuse it",
    Cause.ABSENT: "its machines are absent",
    Cause.CLOSED: "its machines take no jobs now",
    Cause.MAINTENANCE: "would overrun maintenance",
    Cause.BUSY: "fits, but busy",
    Cause.OTHERS_AHEAD: "others are ahead",
    Cause.RESERVED: "reserved for another job",
    Cause.QUOTA: "group at its quota",
    Cause.CEILING: "owner at their ceiling",
    Cause.LIMIT: "concurrency limit reached",
    Cause.BAD_EXPRESSION: "bad expression",
}


class DayField(forms.DateField):
    def validate(self, value: date | None) -> None:
        if value and not 1970 <= value.year <= 9000:
            raise forms.ValidationError("Give a year from 1970 to 9000.")


class JobFilter(forms.Form):
    who = forms.ChoiceField(choices=[("everyone", "everyone")], required=False)
    view = forms.ChoiceField(choices=[("batches", "batches"), ("jobs", "jobs")], required=False)
    status = forms.ChoiceField(choices=[(name, name) for name in STATUSES], required=False)
    submission = forms.IntegerField(min_value=0, required=False)
    schedd = forms.CharField(max_length=200, required=False)
    user = forms.CharField(max_length=200, required=False)
    cause = forms.CharField(max_length=20, required=False)
    hold_code = forms.IntegerField(min_value=0, required=False)
    machine = forms.CharField(max_length=255, required=False)
    exit_code = forms.IntegerField(required=False)
    q = forms.CharField(max_length=255, required=False)
    constraint = forms.CharField(required=False, strip=False)

    def __init__(self, data: QueryDict) -> None:
        super().__init__(data)
        self.fields |= {name: DayField(required=False) for name in ("from", "to")}


def wanted_by(request: Request) -> dict[str, Any]:
    return filters_of(JobFilter(request.GET))


def selection_of(request: Request, pool: Pool, names: list[str] | None = None) -> Selection:
    """It is of the reader's own jobs unless the address or `names` says whose."""
    wanted = wanted_by(request)
    is_directed = names or wanted["who"] or wanted["submission"] is not None
    owner = wanted["user"] or ("" if is_directed else owner_name(pool, request.user))
    plain = ("submission", "status", "cause", "hold_code", "machine", "exit_code", "constraint")
    return Selection(
        names=names or (),
        owners=[owner] if owner else (),
        ended_from=wanted["from"] and start_of(wanted["from"]),
        ended_before=wanted["to"] and start_of(wanted["to"] + timedelta(days=1)),
        text=wanted["q"],
        schedd=wanted["schedd"],
        **{name: wanted[name] for name in plain},
    )


def filter_chips(request: Request, selection: Selection) -> list[Chip]:
    shown = {"cause": WAIT_WORDS.get(selection.cause, selection.cause)}
    if selection.hold_code is not None and selection.hold_code in CAUSES:
        shown["hold_code"] = CAUSES[selection.hold_code][0]
    return chips_of(request, LABELS, shown)


def filter_query(request: Request) -> str:
    """The part of the address that selects, for the address of an action."""
    query = QueryDict(mutable=True)
    query.update({name: request.GET[name] for name in ("who", *LABELS) if request.GET.get(name)})
    return query.urlencode()
