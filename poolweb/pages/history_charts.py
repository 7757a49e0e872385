"""A pool's history in the form that static/charts.js draws."""

import json
from collections.abc import Mapping

from django import forms
from django.http import HttpRequest

from matchmaking.models.samples import Span
from matchmaking.services.census import OTHERS
from matchmaking.services.history import History, Series
from poolweb.pages.common import filters_of

STATE_TONES = {
    **dict.fromkeys(("busy", "running", "matches", "mean"), "accent"),
    **dict.fromkeys(("free", "idle"), "edge"),
    **dict.fromkeys(("held", "drained", "preemptions", "slowest"), "warn"),
    "owner": "other",
    "absent": "fault",
}
STEPS = {Span.HOUR: "minute", Span.DAY: "10 minutes", Span.WEEK: "hour", Span.MONTH: "4 hours"}


class SpanChoice(forms.Form):
    span = forms.ChoiceField(choices=[(each.value, each.value) for each in Span], required=False)


def chosen_span(request: HttpRequest) -> Span:
    return Span(filters_of(SpanChoice(request.GET))["span"] or Span.DAY)


def usage_charts(history: History) -> dict[str, str]:
    """By title."""
    users = {name: f"series-{at}" for at, name in enumerate(history.jobs_by_user, 1)}
    users[OTHERS] = "edge"
    return {
        "Cores by state": _chart(history, history.cores_by_state, STATE_TONES),
        "Jobs by state": _chart(history, history.jobs_by_state, STATE_TONES),
        "Cores in use, by user": _chart(history, history.cores_by_user, users),
        "Running, idle and held jobs, by user": _chart(history, history.jobs_by_user, users),
    }


def cycle_charts(history: History) -> dict[str, str]:
    # The last step is still filling, and would always look like a slump.
    counts: Series = {
        name: [*history.events[name][:-1], None] for name in ("matches", "preemptions")
    }
    milliseconds: Series = {
        name: [seconds and round(1000 * seconds) for seconds in values]
        for name, values in history.cycle_seconds.items()
    }
    titled = {
        "Duration of a cycle, in ms": milliseconds,
        f"Matches per {STEPS[history.span]}": counts,
    }
    return {
        title: _chart(history, series, STATE_TONES, stacked=False)
        for title, series in titled.items()
    }


def _chart(history: History, series: Series, tones: Mapping[str, str], stacked: bool = True) -> str:
    lines = [
        {"label": name, "values": values, "tone": tones[name]}
        for name, values in series.items()
        if any(values) or not stacked
    ]
    chart = {"times": history.times, "series": lines, "stacked": stacked}
    return json.dumps(chart, separators=(",", ":"))
